package main

import (
	"bytes"
	"errors"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// A profiler joins separate stretches of the program into one CPU profile and
// one allocation profile. A nil profiler records nothing.
type profiler struct{ cpu, heap recording }

func newProfiler(opts *options) *profiler {
	return &profiler{cpu: recording{file: opts.cpuProfile}, heap: recording{file: opts.memProfile}}
}

func (p *profiler) during(work func() error) (err error) {
	if p == nil {
		return work()
	}
	if p.heap.file != "" {
		// The runtime counts from the start of the program, so take the difference.
		if err := p.addHeap(-1); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.addHeap(+1)) }()
	}
	if p.cpu.file != "" {
		var stretch bytes.Buffer
		if err := pprof.StartCPUProfile(&stretch); err != nil {
			return err
		}
		defer func() {
			pprof.StopCPUProfile()
			p.cpu.parts = append(p.cpu.parts, part{&stretch, +1})
		}()
	}
	return work()
}

func (p *profiler) addHeap(sign float64) error {
	runtime.GC() // The profile is as of the last collection.
	var total bytes.Buffer
	p.heap.parts = append(p.heap.parts, part{&total, sign})
	return pprof.Lookup("allocs").WriteTo(&total, 0)
}

func (p *profiler) save() error { return errors.Join(p.cpu.save(), p.heap.save()) }

// A recording is a profile that is the sum of its parts.
type recording struct {
	file  string
	parts []part
}

type part struct {
	encoded *bytes.Buffer
	sign    float64
}

func (r *recording) save() error {
	if len(r.parts) == 0 {
		return nil
	}
	var profiles []*profile.Profile
	for _, part := range r.parts {
		p, err := profile.Parse(part.encoded)
		if err != nil {
			return err
		}
		p.Scale(part.sign)
		profiles = append(profiles, p)
	}
	sum, err := profile.Merge(profiles)
	if err != nil {
		return err
	}
	// Leave out what the profiling itself cost.
	sum.FilterSamplesByName(nil, profiling, nil, nil)
	file, err := os.Create(r.file)
	if err != nil {
		return err
	}
	return errors.Join(sum.Write(file), file.Close())
}

var profiling = regexp.MustCompile(`^runtime/pprof\.`)
