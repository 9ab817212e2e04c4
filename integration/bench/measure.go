package main

import (
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"
)

// A sample is what one run measured. CPU and allocations are those of the whole
// process, which holds the client and not the server.
type sample struct {
	Millis     float64 `json:"ms"`
	Rate       float64 `json:"messagesPerSecond"`
	CPU        float64 `json:"cpuMicrosPerMessage"`
	Allocs     float64 `json:"allocsPerMessage"`
	Bytes      float64 `json:"bytesPerMessage"`
	PeakHeap   float64 `json:"peakMiB"`
	LateMedian float64 `json:"lateMedianMs,omitzero"`
	LateP99    float64 `json:"lateP99Ms,omitzero"`
	FirstPeak  float64 `json:"firstHalfPeakMiB,omitzero"`
	SecondPeak float64 `json:"secondHalfPeakMiB,omitzero"`
	FirstStart float64 `json:"firstStartMs,omitzero"`
	Restart    float64 `json:"restartMs,omitzero"`
	IdleCPU    float64 `json:"idleCpuPercent,omitzero"`
}

// timed measures work, which starts on a clean heap.
func (r *run) timed(work func() error) (sample, error) {
	var before, after usage
	runtime.GC()
	peak := watchPeak(liveHeap)
	err := r.profiler.during(func() error {
		before = readUsage()
		defer func() { after = readUsage() }()
		return work()
	})
	s := r.sampleOf(after.at.Sub(before.at), after.cpu-before.cpu)
	s.Allocs, s.Bytes, s.PeakHeap = float64(after.allocs-before.allocs)/r.deliveries(), float64(after.bytes-before.bytes)/r.deliveries(), peak()
	return s, err
}

func (r *run) deliveries() float64 { return float64(r.messages * r.copies) }

func (r *run) sampleOf(elapsed, cpu time.Duration) sample {
	return sample{Millis: millis(elapsed), Rate: r.deliveries() / elapsed.Seconds(), CPU: float64(cpu.Microseconds()) / r.deliveries()}
}

type usage struct {
	at            time.Time
	cpu           time.Duration
	allocs, bytes uint64
}

func readUsage() usage {
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	var self syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &self) // It fails only on bad arguments.
	return usage{time.Now(), time.Duration(self.Utime.Nano() + self.Stime.Nano()), heap.Mallocs, heap.TotalAlloc}
}

// liveHeap is as of the last collection.
func liveHeap() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}

// watchPeak reads a number of bytes until stop is called, which returns the largest in MiB.
func watchPeak(read func() uint64) (stop func() float64) {
	result := make(chan float64)
	go func() {
		for peak, ticks := read(), time.Tick(20*time.Millisecond); ; peak = max(peak, read()) {
			select {
			case <-ticks:
			case result <- float64(peak) / (1 << 20):
				return
			}
		}
	}()
	return func() float64 { return <-result }
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
