package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

// measured matches the modules whose versions bear on the results.
var measured = regexp.MustCompile(`watermill|gocloud\.dev|amqp091|nats\.go|riverqueue/river$|jackc/pgx|modernc\.org/sqlite`)

func versions() []string {
	list := []string{runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if measured.MatchString(module.Path) {
				list = append(list, strings.TrimPrefix(module.Path, "github.com/")+" "+module.Version)
			}
		}
	}
	return list
}

// machine describes the hardware, as far as the system tells.
func machine() string {
	facts := []string{runtime.GOOS + "/" + runtime.GOARCH}
	if model := find("/proc/cpuinfo", `model name\s*: (.+)`); model != "" {
		facts = append(facts, model)
	}
	facts = append(facts, fmt.Sprintf("%d cores (GOMAXPROCS %d)", runtime.NumCPU(), runtime.GOMAXPROCS(0)))
	if kib, err := strconv.ParseFloat(find("/proc/meminfo", `MemTotal:\s*(\d+)`), 64); err == nil {
		facts = append(facts, fmt.Sprintf("%.1f GiB", kib/(1<<20)))
	}
	if load := find("/proc/loadavg", `(\S+)`); load != "" {
		facts = append(facts, "load "+load+" at the start")
	}
	return strings.Join(facts, ", ")
}

// find returns the pattern's first group in a file, or nothing.
func find(file, pattern string) string {
	text, _ := os.ReadFile(file) // A missing file matches nothing.
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}
