package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, p := range manual(t) {
		for _, target := range p.links() {
			assert.NoError(t, p.follow(target), "%s links to %s", p.path, target)
		}
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	p := parsePage("contributing.md", "[a](none.md), [b](../README.md#none), [c](#none), `f[T](x)` and [d](https://example.com)")
	require.Len(t, p.links(), 3)
	for _, target := range p.links() {
		require.Error(t, p.follow(target), target)
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	pages := manual(t)
	readme := pages[slices.IndexFunc(pages, func(p page) bool { return p.path == "../README.md" })]
	for _, p := range pages {
		if filepath.Dir(p.path) == "." {
			assert.Contains(t, readme.links(), "docs/"+p.path)
		}
	}
}

// links returns the targets of the page's relative links and images.
func (p page) links() (targets []string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(strings.Join(p.prose, "\n"), ""), -1) {
		if !strings.Contains(match[1], ":") {
			targets = append(targets, match[1])
		}
	}
	return targets
}

func (p page) follow(target string) error {
	file, anchor, _ := strings.Cut(target, "#")
	path := p.path
	if file != "" {
		path = filepath.Join(filepath.Dir(p.path), file)
	}
	if anchor == "" {
		_, err := os.Stat(path)
		return err
	}
	text, err := os.ReadFile(path)
	if err == nil && !slices.Contains(parsePage(path, string(text)).anchors(), anchor) {
		err = fmt.Errorf("%s has no heading #%s", path, anchor)
	}
	return err
}

// anchors names the page's headings as GitHub does.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			title := strings.ToLower(link.ReplaceAllString(match[1], ""))
			anchor := strings.ReplaceAll(punctuation.ReplaceAllString(title, ""), " ", "-")
			if seen[anchor]++; seen[anchor] > 1 {
				anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
			}
			anchors = append(anchors, anchor)
		}
	}
	return anchors
}
