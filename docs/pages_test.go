// Package docs_test checks the manual: its Go code compiles, and its links lead somewhere.
// contributing.md has the conventions.
package docs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A page is a Markdown file, split into what is fenced and what is not.
type page struct {
	path   string
	prose  []string
	blocks []block
}

// A block is fenced Go code, after the hidden declarations that stand right above it.
type block struct {
	path string
	line int // of the first line of code
	code string
}

func manual(t *testing.T) (pages []page) {
	t.Helper()
	paths, err := filepath.Glob("*.md")
	require.NoError(t, err)
	for _, path := range append(paths, "../README.md", "../CHANGELOG.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		pages = append(pages, parsePage(path, string(text)))
	}
	return pages
}

func parsePage(path, text string) page {
	p := page{path: path}
	var fence, language string
	var code []string
	for i, line := range strings.Split(text, "\n") {
		trimmed := strings.TrimSpace(line)
		declaration, hidden := strings.CutPrefix(trimmed, "<!-- go:")
		switch {
		case fence == "" && strings.HasPrefix(trimmed, "```"):
			language = strings.TrimLeft(trimmed, "`")
			fence, code = strings.TrimSuffix(trimmed, language), append(code, "")
		case fence == "" && hidden:
			code = append(code, strings.TrimSuffix(declaration, "-->"))
		case fence == "":
			p.prose, code = append(p.prose, line), nil
		case trimmed != fence:
			code = append(code, line)
		default:
			if language == "go" {
				p.blocks = append(p.blocks, block{path, i + 1 - len(code), strings.Join(code, "\n") + "\n"})
			}
			fence, code = "", nil
		}
	}
	return p
}
