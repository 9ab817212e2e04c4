package dashboard

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"unicode/utf8"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

// The page shows this much of a payload. An export has it all.
const (
	textShown   = 64 << 10
	binaryShown = 4 << 10
)

// A letterView is a dead letter as the page shows it.
type letterView struct {
	ops.Sample
	Metadata map[string]string `json:"metadata"`
	History  []bus.Failure     `json:"history"`
	Payload  string            `json:"payload"`
	Format   string            `json:"format"` // json, text, or binary for a hex dump
	Bytes    int               `json:"bytes"`
	Shown    int               `json:"shown"`
}

func viewOf(letter bus.DeadLetter) letterView {
	payload := letter.Message.Payload
	view := letterView{
		Sample: ops.SampleOf(letter), Metadata: letter.Message.Metadata, History: letter.History,
		Format: "text", Bytes: len(payload), Shown: min(len(payload), textShown),
	}
	if !utf8.Valid(payload) {
		view.Format, view.Shown = "binary", min(len(payload), binaryShown)
		view.Payload = hex.Dump(payload[:view.Shown])
		return view
	}
	for view.Shown < len(payload) && !utf8.RuneStart(payload[view.Shown]) {
		view.Shown--
	}
	if view.Payload = string(payload[:view.Shown]); view.Shown == len(payload) && json.Valid(payload) {
		view.Format = "json"
	}
	return view
}

func (v letterView) size() int {
	size := len(v.Payload)
	for key, value := range v.Metadata {
		size += len(key) + len(value)
	}
	for _, failure := range v.History {
		size += len(failure.Error)
	}
	return size
}

// letter answers from a scan if one has the letter, and otherwise looks for it.
func (d *dashboard) letter(w http.ResponseWriter, _ *http.Request, s ops.Selection) {
	if len(s.IDs) != 1 {
		refuse(w, http.StatusBadRequest, "name one dead letter, by id and dead_at")
		return
	}
	for _, sc := range d.scans.of(s.Group) {
		if view, ok := sc.letter(letterKey{s.IDs[0], s.DeadAt.UnixNano()}); ok {
			reply(w, http.StatusOK, view)
			return
		}
	}
	ctx, cancel := context.WithTimeout(d.life, listTimeout)
	defer cancel()
	var found *letterView
	for letter, err := range ops.List(ctx, d.transport, s) {
		if err != nil {
			refuse(w, codeOf(err), err.Error())
			return
		}
		if found == nil {
			found = new(viewOf(letter))
		}
	}
	if found == nil {
		refuse(w, http.StatusNotFound, "this message is gone; it has been replayed or deleted")
		return
	}
	reply(w, http.StatusOK, found)
}
