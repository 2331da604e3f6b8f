package job

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/batch"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/step"
)

const (
	syncInterval = time.Second
	// maxGroupTokens keeps a request for many rows well within providers' limits.
	maxGroupTokens = 50_000
	// groupDivisor is how much smaller the groups are for rows whose group failed.
	groupDivisor = 10
)

// Task is the work to do for a job's rows.
type Task[Req any] struct {
	// Call asks about a group of rows in one request. It is called concurrently.
	Call func(context.Context, []Req) (Outcome, error)
	// GroupSize is the most rows in a group, at least 1.
	GroupSize int
	// Client, unless nil, shows whether calls are waiting for a quota.
	Client *seawall.Client
	// Cost, unless nil, returns the cost so far. It is called concurrently.
	Cost func() float64
}

// Outcome is what a provider replied to a group.
type Outcome struct {
	// Records has one for each row, without its ID. One may hold an Error.
	Records []checkpoint.Record
	Usage   seawall.Usage
	// Flaws are those of an answer that is kept all the same.
	Flaws Flaws
}

// Run asks the rows that are not answered yet, and records their results. Rows that
// fail are no error of Run's.
func (j *Job[Req]) Run(ctx context.Context, task Task[Req]) error {
	stopping, stop := context.WithCancelCause(Stopping(ctx))
	defer stop(nil)
	hint := step.From(ctx)
	hint.Stop = stopping
	ctx = step.With(ctx, hint)

	j.meter.client = task.Client
	j.meter.cost = task.Cost
	j.meter.tokensPerRow = float64(j.tokens) / float64(max(j.rows, 1))
	j.meter.rowsPerRequest = j.typicalGroup(task.GroupSize)
	j.meter.begin(j.count(checkpoint.Pending)+j.count(checkpoint.FailedBefore), j.notes())

	// Syncing and drawing can each block, and must hold up neither the other nor the calls.
	stopDrawing := j.meter.draw()
	defer stopDrawing()
	stopSyncing := every(syncInterval, func() {
		if err := j.output.Sync(); err != nil {
			stop(err)
		}
	})
	defer stopSyncing()

	if err := j.failUnaskable(stopping); err != nil {
		return err
	}
	// Rows that failed before come last, so that they cannot keep a job from the rest.
	if err := j.sendAll(ctx, task, checkpoint.Pending); err != nil {
		return err
	}
	task.Call = j.withKnownFailuresFinal(task.Call)
	return j.sendAll(ctx, task, checkpoint.FailedBefore)
}

func (j *Job[Req]) count(s checkpoint.State) int { return j.index.CountThrough(s, j.lastLine) }

// typicalGroup estimates how many rows go in one request.
func (j *Job[Req]) typicalGroup(groupSize int) float64 {
	fitting := maxGroupTokens * float64(j.rows) / float64(max(j.tokens, 1))
	return max(min(float64(groupSize), fitting), 1)
}

func (j *Job[Req]) failUnaskable(ctx context.Context) error {
	if !j.anyUnaskable {
		return nil
	}
	var err error
	readErr := j.unanswered(ctx, func(row Row[Req]) bool {
		if row.Unaskable != nil {
			err = j.record(row.ID, checkpoint.Record{Error: row.Unaskable})
		}
		return err == nil
	})
	return cmp.Or(err, readErr)
}

func (j *Job[Req]) record(id string, rec checkpoint.Record) error {
	rec.ID = id
	if err := j.output.Add(rec); err != nil {
		return err
	}
	j.meter.addRow(rec)
	return nil
}

// sendAll runs the rows that are in the given state. One bad row fails its whole
// group, so the rows of failed groups go again in smaller ones, until each is alone.
func (j *Job[Req]) sendAll(ctx context.Context, task Task[Req], state checkpoint.State) error {
	for {
		if err := j.send(ctx, task, state); err != nil || task.GroupSize == 1 {
			return err
		}
		task.GroupSize = max(task.GroupSize/groupDivisor, 1)
	}
}

// group is the rows of one request.
type group[Req any] struct {
	ids      []string
	requests []Req
	tokens   int
}

// send runs the rows that are in the given state once. A row of a larger group that
// fails stays in that state.
func (j *Job[Req]) send(ctx context.Context, task Task[Req], state checkpoint.State) error {
	left := j.count(state)
	if left == 0 {
		return nil
	}
	stopping := Stopping(ctx)
	var readErr, stopErr error
	groups := func(yield func(group[Req]) bool) {
		readErr = j.readGroups(stopping, state, left, task.GroupSize, yield)
	}
	call := func(ctx context.Context, g group[Req]) (Outcome, error) { return task.Call(ctx, g.requests) }
	options := batch.Options{Workers: j.options.Workers, MaxPause: j.options.MaxPause, OnPause: j.meter.paused, Errors: batch.Client.Errors}

	for r := range batch.Run(ctx, call, groups, options) {
		outcome := r.Response
		switch {
		case errors.Is(r.Err, seawall.ErrBatchStopped):
			stopErr = cmp.Or(stopErr, r.Err)
		case r.Err != nil && len(r.Request.ids) == 1:
			outcome.Records = []checkpoint.Record{failureRecord(r.Err)}
		}
		for i, rec := range outcome.Records {
			if err := j.record(r.Request.ids[i], rec); err != nil {
				return err // and with it the calls in flight, whose answers could not be kept
			}
		}
		j.meter.addReply(outcome)
	}
	j.meter.paused(nil)
	if errors.Is(stopErr, context.Canceled) && stopping.Err() != nil {
		return context.Cause(stopping)
	}
	return cmp.Or(stopErr, readErr)
}

// readGroups yields the first n rows that are in the given state, in groups.
func (j *Job[Req]) readGroups(ctx context.Context, state checkpoint.State, n, size int, yield func(group[Req]) bool) error {
	var g group[Req]
	flush := func() bool {
		full := g
		g = group[Req]{}
		return yield(full)
	}
	return j.reread(ctx, func(row Row[Req], e *checkpoint.Entry) bool {
		if e.State != state {
			return true
		}
		if len(g.ids) > 0 && g.tokens+row.PromptTokens > maxGroupTokens && !flush() {
			return false
		}
		g.ids = append(g.ids, row.ID)
		g.requests = append(g.requests, row.Request)
		g.tokens += row.PromptTokens
		n--
		if len(g.ids) < size && n > 0 {
			return true
		}
		return flush() && n > 0
	})
}

// withKnownFailuresFinal is for rows that have failed before. Sent on their own they
// would look like an outage, so an error that they had then is final now.
func (j *Job[Req]) withKnownFailuresFinal(call func(context.Context, []Req) (Outcome, error)) func(context.Context, []Req) (Outcome, error) {
	return func(ctx context.Context, requests []Req) (Outcome, error) {
		outcome, err := call(ctx, requests)
		rowsFault := slices.ContainsFunc(rowFaults, func(kind error) bool { return errors.Is(err, kind) })
		if rowsFault && j.output.SeenBefore(failureRecord(err).Symptom()) {
			err = step.Final(err)
		}
		return outcome, err
	}
}

// every calls f at an interval until stop is called, which waits for it.
func every(interval time.Duration, f func()) (stop func()) {
	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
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
