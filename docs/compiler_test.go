package docs_test

import (
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const preludePath = "testdata/prelude.go"

// A compiler type-checks blocks against the packages as they are built now.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
	prelude  *ast.File
}

// newCompiler builds what the prelude and the blocks import.
func newCompiler(t *testing.T, blocks []block) *compiler {
	t.Helper()
	c := &compiler{files: token.NewFileSet()}
	var err error
	c.prelude, err = parser.ParseFile(c.files, preludePath, nil, parser.SkipObjectResolution)
	require.NoError(t, err)

	imports := slices.Clone(c.prelude.Imports)
	for _, b := range blocks {
		if file, err := c.parse(b); err == nil { // check reports the error.
			imports = append(imports, file.Imports...)
		}
	}
	exports := build(t, imports)
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, errors.New("it does not exist, or does not build")
		}
		return os.Open(exports[path])
	})
	// A name with a broken type would hide every mistake that is made with it.
	require.Empty(t, slices.DeleteFunc(c.faults(c.prelude), unused), "the prelude is wrong")
	return c
}

// build returns the file of export data for each import path.
func build(t *testing.T, imports []*ast.ImportSpec) map[string]string {
	t.Helper()
	args := []string{"list", "-e", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}"}
	for _, spec := range imports {
		args = append(args, strings.Trim(spec.Path.Value, `"`))
	}
	list := exec.CommandContext(t.Context(), "go", args...)
	list.Stderr = t.Output()
	out, err := list.Output()
	require.NoError(t, err)

	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		exports[fields[0]] = fields[1]
		_, _ = os.ReadDir(fields[2]) // go test then drops its cached result when the package changes.
	}
	return exports
}

func (c *compiler) parse(b block) (*ast.File, error) {
	return parser.ParseFile(c.files, "", b.source(), parser.SkipObjectResolution)
}

// check returns what is wrong with a block.
func (c *compiler) check(b block) error {
	file, err := c.parse(b)
	if err != nil {
		return err
	}
	if b.whole() {
		return errors.Join(c.faults(file)...)
	}
	// The fragment's own names come first, so they win, and the clash is laid to the prelude.
	own := slices.IndexFunc(file.Decls, func(d ast.Decl) bool {
		general, ok := d.(*ast.GenDecl)
		return !ok || general.Tok != token.IMPORT
	})
	file.Decls = slices.Concat(file.Decls[:own], c.prelude.Decls[:1], file.Decls[own:])
	return errors.Join(slices.DeleteFunc(c.faults(file, c.prelude), func(err error) bool {
		return unused(err) || strings.HasPrefix(filepath.ToSlash(err.Error()), preludePath) || strings.Contains(err.Error(), "\tother declaration of")
	})...)
}

func (c *compiler) faults(files ...*ast.File) (faults []error) {
	config := types.Config{Importer: c.importer, Error: func(err error) { faults = append(faults, err) }}
	_, _ = config.Check("docs", c.files, files, nil) // Error has them all.
	return faults
}

// unused reports whether an error is about a variable or an import that is not used.
func unused(err error) bool { return strings.Contains(err.Error(), " and not used") }
