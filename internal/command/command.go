// Package command is the seawall command: its flags, its providers and its three
// subcommands.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/program"
)

const help = `seawall asks a model about each row of a table, and writes a table back.

  seawall batch -in tickets.xlsx -out answers.xlsx -model NAME -template 'Classify: {{.body}}' -schema label.json
  seawall embed -in tickets.csv -column body -out vectors.jsonl -model NAME
  seawall check -model NAME     # which of DNS, TCP, TLS, the key and the model works

Add -demo to run any of them with no key, as in: seawall batch -demo
For a real provider, set OPENAI_BASE_URL and OPENAI_API_KEY.
Before you pay, try -dry-run and -limit 10. To resume, run the same command again.
"seawall batch -help" lists the flags.
`

// subcommand is batch, embed or check.
type subcommand interface {
	register(*flag.FlagSet)
	// resolve checks the flags and fills in their defaults.
	resolve() error
	// run returns the number of rows or checks that failed.
	run(context.Context, console) (failed int, _ error)
}

// console is where a subcommand writes: results to out, progress and errors to err.
type console struct{ out, err io.Writer }

// printf ignores errors, since there is nowhere left to report them.
func printf(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// Main runs the command with the process's signals and streams, and returns its exit status.
func Main(args []string) int {
	ctx, abandon := context.WithCancel(context.Background())
	defer abandon()
	ctx, stop := job.WithStop(ctx)
	defer stop(nil)

	var abandoned atomic.Bool
	program.OnInterrupt(func() { stop(job.ErrAskedToStop) }, func() {
		abandoned.Store(true)
		abandon()
	})
	status := Run(ctx, args, os.Stdout, os.Stderr)
	if abandoned.Load() {
		return program.Interrupted
	}
	return status
}

// Run is Main for a context from job.WithStop, with no signals.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	name, args := splitName(args)
	var sub subcommand
	switch name {
	case "batch":
		sub = new(batchCommand)
	case "embed":
		sub = new(embedCommand)
	case "check":
		sub = new(checkCommand)
	case "help":
		printf(stdout, "%s", help)
		return program.AllDone
	default:
		printf(stderr, "seawall: begin with batch, embed or check.\n\n%s", help)
		return program.Refused
	}

	flags := flag.NewFlagSet("seawall "+name, flag.ContinueOnError)
	flags.SetOutput(io.Discard) // a mistake gets one line, not all the flags
	sub.register(flags)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		printf(stdout, "The flags of seawall %s:\n", name)
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return program.AllDone
	}
	if err == nil && flags.NArg() > 0 {
		// The word is not shown: it may be the secret of a header that lacks its quotes.
		err = errors.New("an argument is not a flag: give files with -in and -out, and quote text that has spaces")
	}
	if err == nil {
		err = sub.resolve()
	}
	if err != nil {
		printf(stderr, "%v; see seawall %s -help\n", err, name)
		return program.Refused
	}

	failed, err := sub.run(ctx, console{stdout, stderr})
	if err != nil {
		printf(stderr, "%s\n", explain(err.Error()))
	}
	return program.ExitStatus(failed, err)
}

// splitName returns the subcommand's name and its arguments. -demo may come first.
func splitName(args []string) (name string, rest []string) {
	if len(args) == 0 {
		return "help", nil
	}
	first := args[0]
	if strings.HasPrefix(first, "--") {
		first = first[1:]
	}
	switch {
	case first == "-h" || first == "-help":
		return "help", nil
	case first == "help" && len(args) > 1 && args[1] != "help":
		return args[1], []string{"-help"}
	case first != "-demo":
		return first, args[1:]
	case len(args) == 1 || strings.HasPrefix(args[1], "-"):
		return "batch", args
	}
	return args[1], slices.Concat(args[:1], args[2:])
}
