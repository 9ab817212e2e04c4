package dashboard_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/dashboard"
)

func TestMountedItIsReadOnlyUntilChangesAreAllowed(t *testing.T) {
	s := newStore(t, letter("a", "x", ""))
	h := dashboard.New(s, dashboard.Options{})
	require.True(t, read(t, h, "GET /api/status").ReadOnly)
	for _, change := range []string{"replay", "delete"} {
		require.Equal(t, http.StatusForbidden, ask(h, "POST /api/"+change+"?group=billing&all=true").Code)
	}
	require.Equal(t, 1, s.billing(t).Dead)
}

func TestForeignHostsAreRefused(t *testing.T) {
	h := dashboard.New(newStore(t), dashboard.Options{Hosts: []string{"ops.example"}})
	for host, want := range map[string]int{
		"localhost": 200, "127.0.0.1:80": 200, "[::1]:80": 200, "OPS.example:8443": 200,
		"other.example": 403, "localhost.other.example": 403, "ops.example.other.example": 403, "192.0.2.1": 403, "": 403,
	} {
		require.Equal(t, want, ask(h, "GET /", "Host", host).Code, host)
		require.Equal(t, want, ask(h, "GET /api/status", "Host", host).Code, host)
	}
}

func TestByDefaultAnotherMachineIsRefusedWhateverHostItNames(t *testing.T) {
	for peer, want := range map[string]int{"127.0.0.1:1234": 200, "[::1]:1234": 200, "192.0.2.1:1234": 403} {
		request, answer := httptest.NewRequest(http.MethodGet, "http://localhost/api/status", nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		dashboard.New(newStore(t), dashboard.Options{}).ServeHTTP(answer, request)
		require.Equal(t, want, answer.Code, peer)
	}
}

func TestOtherSitesCanLinkToThePageAndNoMore(t *testing.T) {
	s := newStore(t, letter("a", "x", ""))
	h := dashboard.New(s, dashboard.Options{AllowChanges: true})
	for _, from := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.example"}} {
		for _, request := range []string{"POST /api/delete", "POST /api/replay", "POST /api/scan", "GET /api/export", "GET /api/status"} {
			require.Equal(t, http.StatusForbidden, ask(h, request+"?group=billing&all=true", from...).Code, request)
		}
		page := ask(h, "GET /", from...)
		require.Equal(t, http.StatusOK, page.Code)
		require.Regexp(t, "^default-src 'none'.*frame-ancestors 'none'", page.Header().Get("Content-Security-Policy"))
	}
	require.Equal(t, 1, s.billing(t).Dead)
	require.Zero(t, s.listings.Load())
}

func TestATokenGuardsEveryRequest(t *testing.T) {
	h := dashboard.New(newStore(t), dashboard.Options{Token: "sesame"})
	for _, request := range []string{"GET /", "GET /api/status", "GET /?token=", "GET /?token=wrong"} {
		require.Equal(t, http.StatusUnauthorized, ask(h, request, "Authorization", "Bearer wrong").Code, request)
	}
	require.Equal(t, http.StatusOK, ask(h, "GET /api/status", "Authorization", "Bearer sesame").Code)
	cookie, err := http.ParseSetCookie(ask(h, "GET /?token=sesame").Header().Get("Set-Cookie"))
	require.NoError(t, err)
	require.True(t, cookie.HttpOnly)
	require.Equal(t, http.StatusOK, ask(h, "GET /api/status", "Cookie", cookie.Name+"="+cookie.Value).Code)
	require.Equal(t, http.StatusUnauthorized, ask(h, "GET /api/status", "Cookie", cookie.Name+"=wrong").Code)
}

func TestGroupsThatAreNotShownCannotBeReached(t *testing.T) {
	h := dashboard.New(newStore(t), dashboard.Options{Groups: []string{"email"}})
	require.Equal(t, http.StatusNotFound, ask(h, "GET /api/export?group=billing").Code)
}

func TestServeRefusesOtherAddressesWithoutAToken(t *testing.T) {
	// The port is out of range, so nothing would listen even if the guard were broken.
	for _, addr := range []string{":99999", "0.0.0.0:99999", "[::]:99999", "192.0.2.1:99999"} {
		require.ErrorIs(t, dashboard.Serve(t.Context(), newStore(t), dashboard.ServeOptions{Addr: addr}), dashboard.ErrNeedsToken, addr)
	}
	require.ErrorIs(t, dashboard.Serve(t.Context(), newStore(t), dashboard.ServeOptions{Addr: "localhost"}), bus.ErrInvalid)
}

func TestServeGivesAnAddressThatOpensAndEndsWithItsContext(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, dashboard.Serve(ctx, newStore(t), dashboard.ServeOptions{Addr: "127.0.0.1:0", Options: dashboard.Options{Token: "a&b c"}, Ready: func(url string) {
		defer stop()
		response, err := http.Get(url)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}}))
}

func TestServeIsReadOnlyByDefault(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, dashboard.Serve(ctx, newStore(t), dashboard.ServeOptions{Addr: "127.0.0.1:0", Ready: func(url string) {
		defer stop()
		response, err := http.Post(url+"api/delete?group=billing&all=true", "", nil)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusForbidden, response.StatusCode)
	}}))
}
