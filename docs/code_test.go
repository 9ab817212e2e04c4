package docs_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryGoBlockCompiles(t *testing.T) {
	var blocks []block
	for _, p := range manual(t) {
		blocks = append(blocks, p.blocks...)
	}
	require.NotEmpty(t, blocks)
	c := newCompiler(t, blocks)
	for _, b := range blocks {
		t.Run(fmt.Sprintf("%s:%d", filepath.Base(b.path), b.line), func(t *testing.T) {
			if err := c.check(b); err != nil {
				t.Errorf("contributing.md says what a block may rely on:\n%v", err)
			}
		})
	}
}

func TestAMistakeInABlockIsFoundOnItsLine(t *testing.T) {
	c := newCompiler(t, nil)
	for code, want := range map[string]string{
		"r := router.New(t)\nr.Use(middleware.Retri(schedule))":    "page.md:5: undefined: middleware.Retri",
		"err := t.Publishh(ctx, `order.placed`, msg)":              "page.md:4: t.Publishh undefined",
		"t.Publish(`order.placed`, ctx, msg)":                      "page.md:4: cannot use",
		"r.Handle(`a`, `b`, func(msg *bus.Message) error { ... })": "page.md:4: cannot use",
		"func f() {\n\t_ = outbox.Config{Target: t}\n}":            "page.md:5: unknown field Target",
		"import `github.com/reprisebus/reprise/none`":              "could not import",
		"r.Use(": "expected",
		"package main\n\nfunc main() { _ = bus.NewMessage(nil) }":   "page.md:6: undefined: bus",
		"package main\n\nfunc main() { forgotten := `a variable` }": "declared and not used",
	} {
		blocks := parsePage("page.md", "# Title\n\n```go\n"+code+"\n```\n").blocks
		require.Len(t, blocks, 1)
		require.ErrorContains(t, c.check(blocks[0]), want)
	}
}

func TestAHiddenDeclarationOverridesThePreludeForOneBlock(t *testing.T) {
	const use = "```go\nt.DB()\n```\n"
	blocks := parsePage("page.md", "<!-- go: var t *sqlite.Transport -->\n"+use+"\n"+use).blocks
	require.Len(t, blocks, 2)
	c := newCompiler(t, blocks)
	require.NoError(t, c.check(blocks[0]))
	require.ErrorContains(t, c.check(blocks[1]), "page.md:7: t.DB undefined")
}
