// Package install_test takes Reprise as its users do: by version, from outside the checkout.
// It sees only the files that git tracks, so a new file must be added first.
package install_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const modulePath = "github.com/reprisebus/reprise"

func TestANewUserCanImportTheModuleAndInstallTheCommand(t *testing.T) {
	user, files, dependencies := newUser(t), trackedFiles(t), dependencyProxy(t)

	// The two share a module cache. Each has a version of its own, so that neither finds the other's copy.
	t.Run("from a module zip", func(t *testing.T) {
		const version = "v0.0.1-zip"
		use(t, user.with("GOPROXY="+zipInProxy(t, files, version)+","+dependencies), version)
	})
	t.Run("from a git URL", func(t *testing.T) {
		const version = "v0.0.1-git"
		use(t, user.with("GOPROXY="+dependencies, "GOPRIVATE="+modulePath, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url."+tagInGit(t, user, files, version)+".insteadOf",
			"GIT_CONFIG_VALUE_0=https://"+modulePath), version)
	})
}

func use(t *testing.T, user shell, version string) {
	t.Helper()
	bin := t.TempDir()
	user = user.with("GOBIN=" + bin)

	shop := user.in(t.TempDir())
	require.NoError(t, os.CopyFS(shop.dir, os.DirFS("testdata/shop")))
	shop.run(t, "go", "mod", "init", "example.com/shop")
	shop.run(t, "go", "get", modulePath+"@"+version)
	shop.run(t, "go", "get", ".")
	assert.Equal(t, modulePath+" "+version, shop.run(t, "go", "list", "-m", modulePath))
	assert.Equal(t, "charged order 1 on attempt 2", shop.run(t, "go", "run", "."))

	user.run(t, "go", "install", modulePath+"/cmd/reprise@"+version)
	reprise := filepath.Join(bin, "reprise")
	assert.Equal(t, "reprise version "+version, user.run(t, reprise, "--version"))
	assert.Contains(t, user.run(t, reprise, "dead", "--help"), "replay")

	assert.NoDirExists(t, filepath.Join(checkout.run(t, "go", "env", "GOMODCACHE"), modulePath+"@"+version),
		"a made-up version must stay out of the real module cache")
}
