package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// These rows go beyond the usual message, and every backend has them. Most are a
// flow: publishers and handlers at work together.
var flow = flowing{publishing{goroutines: 16, batch: 10}}

// wideRows scales each row to how many usual messages flow through b in about a second.
func wideRows(b backend, usual int) []row {
	return slices.Concat(shapeRows(b, usual), routingRows(b, usual), handlingRows(b, usual), crowdRows(b, usual))
}

func shapeRows(b backend, usual int) []row {
	shaped := func(name, title string, messages int, s shape, work workload) row {
		other := b.bareClient()
		if b == (inProcess{}) { // A channel would not even look at the message.
			other = goChannel
		}
		return wideRow(b, name, title, messages, work, reprise(b), other).with(func(r *row) { r.shape = s })
	}
	return []row{
		shaped("16B", "Payloads of 16 B", usual, shape{payload: 16}, flow),
		shaped("4KiB", "Payloads of 4 KiB", usual/3, shape{payload: 4 << 10}, flow),
		shaped("1MiB", "Payloads of 1 MiB", 200, shape{payload: 1 << 20}, flowing{publishing{goroutines: 4, batch: 1}}),
		shaped("metadata", "30 metadata keys", usual/3, shape{keys: 30}, flow),
	}
}

func routingRows(b backend, usual int) []row {
	return []row{
		featureRow(b, "groups-20", "20 groups take every message; deliveries", usual/10, fanOut(20)).
			with(func(r *row) { r.contenders[1].scale = 10 }),
		featureRow(b, "groups-500", "500 groups, with a topic each", usual, ownTopics(500)).with(func(r *row) {
			r.contenders[0].work = starting{flow}
			r.details = []metric{firstStart, restart, idleCPU}
		}),
		featureRow(b, "topics", "10,000 topics", usual, topics(10_000)).
			with(func(r *row) { r.work = flowing{publishing{goroutines: 64, batch: 1}} }),
	}
}

func handlingRows(b backend, usual int) []row {
	uneven := consuming{pause: func(number int) time.Duration {
		if rand.New(rand.NewPCG(1, uint64(number))).IntN(100) == 0 {
			return time.Second
		}
		return 0
	}}
	return []row{
		wideRow(b, "uneven", "1% take a second, 256 at once", 40_000, uneven,
			reprise(b, concurrency(256)), reprise(inProcess{}, concurrency(256)).asControl("in memory", nil)),
		featureRow(b, "batches", "A batch handler, 100 at a time", usual, batches(100)),
		featureRow(b, "ordered", "Order by key, 1,000 keys", usual/2, ordered(1000)),
		featureRow(b, "publish-after", "PublishAfter, counting its 100 ms", usual/2, delayed(100*time.Millisecond)),
		latencyRow(b, "latency", "Publish to handler at 500 a second", reprise(b), b.bareClient()).
			with(func(r *row) { r.targets = []target{{{latency, 1.2, bare}}, {{latencyP99, 1.2, bare}}} }),
	}
}

func latencyRow(b backend, name, title string, contenders ...contender) row {
	return wideRow(b, name, title, 750, scheduling{perSecond: 500}, contenders...).
		with(func(r *row) { r.metric, r.details, r.rounds = latency, []metric{latencyP99}, 0 })
}

// crowdRows have ten times as much waiting as their controls, or large messages.
func crowdRows(b backend, usual int) []row {
	tenfold := func(name, title string, work workload, settings ...setting) row {
		return wideRow(b, name, title, 10*usual, work, reprise(b, settings...), reprise(b, settings...).tenth()).with(level)
	}
	large := func(name, title string, lead int, settings ...setting) row {
		slow := consuming{pause: func(number int) time.Duration {
			return time.Duration(min(max(number-lead+1, 0), 1)) * 100 * time.Millisecond
		}}
		return wideRow(b, name, title, lead+600, slow, reprise(b, settings...)).with(func(r *row) {
			r.shape, r.metric, r.rounds = shape{payload: 1 << 20, lead: lead}, peakHeap, 1
			r.targets = []target{{{peakHeap, 256, nobody}}}
		})
	}
	rows := []row{
		tenfold("backlog", "Ten times the backlog", consuming{}),
		tenfold("retries", "Ten times the waiting retries", retrying{}, retries(time.Hour)),
	}
	if b == (inProcess{}) { // Its store is the heap, and no other process can reach it.
		return rows
	}
	return append(append(rows,
		large("large", "600 of 1 MiB behind 10,000 small ones, 100 ms handler", 10_000),
		large("large-ordered", "600 of 1 MiB in order by key, 100 ms handler", 0, ordered(1000)),
	), commandRows(b, usual)...)
}

func wideRow(b backend, name, title string, messages int, work workload, contenders ...contender) row {
	return row{
		name: fmt.Sprint(b.name(), "/wide/", name), title: title, rounds: 3,
		messages: messages, work: work, metric: rate, contenders: contenders,
	}
}

// featureRow compares a flow that uses a feature with one that does not.
func featureRow(b backend, name, title string, messages int, feature ...setting) row {
	return wideRow(b, name, title, messages, flow, reprise(b, feature...), reprise(b).asControl("without", nil))
}

// level asks that the time for each message stay about the same.
func level(r *row) { r.details, r.targets = []metric{peakHeap}, []target{{{rate, 0.8, control}}} }
