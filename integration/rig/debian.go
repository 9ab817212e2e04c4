package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

func installDebian(name string) error {
	if os.Geteuid() != 0 {
		return errors.New("apt-get needs root")
	}
	fmt.Fprintf(os.Stderr, "installing %s with apt-get\n", name)
	return aptInstall(name)
}

// unpackDebian puts a package under prefix, with those that it needs and the system lacks.
// It changes nothing else, so it takes no root.
func unpackDebian(prefix, name string) error {
	fmt.Fprintf(os.Stderr, "unpacking Debian's %s into %s\n", name, prefix)
	work := filepath.Join(prefix, "apt")
	defer os.RemoveAll(work)
	for _, dir := range []string{"lists", "archives"} {
		if err := os.MkdirAll(filepath.Join(work, dir, "partial"), 0o755); err != nil {
			return err
		}
	}
	err := aptInstall(name, "-oAPT::Get::Download-Only=true", "-oDebug::NoLocking=true",
		"-oDir::Cache="+work, "-oDir::State::Lists="+filepath.Join(work, "lists"))
	for _, archive := range glob(work, "archives", "*.deb") {
		if err == nil {
			_, err = output(exec.Command("dpkg-deb", "--extract", archive, prefix))
		}
	}
	return err
}

func aptInstall(name string, options ...string) error {
	_ = exec.Command("apt-get", append(options, "update")...).Run() // one broken source need not stop the install
	install := exec.Command("apt-get", slices.Concat(options, []string{"install", "--yes", "--no-install-recommends", name})...)
	// The last two ask systemd and SysV init not to start the package's own server.
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive", "SYSTEMD_OFFLINE=1", "RUNLEVEL=1")
	_, err := output(install)
	return err
}
