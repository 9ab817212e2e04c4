package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// launcher runs an unpacked Chromium with the libraries and fonts that came with it.
const launcher = `#!/bin/sh
root=$(dirname "$0")
for dir in "$root"/lib/*-linux-gnu* "$root"/usr/lib/*-linux-gnu* "$root"/usr/lib/*-linux-gnu*/pulseaudio; do
	export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
export FONTCONFIG_PATH="$root/etc/fonts" XDG_DATA_HOME="$root/usr/share"
exec "$root/usr/lib/chromium/chromium-headless-shell" "$@"
`

// Chromium returns the path of Chromium or Chrome. If there is none it unpacks Debian's
// into the cache; conda-forge has no Chromium.
func Chromium() (string, error) { return ensureChromium() }

var ensureChromium = sync.OnceValues(func() (string, error) {
	cache, unlock, err := lockCache()
	if err != nil {
		return "", fmt.Errorf("rig: look for chromium: %w", err)
	}
	defer unlock()
	prefix := filepath.Join(cache, "chromium")
	unpacked := filepath.Join(prefix, "chromium")
	if path, ok := firstProgram("chromium", "chromium-browser", "google-chrome", "google-chrome-stable",
		"/Applications/Chromium.app/Contents/MacOS/Chromium",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome", unpacked); ok {
		return path, nil
	}
	err = whole(prefix, func() error {
		if err := unpackDebian(prefix, "chromium-headless-shell"); err != nil {
			return err
		}
		return os.WriteFile(unpacked, []byte(launcher), 0o755)
	})
	if err != nil {
		return "", errors.Join(errors.New("rig: Chromium is missing: put it or Chrome on PATH"), err)
	}
	return unpacked, nil
})
