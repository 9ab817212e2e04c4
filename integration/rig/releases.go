package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

const (
	rabbitVersionsEnv    = "REPRISE_RABBITMQ_VERSIONS"
	defaultRabbitVersion = "4.2.5"
)

var exactVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// A release is an installed copy of RabbitMQ.
type release struct {
	version string
	sbin    string // holds rabbitmq-server and the command line tools
	erlang  string // holds erl, epmd and erl_call
}

// RabbitVersions lists the RabbitMQ versions to test against, the main one first, and installs
// those that are missing.
//
// REPRISE_RABBITMQ_VERSIONS pins exact versions, as in "4.2.5 3.10.8". Without it the list holds
// the installed versions, newest first. If there are none, it is 4.2.5 from conda-forge or else
// the version that Debian has.
func RabbitVersions() ([]string, error) {
	versions := strings.Fields(os.Getenv(rabbitVersionsEnv))
	for _, version := range versions {
		if _, err := ensureRelease(version); err != nil {
			return nil, err
		}
	}
	if len(versions) > 0 {
		return versions, nil
	}

	releases, err := dependency[[]release]{
		name:   "rabbitmq-" + defaultRabbitVersion,
		conda:  "rabbitmq-server==" + defaultRabbitVersion,
		debian: "rabbitmq-server",
		find: func(cache string) ([]release, bool) {
			all := installedReleases(cache)
			return all, len(all) > 0
		},
	}.ensure()
	for _, r := range releases {
		versions = append(versions, r.version)
	}
	return slices.Compact(versions), err
}

// ensureRelease finds or installs the given version, or the main one if version is empty.
func ensureRelease(version string) (release, error) {
	if version == "" {
		versions, err := RabbitVersions()
		if err != nil {
			return release{}, err
		}
		version = versions[0]
	}
	if !exactVersion.MatchString(version) {
		return release{}, fmt.Errorf("rig: RabbitMQ version %q is not exact, like %s", version, defaultRabbitVersion)
	}
	return dependency[release]{
		name:   "rabbitmq-" + version,
		conda:  "rabbitmq-server==" + version,
		debian: "rabbitmq-server=" + version + "-*",
		find: func(cache string) (release, bool) {
			for _, r := range installedReleases(cache) {
				if r.version == version {
					return r, true
				}
			}
			return release{}, false
		},
	}.ensure()
}

// installedReleases looks in the cache, in Debian's place and on PATH. The newest comes first.
func installedReleases(cache string) []release {
	servers := glob(cache, "rabbitmq-*", "bin", "rabbitmq-server")
	servers = append(servers, "/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server")

	var releases []release
	for _, server := range servers {
		if r, ok := inspectRelease(server); ok {
			releases = append(releases, r)
		}
	}
	slices.SortStableFunc(releases, func(a, b release) int { return semver.Compare("v"+b.version, "v"+a.version) })
	return releases
}

// inspectRelease describes the installation behind a rabbitmq-server command. It goes round the
// packagers' wrapper scripts, which insist on a system user and system directories.
func inspectRelease(server string) (release, bool) {
	server, ok := firstProgram(server)
	if !ok {
		return release{}, false
	}
	sbin := realDir(server)
	apps := glob(sbin, "..", "plugins", "rabbit-[0-9]*")
	erl, ok := firstProgram(filepath.Join(filepath.Dir(server), "erl"), "erl")
	if !ok || len(apps) == 0 {
		return release{}, false
	}
	version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(apps[0]), "rabbit-"), ".ez")
	return release{version: version, sbin: sbin, erlang: realDir(erl)}, exactVersion.MatchString(version)
}

// realDir returns the directory that holds a file once symbolic links are followed.
func realDir(file string) string {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	return filepath.Dir(file)
}
