// Package urls handles URLs that may hold a password.
package urls

import "strings"

// StrayAt reports an @ after the host. It means that an unescaped character cut
// the password short, and that the rest would be shown as a host or a path.
func StrayAt(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest, "/?#")
	return end >= 0 && strings.Contains(rest[end:], "@")
}

// Endpoint returns the URL without its credentials and settings.
func Endpoint(url string) string {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(url), "://")
	switch {
	case !ok || strings.ContainsAny(scheme, ":@"):
		return ""
	case StrayAt(url):
		return scheme + "://"
	}
	rest, _, _ = strings.Cut(rest[strings.LastIndex(rest, "@")+1:], "?")
	return scheme + "://" + rest
}
