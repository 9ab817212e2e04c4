package rig

import (
	"fmt"
	"sync"
)

// Chromium returns the path of the Chromium on PATH. If there is none it installs Debian's.
func Chromium() (string, error) { return ensureChromium() }

var ensureChromium = sync.OnceValues(func() (string, error) {
	find := func() (string, bool) { return firstProgram("chromium", "chromium-browser") }
	if path, ok := find(); ok {
		return path, nil
	}
	_, unlock, err := lockCache()
	if err != nil {
		return "", fmt.Errorf("rig: look for chromium: %w", err)
	}
	defer unlock()
	err = installDebian("chromium")
	if path, ok := find(); ok {
		return path, nil
	}
	const advice = "rig: chromium is missing: put it on PATH, or run: sudo apt-get install chromium"
	if err != nil {
		return "", fmt.Errorf("%s: %w", advice, err)
	}
	return "", fmt.Errorf("%s (it is installed, but not on PATH)", advice)
})
