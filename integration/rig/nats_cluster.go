package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// NATSCluster is a set of private NATS servers that have joined each other.
type NATSCluster struct {
	// Nodes can be stopped, killed and started one by one. None tells its clients of the others.
	Nodes []*NATS
}

// StartNATSCluster starts size nodes and returns when they have elected a leader. The context
// bounds only the start; the nodes run until Close.
func StartNATSCluster(ctx context.Context, config NATSConfig, size int) (*NATSCluster, error) {
	release, err := ensureNATS()
	if err != nil {
		return nil, err
	}
	dir, dirGuard, err := tempDir()
	if err != nil {
		return nil, fmt.Errorf("rig: set up NATS: %w", err)
	}
	site := &natsSite{release: release, dir: dir, removeData: sync.OnceFunc(dirGuard.release)}
	if err := site.configure(config, size); err != nil {
		site.close()
		return nil, fmt.Errorf("rig: set up NATS: %w", err)
	}
	c := &NATSCluster{Nodes: slices.Clone(site.nodes)}
	if err := c.Start(ctx); err != nil {
		site.close()
		return nil, err
	}
	return c, nil
}

// NewNATSCluster starts size nodes for the length of a test, and shows their logs if the test fails.
func NewNATSCluster(t testing.TB, config NATSConfig, size int) *NATSCluster {
	t.Helper()
	c, err := StartNATSCluster(t.Context(), config, size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if t.Failed() {
				t.Logf("the log of NATS %s ends:\n%s", n.name, n.LogTail())
			}
		}
		c.Close()
	})
	return c
}

// Start starts all stopped nodes together, and returns when every node has caught up.
func (c *NATSCluster) Start(ctx context.Context) error {
	starts, ctx := errgroup.WithContext(ctx)
	for _, n := range c.Nodes {
		starts.Go(func() error { return n.Start(ctx) })
	}
	return starts.Wait()
}

// Close kills the nodes and removes their data.
func (c *NATSCluster) Close() { c.Nodes[0].Close() }

// StreamLeader returns the node that leads a stream. It waits for the stream and for an election,
// until ctx ends.
func (c *NATSCluster) StreamLeader(ctx context.Context, stream string) (*NATS, error) {
	return c.leader(ctx, func(ctx context.Context, js jetstream.JetStream) (*jetstream.ClusterInfo, error) {
		s, err := js.Stream(ctx, stream)
		if err != nil {
			return nil, err
		}
		return s.CachedInfo().Cluster, nil
	})
}

// ConsumerLeader is StreamLeader for one of a stream's consumers.
func (c *NATSCluster) ConsumerLeader(ctx context.Context, stream, consumer string) (*NATS, error) {
	return c.leader(ctx, func(ctx context.Context, js jetstream.JetStream) (*jetstream.ClusterInfo, error) {
		found, err := js.Consumer(ctx, stream, consumer)
		if err != nil {
			return nil, err
		}
		return found.CachedInfo().Cluster, nil
	})
}

func (c *NATSCluster) leader(ctx context.Context, ask func(context.Context, jetstream.JetStream) (*jetstream.ClusterInfo, error)) (leader *NATS, err error) {
	err = poll(ctx, func() error {
		up := slices.IndexFunc(c.Nodes, (*NATS).Running)
		if up < 0 {
			return errors.New("no node is running")
		}
		conn, err := c.Nodes[up].Connect()
		if err != nil {
			return err
		}
		defer conn.Close()
		js, err := jetstream.New(conn)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // During an election nobody answers.
		defer cancel()
		info, err := ask(ctx, js)
		if err != nil {
			return err
		}
		for _, n := range c.Nodes {
			if info != nil && n.name == info.Leader && n.Running() {
				leader = n
				return nil
			}
		}
		return errors.New("no running node leads")
	})
	if err != nil {
		return nil, fmt.Errorf("rig: find a NATS leader: %w", err)
	}
	return leader, nil
}
