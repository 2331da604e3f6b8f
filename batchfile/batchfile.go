// Package batchfile answers a file of prompts, each exactly once, through crashes
// and outages.
//
// The input is JSON Lines, with rows of any of these forms, or a .txt file with
// one prompt a line:
//
//	{"id": 1, "prompt": "..."}
//	{"id": "b", "messages": [{"role": "user", "content": "..."}]}
//	{"custom_id": "c", "body": {"model": "...", "messages": [...]}}
//
// The output is in OpenAI's Batch format, and is also the checkpoint: to resume,
// call [Run] again. Each answer is written as it arrives and synced within a
// second. docs/batches.md describes both formats. For spreadsheets, templates and
// embeddings, use the seawall command.
package batchfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
)

// The reasons for which [Run] refuses to start, for [errors.Is].
var (
	// ErrInput means that the input cannot be read, or has faulty lines.
	ErrInput = job.ErrInput
	// ErrOutput means that the output or its errors file cannot be written, or
	// holds something other than this job's results.
	ErrOutput = job.ErrOutput
	// ErrLocked means that another run is writing the output.
	ErrLocked = checkpoint.ErrLocked
)

// Options configure [Run].
type Options struct {
	// Model and System are for rows that have none of their own. Every row needs a
	// model; a client's default does not count, since a change of it could not be
	// noticed.
	Model, System string
	// MaxTokens and MaxCompletionTokens are for rows that have neither.
	MaxTokens, MaxCompletionTokens int
	// Tag names anything else that the answers depend on, such as the provider. A
	// run does not resume an output that was made under another Tag.
	Tag string

	// Workers and MaxPause are as in [seawall.BatchOptions].
	Workers  int
	MaxPause time.Duration

	// Shards divides the rows, by their ids, into that many parts of about the same
	// size, and Shard, from 0, is the part to do. Each needs its own output. The
	// default is one part.
	Shard, Shards int

	// Stop, once it is closed, ends the run gently: nothing more is sent, and the
	// answers in flight are waited for and kept.
	Stop <-chan struct{}
	// Progress, unless nil, gets notes on the input, and then a progress bar if it
	// is a terminal or else a line every ten seconds and at each pause. Writes do
	// not overlap, and their errors are ignored.
	Progress io.Writer

	// KeepDegraded keeps the answers that a fallback chain's later steps give, such
	// as a second key or provider. A kept answer is never asked again, so leave canned
	// replies out of such a chain.
	KeepDegraded bool
}

func (o *Options) check() error {
	switch {
	case min(o.MaxTokens, o.MaxCompletionTokens, o.Workers) < 0:
		return errors.New("Options.MaxTokens, MaxCompletionTokens and Workers cannot be negative; use zero for the default")
	case o.MaxPause < 0 && o.MaxPause != seawall.Off:
		return fmt.Errorf("Options.MaxPause is %v; use a positive value, zero for the default, or seawall.Off", o.MaxPause)
	case o.Shards < 0 || o.Shard < 0 || o.Shard >= max(o.Shards, 1):
		return fmt.Errorf("Options.Shard is %d of %d; use a Shard from 0 to Shards-1", o.Shard, o.Shards)
	}
	return nil
}

// Summary counts the rows of a run. Those neither Done nor Failed are left for
// the next.
type Summary struct {
	// Rows is the number in the input, or in the shard.
	Rows int
	// Done is the number in the output, of which Resumed were there already.
	Done, Resumed int
	// Failed is the number that this run put in the errors file.
	Failed int
	// Truncated counts this run's answers that a token limit cut short. They are Done.
	Truncated int
	// Refused, Filtered and OffSchema count this run's replies that are a refusal,
	// that moderation stopped, or that do not fit their row's response_format. They
	// are Done too. A reply is counted once, and not as Truncated as well.
	Refused, Filtered, OffSchema int
	// The tokens of this run's replies, as far as the provider reported them.
	PromptTokens, CompletionTokens int64
	Elapsed                        time.Duration
	// ErrorsPath is the output's path with ".errors" before its extension. When Run
	// returns, that file has a line for each row whose latest try failed, or is gone.
	ErrorsPath string
}

// String returns a few lines for a person to read.
func (s Summary) String() string { return job.Summary(s).String() }

// Run sends c each row of the file in that the file out does not answer yet, and
// appends the answers to out. Rows that fail go to an errors file instead and are
// no error of Run's: see Summary.Failed. A row whose answer is empty, or only
// reasoning, fails. Unless Options.KeepDegraded is set, a degraded answer is not kept,
// and counts as the failure that led to it, so a fallback does not hide an outage.
//
// It first checks all of both files. If it refuses them, with [ErrInput],
// [ErrOutput] or [ErrLocked], it has sent nothing and overwritten nothing.
//
// Any later error matches [seawall.ErrBatchStopped] and the reason: one of those
// of [seawall.Batch], a failed write, an input that changed, or for Options.Stop
// [context.Canceled]. The Summary is then valid, and another Run resumes. The end
// of ctx abandons the calls in flight, which the provider may bill.
func Run(ctx context.Context, c seawall.Chatter, in, out string, o Options) (Summary, error) {
	if err := o.check(); err != nil {
		return Summary{}, fmt.Errorf("batchfile: %w", err)
	}
	summary, err := run(ctx, c, in, out, &o)
	summary.ErrorsPath = checkpoint.ErrorsPath(out)
	if err != nil {
		err = fmt.Errorf("batchfile: %w", err)
	}
	return Summary(summary), err
}
