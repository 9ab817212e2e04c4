package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

const natsModule = "github.com/nats-io/nats-server/v2"

type natsRelease struct{ program, version string }

// NATSVersion returns the version that StartNATS runs. That is the one in this module's go.mod,
// which it builds on first use, unless REPRISE_NATS_SERVER holds the path of another nats-server.
func NATSVersion() (string, error) {
	release, err := ensureNATS()
	return release.version, err
}

var ensureNATS = sync.OnceValues(func() (release natsRelease, err error) {
	if release.program = os.Getenv("REPRISE_NATS_SERVER"); release.program == "" {
		if release.program, err = buildNATS(); err != nil {
			return release, fmt.Errorf("rig: build %s, which takes Go and the integration module's source: %w", natsModule, err)
		}
	}
	banner, err := output(exec.Command(release.program, "--version"))
	if err != nil {
		return release, fmt.Errorf("rig: ask NATS for its version: %w", err)
	}
	release.version = strings.TrimPrefix(strings.TrimSpace(banner), "nats-server: v")
	return release, nil
})

func buildNATS() (string, error) {
	goCommand := func(args ...string) (string, error) {
		cmd := exec.Command("go", args...)
		if _, source, _, _ := runtime.Caller(0); filepath.IsAbs(source) {
			cmd.Dir = filepath.Dir(source)
		}
		return output(cmd)
	}
	version, err := goCommand("list", "-m", "-f", "{{.Version}}", natsModule)
	if err != nil {
		return "", err
	}
	cache, unlock, err := lockCache()
	if err != nil {
		return "", err
	}
	defer unlock()
	program := filepath.Join(cache, "nats-server-"+strings.TrimSpace(version))
	if _, ok := firstProgram(program); ok {
		return program, nil
	}
	building := filepath.Join(cache, "nats-server.building")
	if _, err := goCommand("build", "-race=false", "-o", building, natsModule); err != nil {
		return "", err
	}
	return program, os.Rename(building, program)
}
