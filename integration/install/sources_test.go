package install_test

import (
	"bytes"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// trackedFiles returns a copy of the files that git tracks, as they are in the working tree.
func trackedFiles(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name := range strings.SplitSeq(strings.TrimSuffix(checkout.run(t, "git", "ls-files", "-z"), "\x00"), "\x00") {
		content, err := os.ReadFile(filepath.Join(checkout.dir, name))
		if errors.Is(err, fs.ErrNotExist) { // It is deleted, and that is not yet staged.
			continue
		}
		require.NoError(t, err)
		write(t, filepath.Join(dir, name), content)
	}
	return dir
}

// dependencyProxy returns a GOPROXY that serves Reprise's dependencies from our download cache.
// Filling that is the only step that may use the network, and it checks them against go.sum.
func dependencyProxy(t *testing.T) string {
	t.Helper()
	checkout.run(t, "go", "mod", "download")
	return fileURL(filepath.Join(checkout.run(t, "go", "env", "GOMODCACHE"), "cache", "download"))
}

// tagInGit makes a repository of the files, and returns its URL.
func tagInGit(t *testing.T, user shell, files, version string) string {
	t.Helper()
	repository := user.in(files)
	repository.run(t, "git", "init")
	repository.run(t, "git", "add", "--force", ".")
	repository.run(t, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--message", "Release")
	repository.run(t, "git", "tag", version)
	return fileURL(files)
}

// zipInProxy returns a GOPROXY that serves the files as one version of the module.
func zipInProxy(t *testing.T, files, version string) string {
	t.Helper()
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, files))
	goMod, err := os.ReadFile(filepath.Join(files, "go.mod"))
	require.NoError(t, err)

	proxy := t.TempDir()
	for name, content := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version":"` + version + `"}`),
		version + ".mod":  goMod,
		version + ".zip":  archive.Bytes(),
	} {
		write(t, filepath.Join(proxy, modulePath, "@v", name), content)
	}
	return fileURL(proxy)
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o644))
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }
