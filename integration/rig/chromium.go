package rig

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
)

const requireBrowserEnv = "REPRISE_REQUIRE_BROWSER"

// ErrNoChromium means that there is no browser, and that this user cannot have one installed:
// conda-forge has no Chromium, and Debian's takes root.
var ErrNoChromium = errors.New("there is no Chromium or Chrome on PATH; run: sudo apt-get install chromium")

// Chromium returns the path of Chromium or Chrome. If there is none it installs Debian's.
// If it may not, the error is [ErrNoChromium], unless REPRISE_REQUIRE_BROWSER is set.
func Chromium() (string, error) { return ensureChromium() }

// NeedChromium is [Chromium] for a test, which it skips on [ErrNoChromium] and fails on any other error.
func NeedChromium(t testing.TB) string {
	t.Helper()
	path, err := Chromium()
	if errors.Is(err, ErrNoChromium) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var ensureChromium = sync.OnceValues(func() (string, error) {
	if path, ok := findChromium(); ok {
		return path, nil
	}
	if _, err := aptGet(); err != nil {
		if os.Getenv(requireBrowserEnv) != "" {
			return "", fmt.Errorf("rig: %s is set, but %s", requireBrowserEnv, ErrNoChromium.Error())
		}
		return "", ErrNoChromium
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
