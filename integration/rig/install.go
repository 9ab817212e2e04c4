package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// A dependency is a program that the rig needs, and how to come by it.
// T describes one installed copy.
type dependency[T any] struct {
	name   string // its directory in the cache
	conda  string // the conda-forge package, as a match spec
	debian string // the Debian package, as apt-get takes it
	public bool   // it is run by another user when we are root, so it cannot be in root's home

	// find looks for a usable copy, in the cache directory or on the system.
	find func(cache string) (T, bool)
}

// ensure returns an installed copy, installing one if there is none.
func (d dependency[T]) ensure() (T, error) {
	var none T
	lock := lockCache
	if d.public && os.Geteuid() == 0 && os.MkdirAll(publicCache, 0o755) == nil {
		lock = func() (string, func(), error) { return lockDir(publicCache) }
	}
	cache, unlock, err := lock()
	if err != nil {
		return none, fmt.Errorf("rig: look for %s: %w", d.name, err)
	}
	defer unlock()

	if found, ok := d.find(cache); ok {
		return found, nil
	}
	var failures []error
	for _, install := range []func() error{
		func() error { return installConda(filepath.Join(cache, d.name), d.conda) },
		func() error { return installDebian(d.debian) },
	} {
		if err := install(); err != nil {
			failures = append(failures, err)
		} else if found, ok := d.find(cache); ok {
			return found, nil
		}
	}
	advice := fmt.Errorf("rig: %s is missing: put micromamba on PATH to have it installed, "+
		"or run: sudo apt-get install '%s'", d.name, d.debian)
	return none, errors.Join(append([]error{advice}, failures...)...)
}

// unfinished is the suffix of a file that stands beside a directory while it is being installed.
// A conda prefix cannot be moved, so it cannot be built elsewhere and renamed into place.
const unfinished = ".unfinished"

// publicCache is root's cache for public dependencies.
const publicCache = "/var/cache/reprise"

// lockCache waits for sole use of the cache, and clears out installations that were interrupted.
func lockCache() (dir string, unlock func(), err error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	return lockDir(filepath.Join(base, "reprise"))
}

func lockDir(dir string) (_ string, unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "install.lock"))
	if err := lock.Lock(); err != nil {
		return "", nil, err
	}
	unlock = func() { _ = lock.Unlock() }
	for _, marker := range glob(dir, "*"+unfinished) {
		if err := os.RemoveAll(strings.TrimSuffix(marker, unfinished)); err != nil {
			unlock()
			return "", nil, err
		}
		_ = os.Remove(marker)
	}
	return dir, unlock, nil
}

func installConda(prefix, spec string) error {
	tool, ok := firstProgram("micromamba", "mamba", "conda")
	if !ok {
		return errors.New("no micromamba, mamba or conda on PATH")
	}
	fmt.Fprintf(os.Stderr, "installing %s from conda-forge into %s\n", spec, prefix)
	return whole(prefix, func() error {
		_, err := output(exec.Command(tool, "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", spec))
		return err
	})
}

// whole runs an installation into prefix, which is cleared out later unless that succeeds.
func whole(prefix string, install func() error) error {
	if err := os.WriteFile(prefix+unfinished, nil, 0o644); err != nil {
		return err
	}
	if err := install(); err != nil {
		return err
	}
	return os.Remove(prefix + unfinished)
}

// firstProgram returns the path of the first of names that is an executable, by path or on PATH.
func firstProgram(names ...string) (string, bool) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func glob(elem ...string) []string {
	matches, _ := filepath.Glob(filepath.Join(elem...)) // fails only on a malformed pattern
	return matches
}
