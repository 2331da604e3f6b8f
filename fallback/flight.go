package fallback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/limiter"
)

// maxStreamBytes bounds the chunks that a flight keeps for its readers.
const maxStreamBytes = 64 << 20

var (
	errStreamTooLarge = fmt.Errorf("%w: the stream is over the %d MiB that fallback.Cache holds; set MaxTokens", seawall.ErrProtocol, maxStreamBytes>>20)
	errExited         = errors.New("the goroutine of the call exited")
)

// flightKey is all that calls must have in common to share a request.
type flightKey struct {
	request            digest
	stream, restart    bool
	timeouts           seawall.Timeouts
	maxAttempts        int
	priority           limiter.Priority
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
	key     flightKey
	began   time.Time
	due     time.Time // for the caller who began it, or zero
	owner   *step.Owner
	cancel  context.CancelCauseFunc
	callers int // guarded by flights.mu

	mu     sync.Mutex
	chunks []seawall.Chunk
	grown  chan struct{} // closed when chunks next grows; nil if nobody waits

	done     chan struct{} // closed once the rest is set
	resp     *seawall.ChatResponse
	err      error
	panicked error
}

// join adds a caller, who must leave, to the flight for key. If none will do, it
// starts one that does work.
func (fs *flights) join(ctx context.Context, key flightKey, work func(context.Context, *flight) error) *flight {
	due := dueOf(ctx)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byKey[key]
	if f == nil || f.overdue() || fs.chained && f.tooSlowFor(due) {
		h := step.From(ctx)
		h.Owner = cmp.Or(h.Owner, new(step.Owner))
		f = &flight{key: key, began: time.Now(), due: due, owner: h.Owner, done: make(chan struct{})}
		fs.byKey[key] = f

		// The call plans its waits and its steps for this caller's deadline, but a
		// request on the wire may pass it for the sake of the others.
		h.By = due
		ctx = step.With(context.WithValue(context.WithoutCancel(ctx), plannedKey{}, deadlineOf(ctx)), h)
		ctx, f.cancel = context.WithCancelCause(ctx)
		go fs.fly(f, func() error { return explain(ctx, work(ctx, f)) })
	}
	f.callers++
	return f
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
			f.panicked = fmt.Errorf("%v\n\n%s", v, debug.Stack())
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

// leave takes the caller with ctx off f. The last one ends it, with the cause that
// ended ctx, and waits for it.
func (fs *flights) leave(ctx context.Context, f *flight) (last bool) {
	// This caller's headers went where the flight's did, and may go there again.
	if owner := step.From(ctx).Owner; owner != nil {
		owner.Follow(f.owner)
	}
	fs.mu.Lock()
	if f.callers--; f.callers == 0 {
		last = true
		fs.forget(f)
	}
	fs.mu.Unlock()
	if last {
		var cause error
		if ctx.Err() != nil {
			cause = ended(ctx)
		}
		f.cancel(cause)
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
		return typed(f.err)
	}
	return nil
}

// record keeps the chunks of a stream for the callers, and returns the whole answer.
func (f *flight) record(ctx context.Context, c seawall.Chatter, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	var whole seawall.Accumulator
	bytes := 0
	for chunk, err := range c.ChatStream(ctx, req) {
		if err != nil {
			return nil, err
		}
		// What every chunk repeats is held once.
		own := chunk
		own.ID, own.Model = "", ""
		if bytes += footprint(reflect.ValueOf(&own)); bytes > maxStreamBytes {
			return nil, errStreamTooLarge
		}
		whole.Add(chunk)
		f.add(copyChunk(chunk))
	}
	switch {
	case ctx.Err() != nil: // a stream that is not a client's may end quietly
		return nil, ctx.Err()
	case bytes == 0:
		return nil, errNoAnswer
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
