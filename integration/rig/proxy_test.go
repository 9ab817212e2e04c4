package rig_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
)

func TestProxyHoldsDataAndClosesDuringAStall(t *testing.T) {
	proxy, client, server := proxiedPair(t)

	proxy.Stall()
	_, err := io.WriteString(client, "held")
	require.NoError(t, err)
	require.NoError(t, client.Close())
	_, err = readAll(server, 50*time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	proxy.Resume()
	got, err := readAll(server, patience)
	require.NoError(t, err)
	require.Equal(t, "held", got)
	require.Eventually(t, func() bool { return proxy.Conns() == 0 }, patience, tick)
}

func TestProxyCutsBothSidesAndCountsRefusedDials(t *testing.T) {
	proxy, client, server := proxiedPair(t)
	require.Equal(t, 1, proxy.Conns())

	proxy.Refuse()
	proxy.Cut()
	for _, conn := range []net.Conn{client, server, dial(t, proxy.Addr())} {
		_, err := readAll(conn, patience)
		require.NoError(t, err)
	}
	require.Equal(t, 0, proxy.Conns())
	require.Equal(t, 2, proxy.Dials())

	proxy.Accept()
	dial(t, proxy.Addr())
	require.Eventually(t, func() bool { return proxy.Conns() == 1 }, patience, tick)
}

func proxiedPair(t *testing.T) (proxy *rig.Proxy, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	proxy = rig.NewProxy(t, listener.Addr().String())
	client = dial(t, proxy.Addr())
	server, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return proxy, client, server
}

func dial(t *testing.T, addr string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func readAll(conn net.Conn, timeout time.Duration) (string, error) {
	if err := conn.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	data, err := io.ReadAll(conn)
	return string(data), err
}
