package fallback

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/moment"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/limiter"
)

// flightKey is all that calls must have in common to share a request.
type flightKey struct {
	request            digest
	stream, restart    bool
	timeouts           seawall.Timeouts
	maxAttempts        int
	priority           limiter.Priority
	affinity           string
	alternative, hurry bool
	stop               <-chan struct{}
	again              bool // its callers have outlasted an earlier flight
}

// flights are the requests in progress, at most one for each caller. Unlike those
// of x/sync's singleflight they carry streams, and end when nobody waits.
type flights struct {
	chained bool // they go to a chain, which divides the time of the first caller

	mu    sync.Mutex
	byKey map[flightKey]*flight
}

// A flight is one call that runs on its own goroutine for any number of callers.
type flight struct {
	key    flightKey
	began  time.Time
	due    time.Time // for the caller who began it, or zero
	owner  *step.Owner
	cancel context.CancelCauseFunc

	// These are guarded by flights.mu.
	callers   map[*caller]context.Context
	committed bool // the call has had a side effect

	mu     sync.Mutex
	chunks []seawall.Chunk
	grown  chan struct{} // closed when chunks next grows; nil if nobody waits

	done     chan struct{} // closed once the rest is set
	resp     *seawall.ChatResponse
	err      error
	panicked any
}

// join adds c, which must leave, to the flight for key. If none will do, it starts
// one that does work. header is that of the call's options.
func (fs *flights) join(ctx context.Context, c *caller, key flightKey, header http.Header, work func(context.Context, *flight) error) *flight {
	h := step.From(ctx)
	due := dueOf(ctx, h)

	fs.mu.Lock()
	f := fs.byKey[key]
	if f == nil || f.overdue() || (fs.chained && f.tooSlowFor(due)) {
		f = &flight{
			key: key, began: time.Now(), due: due, owner: step.NewOwner(h.Owner, header.Clone()),
			callers: map[*caller]context.Context{}, done: make(chan struct{}),
		}
		fs.byKey[key] = f
		fs.start(ctx, f, work)
	}
	f.callers[c] = ctx //nolint:fatcontext // one context for each caller, not nested
	committed := f.committed
	fs.mu.Unlock()

	// This caller's headers go where the flight's do, and may go there again.
	h.Owner.Follow(f.owner)
	if committed {
		step.Commit(ctx)
	}
	return f
}

// start runs work with the values of ctx, which is the first caller's. The call
// plans its waits and its steps for that caller's deadline, but a request on the
// wire may pass it for the sake of the others.
func (fs *flights) start(ctx context.Context, f *flight, work func(context.Context, *flight) error) {
	deadline := deadlineOf(ctx)
	h := step.From(ctx)
	h.By = moment.Earliest(h.By, deadline)
	h.Owner = f.owner

	ctx = context.WithValue(context.WithoutCancel(ctx), plannedKey{}, deadline)
	ctx = step.OnCommit(step.With(ctx, h), func() bool { return fs.commit(f) })
	ctx, f.cancel = context.WithCancelCause(ctx)
	go fs.fly(f, func() error { return explain(ctx, work(ctx, f)) })
}

// commit passes a [step.Commit] on to every caller of f, and reports whether any of
// them still wants the side effect.
func (fs *flights) commit(f *flight) bool {
	fs.mu.Lock()
	f.committed = true
	callers := slices.Collect(maps.Values(f.callers))
	fs.mu.Unlock()

	wanted := false
	for _, ctx := range callers {
		if step.Commit(ctx) {
			wanted = true
		}
	}
	return wanted
}

func (fs *flights) isCommitted(f *flight) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return f.committed
}

// overdue reports whether f has been silent past its time. Newcomers would keep a
// hung request alive after the provider has healed.
func (f *flight) overdue() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return until(f.due) < 0 && len(f.chunks) == 0
}

// tooSlowFor reports whether a chain that runs to f's plan would reach its last
// step too late for a caller whose answer is due then.
func (f *flight) tooSlowFor(due time.Time) bool {
	return !due.IsZero() && (f.due.IsZero() || f.due.Sub(due) > reserve(f.due.Sub(f.began))/2)
}

func (fs *flights) fly(f *flight, work func() error) {
	defer func() {
		if v := recover(); v != nil {
			f.panicked = withStack(v)
		}
		fs.mu.Lock()
		fs.forget(f)
		fs.mu.Unlock()
		close(f.done)
	}()
	f.err = errExited
	f.err = work()
}

// forget lets nobody else join f. The caller holds fs.mu.
func (fs *flights) forget(f *flight) {
	if fs.byKey[f.key] == f {
		delete(fs.byKey, f.key)
	}
}

// leave takes c, whose context is ctx, off f. The last one ends it, with the cause
// that ended ctx, and waits for it.
func (fs *flights) leave(ctx context.Context, c *caller, f *flight) (last bool) {
	fs.mu.Lock()
	delete(f.callers, c)
	last = len(f.callers) == 0
	if last {
		fs.forget(f)
	}
	fs.mu.Unlock()
	if last {
		f.cancel(causeOf(ctx))
		<-f.done
	}
	return last
}

// outcome returns the error of a flight that is done. A panic passes to every
// caller, whose server can recover from it as it could without the cache.
func (f *flight) outcome() error {
	if f.panicked != nil {
		panic(f.panicked)
	}
	if f.err != nil {
		return chatter.Typed(f.err)
	}
	return nil
}

// record keeps the chunks of a stream for the callers, and returns the whole answer.
func (f *flight) record(ctx context.Context, c seawall.Chatter, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	var whole seawall.Accumulator
	var size streamSize
	for chunk, err := range c.ChatStream(ctx, req) {
		if err != nil {
			return nil, err
		}
		kept, err := size.add(chunk)
		if err != nil {
			return nil, err
		}
		whole.Add(kept)
		f.add(copyChunk(kept))
	}
	if err := size.end(ctx); err != nil {
		return nil, err
	}
	return whole.Response(), nil
}

func (f *flight) add(c seawall.Chunk) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.chunks = append(f.chunks, c)
	if f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
}

// chunk waits for chunk i. It reports false if the flight ends first, or ctx does.
func (f *flight) chunk(ctx context.Context, i int) (seawall.Chunk, bool) {
	for done := false; ctx.Err() == nil; {
		c, grown := f.peek(i)
		if grown == nil || done {
			return copyChunk(c), grown == nil
		}
		select {
		case <-grown:
		case <-f.done:
			done = true
		case <-ctx.Done():
		}
	}
	return seawall.Chunk{}, false
}

// peek returns chunk i, or else a channel that is closed when there is another.
func (f *flight) peek(i int) (seawall.Chunk, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i < len(f.chunks) {
		return f.chunks[i], nil
	}
	if f.grown == nil {
		f.grown = make(chan struct{})
	}
	return seawall.Chunk{}, f.grown
}
