package install_test

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A shell runs commands in a directory, with variables on top of our own.
type shell struct {
	dir string
	env []string
}

// checkout is the root of the main module, with the settings of whoever runs the test.
var checkout = shell{dir: "../.."}

func (s shell) in(dir string) shell { return shell{dir, s.env} }

func (s shell) with(env ...string) shell { return shell{s.dir, slices.Concat(s.env, env)} }

// run returns what a command printed, and fails the test if the command fails.
func (s shell) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = s.dir, &complaints
	// A git hook that runs the tests has variables that would lead git back to the checkout.
	inherited := slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}, name)
	})
	cmd.Env = slices.Concat(inherited, s.env)
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, out, &complaints)
	return strings.TrimSpace(string(out))
}

// newUser has an empty module cache and no settings for Go or git. It shares our build cache,
// whose entries -trimpath makes independent of where the modules are.
func newUser(t *testing.T) shell {
	t.Helper()
	return shell{dir: t.TempDir()}.with(
		"GOENV=off", "GOWORK=off", "GOTOOLCHAIN=local", "GOFLAGS=-trimpath -modcacherw",
		"GOMODCACHE="+t.TempDir(), "GOCACHE="+checkout.run(t, "go", "env", "GOCACHE"),
		"GOPRIVATE=", "GONOPROXY=", "GOVCS=", "GOSUMDB=off", "REPRISE_URL=",
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
	)
}
