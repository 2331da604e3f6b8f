// Command batch answers a file of prompts with package batchfile, and resumes after
// a crash or an outage.
//
//	go run ./examples/batch                    # a demo: no key, no server
//	go run ./examples/batch -in FILE -out FILE -base-url URL -model NAME
//
// The key comes from OPENAI_API_KEY. See docs/batches.md. For spreadsheets, templates
// and embeddings, use cmd/seawall.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/internal/program"
)

// The exit statuses.
const (
	allDone     = program.AllDone
	someFailed  = program.SomeFailed
	refused     = program.Refused
	stopped     = program.Stopped
	interrupted = program.Interrupted
)

func main() {
	failed, err := run(context.Background(), parseFlags())
	if err != nil {
		printf(os.Stderr, "%v\n", err)
	}
	if errors.Is(err, seawall.ErrAuth) {
		printf(os.Stderr, "This program takes the key from OPENAI_API_KEY.\n")
	}
	os.Exit(program.ExitStatus(failed, err))
}

func run(ctx context.Context, s *settings) (failed int, _ error) {
	opts, release, err := s.ClientOptions(ctx)
	if err != nil {
		return 0, err
	}
	defer release()

	key := os.Getenv("OPENAI_API_KEY")
	tag := ""
	if s.demo {
		provider := simulate()
		defer provider.Close()
		s.baseURL = provider.URL
		key = ""
		tag = program.SimulatedTag
		opts = append(opts, hurried...)
		printf(os.Stdout, program.SimulatedNotice)
	}
	opts = append(opts, seawall.WithBaseURL(s.baseURL), seawall.WithAPIKey(key))
	if s.in == "" {
		return askSamples(ctx, os.Stdout, s, opts)
	}

	client, err := seawall.New(opts...)
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()
	stop := make(chan struct{})
	program.OnInterrupt(func() { close(stop) }, func() { os.Exit(interrupted) })
	summary, err := batchfile.Run(ctx, client, s.in, s.out, batchfile.Options{
		Model:               s.Model,
		System:              s.System,
		MaxTokens:           s.MaxTokens,
		MaxCompletionTokens: s.MaxCompletionTokens,
		Tag:                 tag,
		Workers:             s.Concurrency,
		MaxPause:            s.MaxPause,
		Shard:               s.Shard,
		Shards:              s.Shards,
		Stop:                stop,
		Progress:            os.Stderr,
	})
	if errors.Is(err, seawall.ErrBatchStopped) {
		printf(os.Stdout, "%v\nStopped. Run the same command again to resume.\n", summary)
	} else if err == nil {
		printf(os.Stdout, "%v\n", summary)
	}
	return summary.Failed, err
}

func printf(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(w, format, args...) // there is nowhere left to report it
}
