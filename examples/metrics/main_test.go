package main

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScrapeShowsTrafficRetriesAndDeadLetters(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	stopped := make(chan error, 1)
	go func() { stopped <- run(t.Context(), listener, "memory://") }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })

	client := &http.Client{Timeout: 10 * time.Second}
	get := func(t require.TestingT, path string) string {
		response, err := client.Get("http://" + listener.Addr().String() + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, response.StatusCode)
		return string(body)
	}

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		scrape := get(t, "/metrics")
		for _, name := range []string{
			"messaging_client_sent_messages_total",
			"messaging_client_operation_duration_seconds_count",
			"messaging_client_consumed_messages_total",
			"messaging_process_duration_seconds_count",
			"reprise_retries_total",
			"reprise_dead_letters_total",
			"reprise_retry_lateness_seconds_count",
		} {
			assert.Regexp(t, name+`\{.*messaging_destination_name="demo.order.placed".*\} [1-9]`, scrape)
		}
	}, time.Minute, 50*time.Millisecond)
	assert.Equal(t, "ready\n", get(t, "/readyz"))
}
