package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/mod/semver"
)

// nobody is the user and group that PostgreSQL runs as in place of root, which it refuses.
const nobody = 65534

var postgresVersion = regexp.MustCompile(`\d+(\.\d+)?`)

// A postgresRelease is an installed copy of PostgreSQL.
type postgresRelease struct {
	version string
	bin     string // holds the server and its tools
}

// PostgresVersion returns the version that [StartPostgres] runs, which is the newest installed.
// It installs one if there is none.
func PostgresVersion() (string, error) {
	release, err := ensurePostgres()
	return release.version, err
}

func ensurePostgres() (postgresRelease, error) {
	return dependency[postgresRelease]{name: "postgresql", conda: "postgresql", debian: "postgresql", public: true, find: findPostgres}.ensure()
}

// findPostgres looks in the cache, in Debian's place and on PATH, for one that its owner can run.
func findPostgres(cache string) (newest postgresRelease, found bool) {
	for _, name := range slices.Concat(glob(cache, "postgresql", "bin", "postgres"), glob("/usr/lib/postgresql/*/bin/postgres"), []string{"postgres"}) {
		server, ok := firstProgram(name)
		if !ok {
			continue
		}
		banner, err := output(unprivileged(exec.Command(server, "--version")))
		if version := postgresVersion.FindString(banner); err == nil && semver.Compare("v"+version, "v"+newest.version) > 0 {
			newest, found = postgresRelease{version: version, bin: realDir(server)}, true
		}
	}
	return newest, found
}

// initialize makes the data directory.
func (p *Postgres) initialize(ctx context.Context) error {
	passwordFile := filepath.Join(p.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(p.password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := errors.Join(os.Chown(p.dir, nobody, nobody), os.Chown(passwordFile, nobody, nobody)); err != nil {
			return err
		}
	}
	_, err := output(p.command(ctx, "initdb", "--pgdata=data", "--username="+postgresUser, "--pwfile="+passwordFile,
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"))
	return err
}

// command runs one of the server's programs as its owner, and away from our PG variables.
func (p *Postgres) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Tool(name), args...)
	cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	return unprivileged(cmd)
}

func unprivileged(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}
