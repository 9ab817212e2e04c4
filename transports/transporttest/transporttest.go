// Package transporttest checks that a [bus.Transport] keeps the contract, and
// measures how fast it does so. Every transport in Reprise passes it, and yours
// can too:
//
//	var config = transporttest.Config{NewStore: newStore, Durable: true, MaxPayload: 1 << 20}
//
//	func TestContract(t *testing.T)      { transporttest.Run(t, config) }
//	func BenchmarkTransport(b *testing.B) { transporttest.Benchmark(b, config) }
//
// Each test is named for the promise it checks, under a topic, so that
// -run 'TestContract/retries' picks one part of the contract.
package transporttest

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/reprisebus/reprise/bus"
)

// An Opener connects one more client to a store. The suite closes the client.
type Opener func(ctx context.Context) (bus.Transport, error)

// Config describes the transport under test. Only NewStore is required.
type Config struct {
	// NewStore makes an empty store that no other test can see, such as a
	// namespace or a database, and removes it with t.Cleanup. Several tests call
	// it at once.
	NewStore func(t testing.TB) Opener

	// Durable says that the store outlives its clients and can have several.
	// Without it each store is opened once: tests of restarts replace only the
	// consumers, and tests of several instances share the one client.
	Durable bool

	// Lacks lists the features that the transport does not have. The suite checks
	// that asking for one fails with [errors.ErrUnsupported], and skips the tests
	// that cannot apply without it.
	Lacks []Feature

	// Virtual runs each test in a testing/synctest bubble, which suits only a
	// transport that does no I/O.
	Virtual bool

	// Parallel is how many tests run at once. The default is 8, whatever the
	// number of processors, since the tests mostly wait.
	Parallel int

	// MaxPayload is the size in bytes of the largest payload that the transport
	// accepts. With zero, that limit goes untested.
	MaxPayload int

	// The URLs are given to [bus.Open], and a test without its URL is skipped. No
	// error may repeat a URL's password, so choose one that is not a common word.
	BadURLs           []string // of the transport's scheme, but malformed
	BadCredentialsURL string   // of a running server that refuses the login
	UnreachableURL    string   // well formed, but nothing listens there
}

// Run checks the whole contract, with one subtest for each promise.
func Run(t *testing.T, config Config) {
	s := suite{config, make(chan struct{}, cmp.Or(config.Parallel, 8))}
	var topics sync.WaitGroup
	for _, topic := range []reflect.Type{
		reflect.TypeFor[features](),
		reflect.TypeFor[routing](),
		reflect.TypeFor[publishing](),
		reflect.TypeFor[deliveries](),
		reflect.TypeFor[fetching](),
		reflect.TypeFor[ordering](),
		reflect.TypeFor[retries](),
		reflect.TypeFor[scheduling](),
		reflect.TypeFor[deadLetters](),
		reflect.TypeFor[replays](),
		reflect.TypeFor[limits](),
		reflect.TypeFor[deployments](),
		reflect.TypeFor[lifecycle](),
		reflect.TypeFor[administration](),
	} {
		topics.Go(func() { t.Run(topic.Name(), func(t *testing.T) { s.runTopic(t, topic) }) })
	}
	topics.Wait()
}

// A suite runs its subtests from goroutines of its own, because t.Parallel
// would allow only one for each processor.
type suite struct {
	Config
	slots chan struct{}
}

// runTopic runs each exported method of topic as a test.
func (s suite) runTopic(t *testing.T, topic reflect.Type) {
	var tests sync.WaitGroup
	for method, value := range reflect.Zero(topic).Methods() {
		promise, _ := reflect.TypeAssert[func(*scene)](value)
		s.slots <- struct{}{}
		tests.Go(func() {
			defer func() { <-s.slots }()
			t.Run(method.Name, func(t *testing.T) { s.check(t, promise) })
		})
	}
	tests.Wait()
}

func (s suite) check(t *testing.T, promise func(*scene)) {
	test := func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		promise(newScene(ctx, t, s.Config))
	}
	if s.Virtual {
		synctest.Test(t, test)
	} else {
		test(t)
	}
}
