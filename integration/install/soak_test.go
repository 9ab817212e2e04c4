//go:build soak

package install_test

import "testing"

// With an empty build cache, each system takes minutes.
func TestSoakEveryPackageCompilesForOtherSystemsWithoutCgo(t *testing.T) {
	for system, processor := range map[string]string{"darwin": "arm64", "windows": "amd64"} {
		t.Run(system, func(t *testing.T) {
			checkout.with("GOOS="+system, "GOARCH="+processor, "CGO_ENABLED=0").run(t, "go", "build", "./...")
		})
	}
}
