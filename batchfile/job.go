package batchfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/step"
)

const syncInterval = time.Second

var errAskedToStop = fmt.Errorf("asked to stop (%w)", context.Canceled)

// job is one call of Run.
type job struct {
	Options
	chatter seawall.Chatter
	meter   *meter
	input   *input
	index   *index
	output  *output
}

func (j *job) run(ctx context.Context, in, out string) (err error) {
	stopping, stop := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop(nil)
	select {
	case <-j.Stop:
		return stopped(errAskedToStop)
	default:
	}
	background.Go(func() {
		select {
		case <-j.Stop:
			stop(errAskedToStop)
		case <-stopping.Done():
		}
	})
	refuse := func(reason, err error) error {
		if stopping.Err() != nil {
			return stopped(context.Cause(stopping))
		}
		if errors.Is(err, ErrLocked) {
			return err
		}
		return fmt.Errorf("%w: %w", reason, err)
	}

	if j.input, err = openInput(in, &j.Options); err != nil {
		return refuse(ErrInput, err)
	}
	defer j.input.close()
	if err := j.input.differsFrom(out, errorsPath(out)); err != nil {
		return refuse(ErrOutput, err)
	}
	if j.index, err = j.input.check(stopping); err != nil {
		return refuse(ErrInput, err)
	}
	if j.output, err = openOutput(stopping, out, j.index); err != nil {
		return refuse(ErrOutput, err)
	}
	j.meter.begin(j.index, j.input.notes())

	// Syncing and drawing can each block, and must hold up neither the other nor the calls.
	stopSyncing := every(syncInterval, func() {
		if err := j.output.sync(); err != nil {
			stop(err)
		}
	})
	stopDrawing := j.meter.draw()
	hint := step.From(ctx)
	hint.Stop = stopping
	ctx = step.With(ctx, hint)

	// Rows that failed before come last, so that they cannot keep a job from the rest.
	if err = j.send(ctx, j.chatter, pending); err == nil {
		err = j.send(ctx, wary(j.chatter, j.output.failures.seen), failedBefore)
	}
	stopSyncing()
	stopDrawing()
	if closeErr := j.output.close(); closeErr != nil && !errors.Is(err, closeErr) {
		err = errors.Join(err, closeErr)
	}
	if err != nil {
		return stopped(err)
	}
	return nil
}

func stopped(cause error) error {
	if errors.Is(cause, seawall.ErrBatchStopped) {
		return cause
	}
	return fmt.Errorf("%w: %w", seawall.ErrBatchStopped, cause)
}

// send runs the rows that are in the given state, and records their results.
func (j *job) send(ctx context.Context, c seawall.Chatter, which state) error {
	left := j.index.count(which)
	if left == 0 {
		return nil
	}
	var (
		sent             sync.Map // label by BatchResult.Index, until the result
		readErr, stopErr error
	)
	stopping := step.From(ctx).Stop
	requests := func(yield func(seawall.ChatRequest) bool) {
		n := 0
		for r, err := range j.input.rows() {
			if readErr = cmp.Or(err, context.Cause(stopping)); readErr != nil {
				return
			}
			e := j.index.find(r.id)
			if e == nil || e.sum != r.sum || e.line != uint32(r.line) {
				break
			}
			if e.state != which {
				continue
			}
			sent.Store(n, r.label)
			if n++; !yield(r.request) || n == left {
				return
			}
		}
		readErr = fmt.Errorf("%s changed during the run; finish editing it first", j.input.path)
	}

	options := seawall.BatchOptions{Workers: j.Workers, MaxPause: j.MaxPause, OnPause: j.meter.paused}
	for r := range seawall.Batch(ctx, c, requests, options) {
		l, _ := sent.LoadAndDelete(r.Index)
		if errors.Is(r.Err, seawall.ErrBatchStopped) {
			stopErr = cmp.Or(stopErr, r.Err)
			continue
		}
		rec := newRecord(l.(label), r)
		if err := j.output.add(rec); err != nil {
			return err // and with it the calls in flight, whose answers could not be kept
		}
		j.meter.add(r.Response, rec)
	}
	j.meter.paused(nil)
	if errors.Is(stopErr, context.Canceled) && stopping.Err() != nil {
		return context.Cause(stopping)
	}
	return cmp.Or(stopErr, readErr)
}

var errDegraded = errors.New("a fallback answered, so the answer was not kept")

// undegraded turns a degraded answer into its cause. Otherwise an outage would run
// every row through the fallback, to pay for answers that are thrown away.
func undegraded(c seawall.Chatter) seawall.Chatter {
	return seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		resp, err := c.Chat(ctx, req)
		switch {
		case resp == nil || !resp.Meta.Degraded:
			return resp, err
		case resp.Meta.Cause == nil:
			return nil, errDegraded
		}
		return nil, fmt.Errorf("%w: %w", errDegraded, resp.Meta.Cause)
	})
}

// wary returns a Chatter for rows that have failed before. Sent on their own they
// would look like an outage, so an error that they had then is final now.
func wary(c seawall.Chatter, seen map[symptom]bool) seawall.Chatter {
	return seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		resp, err := c.Chat(ctx, req)
		known := slices.ContainsFunc(rowFaults, func(kind error) bool { return errors.Is(err, kind) })
		if known && seen[failureRecord(err).symptom()] {
			return nil, finalError{err}
		}
		return resp, err
	})
}

// finalError hides its cause from Batch, which does not retry what it does not know.
type finalError struct{ error }

// every calls f at an interval until stop is called, which waits for it.
func every(interval time.Duration, f func()) (stop func()) {
	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				f()
			case <-quit:
				return
			}
		}
	})
	return func() {
		close(quit)
		wg.Wait()
	}
}
