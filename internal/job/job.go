// Package job asks a provider about each row of a table exactly once, through
// crashes and outages. It is the engine of package batchfile and of the seawall
// command, for chats and for embeddings.
//
// A job reads its input once to check it and again to send it, so that only an index
// of the rows stays in memory. Package batch schedules the calls, and package
// checkpoint keeps their results.
//
// Each step that takes a context also obeys its step.Hint.Stop; see [WithStop].
package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/internal/table"
	"github.com/seawall-go/seawall/internal/textfile"
)

var (
	// ErrInput means that the input cannot be read, or has faulty rows.
	ErrInput = errors.New("cannot use the input")
	// ErrOutput means that the output cannot be written, or is not this job's.
	ErrOutput = errors.New("cannot use the output")
	// ErrAskedToStop is the cause of a gentle stop that the user asked for.
	ErrAskedToStop = fmt.Errorf("asked to stop (%w)", context.Canceled)
)

// Options configure a Job.
type Options struct {
	// Form and Version are those of the checkpoint.
	Form    checkpoint.Form
	Version int
	// Workers must be positive. MaxPause is as in batch.Options.
	Workers  int
	MaxPause time.Duration
	// Shard, from 0, is the one of Shards parts to do.
	Shard, Shards int
	// Limit, unless zero, leaves all but that many first rows for another run.
	Limit int
	// Quota is the one that the client was told, for estimates of time.
	Quota Quota
	// Progress, unless nil, gets notes and then the progress.
	Progress io.Writer
}

// Job is one run over an input. Call Check, then Resume, Run and Close; or Check
// and Plan. It is not safe for concurrent use.
type Job[Req any] struct {
	options Options
	input   Input[Req]
	index   *checkpoint.Index
	output  *checkpoint.Output
	meter   *meter

	rows         int    // in the shard
	tokens       int64  // that a quota will be charged for them, by estimate
	lastLine     uint32 // of the last row within Limit
	anyUnaskable bool
}

// WithStop returns a context that the job's steps obey in two ways. When ctx ends
// they abandon the calls in flight. When stop is called they send nothing more, but
// wait for those calls and keep their answers. The caller must call stop in the end.
func WithStop(ctx context.Context) (_ context.Context, stop context.CancelCauseFunc) {
	hint := step.From(ctx)
	hint.Stop, stop = context.WithCancelCause(ctx)
	return step.With(ctx, hint), stop
}

// Stopping returns the context that ends at either kind of stop. ctx must be from WithStop.
func Stopping(ctx context.Context) context.Context { return step.From(ctx).Stop }

// Refuse returns the error for a step that failed before anything was sent. The
// reason is ErrInput or ErrOutput.
func Refuse(ctx context.Context, reason, err error) error {
	if cause := context.Cause(Stopping(ctx)); cause != nil {
		return Stopped(cause)
	}
	if errors.Is(err, checkpoint.ErrLocked) {
		return err
	}
	return fmt.Errorf("%w: %w", reason, err)
}

// Stopped returns cause as an error that matches seawall.ErrBatchStopped.
func Stopped(cause error) error {
	if cause == nil || errors.Is(cause, seawall.ErrBatchStopped) {
		return cause
	}
	return fmt.Errorf("%w: %w", seawall.ErrBatchStopped, cause)
}

// CheckDistinct returns an error if the checkpoint at path would overwrite the input.
func CheckDistinct(input *textfile.File, path string) error {
	for _, written := range []string{path, checkpoint.ErrorsPath(path)} {
		if input.Is(written) {
			return fmt.Errorf("%w: %s is the input, and would be written to; choose another output", ErrOutput, written)
		}
	}
	return nil
}

// Check reads all of the input, and returns its job or its faults.
func Check[Req any](ctx context.Context, input Input[Req], o Options) (*Job[Req], error) {
	j := &Job[Req]{options: o, input: input, index: checkpoint.NewIndex(), meter: newMeter(o.Progress, o.Quota)}
	if err := j.check(Stopping(ctx)); err != nil {
		return nil, Refuse(ctx, ErrInput, err)
	}
	return j, nil
}

// Rows returns the number of rows in the input, or in its shard.
func (j *Job[Req]) Rows() int { return j.rows }

func (j *Job[Req]) notes() []string {
	if j.input.Notes == nil {
		return j.input.Table.Notes
	}
	return slices.Concat(j.input.Table.Notes, j.input.Notes())
}

func (j *Job[Req]) describe(ctx context.Context) checkpoint.Job {
	return checkpoint.Job{
		Index: j.index, Form: j.options.Form, Version: j.options.Version, Unit: j.input.Table.Unit,
		Version1Sums: func(yield func(string, uint64) bool) {
			for row, err := range j.input.rows(checkpoint.Version1) {
				if err != nil || ctx.Err() != nil || !yield(row.ID, row.Sum) {
					return // the rows that are left will not match
				}
			}
		},
	}
}

// Resume opens and locks the checkpoint at path, which need not exist yet. Unless it
// fails, the caller must call Close.
func (j *Job[Req]) Resume(ctx context.Context, path string) (err error) {
	j.output, err = checkpoint.Open(Stopping(ctx), path, j.describe(Stopping(ctx)))
	if err != nil {
		return Refuse(ctx, ErrOutput, err)
	}
	j.meter.counts = Summary{Rows: j.rows, ErrorsPath: checkpoint.ErrorsPath(path)}
	j.meter.counts.Done = j.index.Count(checkpoint.Answered)
	j.meter.counts.Resumed = j.meter.counts.Done
	return nil
}

// Summary counts the rows so far.
func (j *Job[Req]) Summary() Summary { return j.meter.summary() }

// Results calls visit for each row of the shard, in the input's order, with its
// answer, or else its latest failure, or else nil.
func (j *Job[Req]) Results(ctx context.Context, visit func(table.Row, *checkpoint.Record) error) error {
	results, err := j.output.Results(ctx)
	if err != nil {
		return err
	}
	defer results.Close()
	readErr := j.reread(ctx, func(row Row[Req], e *checkpoint.Entry) bool {
		if e.State == checkpoint.OtherShard {
			return true
		}
		var rec *checkpoint.Record
		rec, err = results.Get(row.ID)
		if err == nil {
			err = visit(row.source, rec)
		}
		return err == nil
	})
	return errors.Join(readErr, err)
}

// Close closes the checkpoint. It returns the error of Run or a later step, which
// may be nil, together with its own.
func (j *Job[Req]) Close(runErr error) error {
	err := j.output.Close()
	if err == nil || errors.Is(runErr, err) {
		return Stopped(runErr)
	}
	return Stopped(errors.Join(runErr, err))
}
