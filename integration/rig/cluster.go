package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Cluster is a set of private RabbitMQ nodes that have joined each other.
type Cluster struct {
	// Nodes can be stopped, killed and started one by one.
	Nodes []*Rabbit

	config  RabbitConfig
	release release
	version string
	certs   *Certs

	dir      string
	dirGuard *guard
	epmd     *process // the nodes' own name server
	epmdPort port

	closing sync.Once
}

// StartCluster starts size nodes and returns when all have joined and take connections.
// The context bounds only the start; the nodes run until Close.
func StartCluster(ctx context.Context, config RabbitConfig, size int) (*Cluster, error) {
	if size < 1 {
		return nil, fmt.Errorf("rig: a cluster needs at least one node, not %d", size)
	}
	release, err := ensureRelease(config.Version)
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config, release: release}
	if c.dir, c.dirGuard, err = tempDir(); err != nil {
		return nil, fmt.Errorf("rig: make a data directory: %w", err)
	}
	if err := c.prepare(ctx, size); err != nil {
		c.Close()
		return nil, fmt.Errorf("rig: prepare RabbitMQ %s: %w", release.version, err)
	}
	if err = c.Start(ctx); err == nil {
		c.version, err = eval[string](ctx, c.Nodes[0], "list_to_binary(rabbit_misc:version())")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// NewCluster starts size nodes for the length of a test, and shows their logs if the test fails.
func NewCluster(t testing.TB, config RabbitConfig, size int) *Cluster {
	t.Helper()
	c, err := StartCluster(t.Context(), config, size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, node := range c.Nodes {
			node.logIfFailed(t)
		}
		c.Close()
	})
	return c
}

// prepare writes what the nodes need and starts their epmd.
func (c *Cluster) prepare(ctx context.Context, size int) (err error) {
	if err := writeFiles(c.dir, map[string]string{".erlang.cookie": rand.Text()}); err != nil {
		return err
	}
	if c.config.TLS {
		if c.certs, err = generateCerts(c.dir); err != nil {
			return err
		}
	}

	ports := []*port{&c.epmdPort}
	for i := range size {
		name := fmt.Sprintf("rabbit%d", i+1)
		node := &Rabbit{cluster: c, name: name + "@localhost", dir: filepath.Join(c.dir, name)}
		c.Nodes = append(c.Nodes, node)
		ports = append(ports, &node.amqpPort, &node.tlsPort, &node.managementPort, &node.distPort)
	}
	if err := pickPorts(ports...); err != nil {
		return err
	}
	for _, node := range c.Nodes {
		if err := node.writeConfig(); err != nil {
			return err
		}
	}

	epmd := exec.Command(filepath.Join(c.release.erlang, "epmd"), "-address", loopback, "-port", c.epmdPort.String())
	if c.epmd, err = startProcess(epmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	return c.epmdPort.await(ctx)
}

// Start starts all stopped nodes together, and returns when every node sees all the others.
func (c *Cluster) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	joined := fmt.Sprintf("%d = length(rabbit_nodes:all_running())", len(c.Nodes))

	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes {
		group.Go(func() error {
			if err := node.Start(ctx); err != nil {
				return err
			}
			return poll(ctx, func() error { return node.do(ctx, joined) })
		})
	}
	return group.Wait()
}

// Close kills the nodes and their epmd, and removes their data.
func (c *Cluster) Close() {
	c.closing.Do(func() {
		for _, node := range c.Nodes {
			node.retire()
		}
		c.epmd.kill()
		c.dirGuard.release()
	})
}

// URLs returns, for each node, the URL that differs from amqpURL only in leading to that node.
func (c *Cluster) URLs(amqpURL string) []string {
	urls := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		urls[i] = withHost(amqpURL, node.Addr()).String()
	}
	return urls
}

// Leader returns the node that leads a quorum queue. It waits for the queue and for an election,
// until ctx ends.
func (c *Cluster) Leader(ctx context.Context, vhost, queue string) (*Rabbit, error) {
	leader, _, err := c.replicas(ctx, vhost, queue)
	return leader, err
}

// Members returns the nodes that hold a replica of a quorum queue, running or not.
// It waits as Leader does.
func (c *Cluster) Members(ctx context.Context, vhost, queue string) ([]*Rabbit, error) {
	_, members, err := c.replicas(ctx, vhost, queue)
	return members, err
}

// MoveLeader has a node take over as the leader of a quorum queue. It keeps asking until ctx ends.
func (c *Cluster) MoveLeader(ctx context.Context, vhost, queue string, to *Rabbit) error {
	err := poll(ctx, func() error { return to.do(ctx, fmt.Sprintf(takeLeadExpr, binary(vhost), binary(queue))) })
	if err != nil {
		return fmt.Errorf("rig: make %s the leader of quorum queue %q: %w", to.name, queue, err)
	}
	return nil
}

const takeLeadExpr = replicasFun + `
	{ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(%s, queue, %s)),
	[{Name, _} = Leader | _] = Replicas(Queue),
	already_leader = ra:transfer_leadership(Leader, {Name, node()})`

const replicasExpr = replicasFun + `
	{ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(%s, queue, %s)),
	[Node || {_, Node} <- Replicas(Queue)]`

func (c *Cluster) replicas(ctx context.Context, vhost, queue string) (leader *Rabbit, members []*Rabbit, err error) {
	var names []string // the leader, then every member
	err = poll(ctx, func() (err error) {
		i := slices.IndexFunc(c.Nodes, (*Rabbit).Running)
		if i < 0 {
			return errors.New("no node is running")
		}
		names, err = eval[[]string](ctx, c.Nodes[i], fmt.Sprintf(replicasExpr, binary(vhost), binary(queue)))
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("rig: find the leader of quorum queue %q: %w", queue, err)
	}
	for _, node := range c.Nodes {
		if node.name == names[0] {
			leader = node
		}
		if slices.Contains(names[1:], node.name) {
			members = append(members, node)
		}
	}
	return leader, members, nil
}
