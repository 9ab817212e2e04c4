package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RabbitConfig describes a node, or every node of a cluster. The zero value suits most tests.
type RabbitConfig struct {
	// Version is an exact RabbitMQ version. The default is the first of [RabbitVersions].
	Version string

	// Conf holds extra lines of rabbitmq.conf, such as "consumer_timeout = 1000".
	Conf []string

	// Advanced holds extra terms for the rabbit application in advanced.config,
	// such as "{channel_tick_interval, 500}".
	Advanced []string

	// StockConfirmTimeout leaves dead_letter_worker_publisher_confirm_timeout at the broker's 180 s,
	// which is how long overdue messages may then wait after a restart. The default is 2 s.
	StockConfirmTimeout bool

	// Management enables the HTTP API and UI at [Rabbit.ManagementURL]. The rig does not need it.
	Management bool

	// TLS adds a listener that demands a client certificate. See [Rabbit.TLSURL].
	TLS bool
}

const confirmTimeout = "dead_letter_worker_publisher_confirm_timeout"

// writeConfig makes the node's directory and the files that it boots from.
func (r *Rabbit) writeConfig() error {
	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return err
	}
	plugins := "[].\n"
	if r.cluster.config.Management {
		plugins = "[rabbitmq_management].\n"
	}
	return writeFiles(r.dir, map[string]string{
		"rabbitmq.conf":   strings.Join(r.conf(), "\n") + "\n",
		"advanced.config": "[{rabbit, [" + strings.Join(r.advanced(), ",\n") + "]}].\n",
		"enabled_plugins": plugins,
	})
}

func (r *Rabbit) conf() []string {
	c := r.cluster
	lines := []string{
		"listeners.tcp.1 = " + r.amqpPort.addr(),
		"distribution.listener.interface = " + loopback,
	}
	if c.config.Management {
		lines = append(lines,
			"management.tcp.ip = "+loopback,
			"management.tcp.port = "+r.managementPort.String())
	}
	if c.config.TLS {
		lines = append(lines,
			"listeners.ssl.1 = "+r.tlsPort.addr(),
			"ssl_options.cacertfile = "+c.certs.CAFile,
			"ssl_options.certfile = "+c.certs.serverCertFile,
			"ssl_options.keyfile = "+c.certs.serverKeyFile,
			"ssl_options.verify = verify_peer",
			"ssl_options.fail_if_no_peer_cert = true")
	}
	if len(c.Nodes) > 1 {
		lines = append(lines, "cluster_formation.peer_discovery_backend = classic_config")
		for i, node := range c.Nodes {
			lines = append(lines, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, node.name))
		}
	}
	return append(lines, c.config.Conf...)
}

func (r *Rabbit) advanced() []string {
	config := r.cluster.config
	overridden := slices.ContainsFunc(config.Advanced, func(term string) bool {
		return strings.Contains(term, confirmTimeout)
	})
	if config.StockConfirmTimeout || overridden {
		return config.Advanced
	}
	return append([]string{"{" + confirmTimeout + ", 2000}"}, config.Advanced...)
}

// env is the environment of the node and of its tools. None of the user's own RabbitMQ or
// Erlang settings get through.
func (r *Rabbit) env() []string {
	c := r.cluster
	in := func(name string) string { return filepath.Join(r.dir, name) }
	return []string{
		"PATH=" + c.release.erlang + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + c.dir, // holds the cookie
		"LANG=C.UTF-8",

		"ERL_EPMD_ADDRESS=" + loopback,
		"ERL_EPMD_PORT=" + c.epmdPort.String(),
		// For every VM, the short-lived ones included: use our epmd, stay on loopback, do not spin.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} " +
			"+sbwt none +sbwtdcpu none +sbwtdio none",
		"ERL_CRASH_DUMP_SECONDS=0",

		"RABBITMQ_NODENAME=" + r.name,
		"RABBITMQ_DIST_PORT=" + r.distPort.String(),
		"RABBITMQ_CTL_DIST_PORT_MIN=0", // any free port
		"RABBITMQ_CTL_DIST_PORT_MAX=0",
		"RABBITMQ_SCHEDULER_BIND_TYPE=u", // the cores are shared
		"RABBITMQ_ALLOW_INPUT=true",      // the script then execs the VM, so our signals reach it
		"RABBITMQ_LOGS=-",

		"RABBITMQ_CONF_ENV_FILE=" + in("rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + in("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + in("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + in("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + in("data"),
		"RABBITMQ_LOG_BASE=" + in("log"),
		"RABBITMQ_PID_FILE=" + in("pid"),
	}
}

func writeFiles(dir string, contents map[string]string) error {
	for name, content := range contents {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
