package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

func (s *shelf) exportCommand() *cobra.Command {
	var limit int
	cmd := s.verb(&cobra.Command{
		Use:     "export [FILE]",
		Short:   "Copy " + s.holds + " to JSON Lines, which import and routertest read",
		Example: s.examples("export saved.jsonl", "export --error 'nil pointer' --limit 1 > testdata/crash.jsonl"),
	}, func(ctx context.Context, t bus.Admin, args []string) error {
		if s.selection.Limit = limit; len(args) > 0 && args[0] != "-" {
			return s.exportToFile(ctx, t, args[0])
		}
		if isTerminal(s.out) {
			return misuse(errors.New("an export keeps every byte, so it is not for a terminal; name a file, or redirect it"))
		}
		_, err := ops.Export(ctx, t, s.selection, s.out)
		return err
	})
	s.addFilters(cmd)
	cmd.Flags().IntVar(&limit, "limit", 0, "copy at most this many, oldest first")
	return cmd
}

// exportToFile overwrites nothing, since an earlier export may be the only copy. Nor does it
// leave part of an export to be taken for the whole.
func (s *shelf) exportToFile(ctx context.Context, t bus.Admin, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	n, err := ops.Export(ctx, t, s.selection, file)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return s.report("exported", n)
}

func (s *shelf) importCommand() *cobra.Command {
	return s.verb(&cobra.Command{
		Use:     "import [FILE]",
		Short:   "Add the messages of an export to the " + s.holds + "; a bad line adds none",
		Example: s.examples("import saved.jsonl", "import < saved.jsonl"),
	}, func(ctx context.Context, t bus.Admin, args []string) error {
		if len(args) == 0 || args[0] == "-" {
			return s.importFrom(ctx, t, s.input(ctx))
		}
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		return s.importFrom(ctx, t, file)
	})
}

// importFrom works on a copy, since the export is read twice and may come through a pipe.
func (s *shelf) importFrom(ctx context.Context, t bus.Admin, export io.Reader) error {
	spool, err := os.CreateTemp("", "reprise-import-")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	if _, err := io.Copy(spool, asUTF8(export)); err != nil {
		return err
	}
	n, err := ops.Import(ctx, t, s.selection.Group, spool, t.MaxPayload())
	return cmp.Or(err, s.report("imported", n))
}
