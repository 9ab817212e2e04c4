package rig_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
)

const patience, tick = 10 * time.Second, 10 * time.Millisecond

func TestNodeReportsItsQueuesExactlyAndKeepsThemAcrossAKill(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	versions, err := rig.RabbitVersions()
	require.NoError(t, err)
	node := rig.NewRabbit(t, rig.RabbitConfig{})
	require.Equal(t, versions[0], node.Version())

	url := node.VHost(t)
	conn, err := amqp.Dial(url)
	require.NoError(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	require.NoError(t, err)
	require.NoError(t, ch.Confirm(false))
	_, err = ch.QueueDeclare("café", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-message-ttl": 60000})
	require.NoError(t, err)
	for range 3 {
		confirm, err := ch.PublishWithDeferredConfirm("", "café", true, false, amqp.Publishing{})
		require.NoError(t, err)
		require.True(t, confirm.Wait())
	}
	require.NoError(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("café", "", false, false, false, false, nil)
	require.NoError(t, err)
	<-deliveries

	queues, err := node.Queues(ctx, rig.VHostOf(url))
	require.NoError(t, err)
	require.Equal(t, []rig.Queue{{
		Name: "café", Type: "quorum", Ready: 2, Unacked: 1, Consumers: 1,
		Arguments: map[string]string{"x-queue-type": "quorum", "x-message-ttl": "60000"},
	}}, queues)

	require.NoError(t, node.SyncDeclarations(ctx))
	node.Kill()
	require.False(t, listening(node.Addr()))
	require.NoError(t, node.Start(ctx))
	require.Eventually(t, func() bool {
		queues, err := node.Queues(ctx, rig.VHostOf(url))
		return err == nil && len(queues) == 1 && queues[0].Ready == 3
	}, patience, tick)
}

func TestNodeEndsWithTheProcessThatStartedIt(t *testing.T) {
	t.Parallel()
	const ownerEnv = "REPRISE_RIG_OWNER"
	if os.Getenv(ownerEnv) != "" {
		node := rig.NewRabbit(t, rig.RabbitConfig{})
		epmdPort, err := node.Eval(t.Context(), `list_to_integer(os:getenv("ERL_EPMD_PORT"))`)
		require.NoError(t, err)
		fmt.Println(node.Addr(), "127.0.0.1:"+epmdPort)
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed
		return
	}

	tmp := t.TempDir()
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), ownerEnv+"=1", "TMPDIR="+tmp)
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	stdout, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	node, epmd, _ := strings.Cut(strings.TrimSpace(line), " ")
	require.True(t, listening(node) && listening(epmd), line)

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	require.Eventually(t, func() bool {
		files, _ := os.ReadDir(tmp)
		return !listening(node) && !listening(epmd) && len(files) == 0
	}, patience, tick)
}

func TestMissingServerIsAnErrorThatSaysWhatToInstall(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())

	_, err := rig.StartRabbit(t.Context(), rig.RabbitConfig{Version: "0.0.1"})
	require.ErrorContains(t, err, "micromamba")
	require.ErrorContains(t, err, "apt-get install 'rabbitmq-server=0.0.1-*'")
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}
