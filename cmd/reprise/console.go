package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
)

// A console is the only way to the terminal, so that whatever came from a message is
// shown as text. Results go to out, and remarks about them to err.
type console struct {
	in       io.Reader
	out, err io.Writer
	json     bool
}

// say prints one line of the result.
func (c *console) say(line string) error {
	_, err := fmt.Fprintln(c.out, plain(line))
	return err
}

// note prints a remark, which may quote the command line or an error.
func (c *console) note(line string) {
	fmt.Fprintln(c.err, plain(withoutPasswords(strings.Join(strings.Fields(line), " "))))
}

// table prints rows in columns.
func (c *console) table(rows ...[]string) error {
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// report prints how many messages something was done to, such as "replayed".
func (c *console) report(done string, n int) error {
	if c.json {
		return printJSON(c, map[string]int{strings.ReplaceAll(done, " ", "_"): n})
	}
	return c.say(done + " " + count(n, "message"))
}

func printJSON[T any](c *console, value T) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(c.out, plainJSON(string(line)))
	}
	return err
}

// input returns standard input, whose reads fail once ctx ends. A read of a terminal cannot
// be called off, so its goroutine is left to end with the process.
func (c *console) input(ctx context.Context) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, c.in)
		w.CloseWithError(err)
	}()
	return r
}

// confirm takes anything but a yes for a no.
func (c *console) confirm(ctx context.Context, question string) bool {
	fmt.Fprint(c.err, plain(question), " [y/N] ")
	answer, _ := bufio.NewReader(c.input(ctx)).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
