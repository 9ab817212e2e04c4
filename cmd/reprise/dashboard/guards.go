package dashboard

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// policy allows the page's own files alone, and no way to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var sameOrigin http.CrossOriginProtection

// admit answers a request that must go no further, and reports whether this one may.
func (d *dashboard) admit(w http.ResponseWriter, r *http.Request, api bool) bool {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	// Another site may link to the page, but not have the API read: a listing is work for
	// the broker. CrossOriginProtection passes every GET, so it is shown a POST.
	checked := *r
	if api {
		checked.Method = http.MethodPost
	}
	switch {
	case !d.answersTo((&url.URL{Host: r.Host}).Hostname()):
		refuse(w, http.StatusForbidden, "the dashboard does not answer to this host name; add it to the allowed hosts")
	case d.options.Token == "" && len(d.options.Hosts) == 0 && !loopback((&url.URL{Host: r.RemoteAddr}).Hostname()):
		refuse(w, http.StatusForbidden, "the dashboard answers only this machine until it has a token or allowed hosts")
	case sameOrigin.Check(&checked) != nil:
		refuse(w, http.StatusForbidden, "the dashboard refuses requests from other sites")
	case !d.authenticate(w, r):
		h.Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, "the dashboard needs its token; add ?token=... to its address")
	default:
		return true
	}
	return false
}

func (d *dashboard) answersTo(host string) bool {
	_, notAddress := netip.ParseAddr(host)
	return loopback(host) || d.anyAddress && notAddress == nil ||
		host != "" && slices.ContainsFunc(d.options.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}

func loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

func (d *dashboard) authenticate(w http.ResponseWriter, r *http.Request) bool {
	if d.options.Token == "" {
		return true
	}
	want := digest(d.options.Token)
	matches := func(got string) bool { return subtle.ConstantTimeCompare([]byte(got), []byte(want)) == 1 }
	name := "reprise-" + digest(r.Host)[:8] // A host's ports share their cookies.
	if matches(digest(r.URL.Query().Get("token"))) {
		// With no Path, the cookie keeps to the prefix.
		http.SetCookie(w, &http.Cookie{Name: name, Value: want, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode})
		return true
	}
	if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok && matches(digest(bearer)) {
		return true
	}
	return slices.ContainsFunc(r.CookiesNamed(name), func(c *http.Cookie) bool { return matches(c.Value) })
}

func digest(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }
