package rig

import (
	"errors"
	"fmt"
	"sync"
)

// Chromium returns the path of Chromium or Chrome. If there is none it installs Debian's,
// which takes root; conda-forge has no Chromium.
func Chromium() (string, error) { return ensureChromium() }

var ensureChromium = sync.OnceValues(func() (string, error) {
	if path, ok := findChromium(); ok {
		return path, nil
	}
	if _, err := aptGet(); err != nil {
		return "", errors.New("rig: there is no Chromium or Chrome on PATH; run: sudo apt-get install chromium")
	}
	_, unlock, err := lockCache()
	if err != nil {
		return "", fmt.Errorf("rig: look for chromium: %w", err)
	}
	defer unlock()
	// Other users need the sandbox helper where the kernel gives them no namespaces.
	if err := installDebian("chromium", "chromium-sandbox"); err != nil {
		return "", fmt.Errorf("rig: install chromium; you can also put it or Chrome on PATH: %w", err)
	}
	if path, ok := findChromium(); ok {
		return path, nil
	}
	return "", errors.New("rig: chromium is installed, but not on PATH")
})

func findChromium() (string, bool) {
	return firstProgram("chromium", "chromium-browser", "google-chrome", "google-chrome-stable",
		"/Applications/Chromium.app/Contents/MacOS/Chromium",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
}
