package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync"
	"time"
)

// Timeouts bound each phase of a call apart, so that a dead host is noticed in
// seconds while a long answer is left to run. Each may be [Off].
type Timeouts struct {
	// Connect covers DNS, TCP and TLS. The default is 3s.
	Connect time.Duration
	// Read covers a whole reply, from when the connection is ready. On a stream it
	// covers each gap between outputs: keep-alives do not restart it, and the time
	// that the caller spends on a chunk does not count. The default is 30s.
	Read time.Duration
	// FirstToken replaces Read until a stream's first output. The default is Read.
	FirstToken time.Duration
	// Total covers the whole call: waits, retries and all of a stream. By default
	// only the context limits that.
	Total time.Duration
}

var defaultTimeouts = Timeouts{Connect: 3 * time.Second, Read: 30 * time.Second}

func (t Timeouts) over(base Timeouts) Timeouts {
	return Timeouts{
		Connect: cmp.Or(t.Connect, base.Connect), Read: cmp.Or(t.Read, base.Read),
		FirstToken: cmp.Or(t.FirstToken, base.FirstToken), Total: cmp.Or(t.Total, base.Total),
	}
}

// inherit checks t and fills it in from base. FirstToken may stay zero, so that
// it follows a Read that a call sets.
func (t *Timeouts) inherit(base Timeouts) error {
	return errors.Join(
		setting("Timeouts.Connect", &t.Connect, base.Connect),
		setting("Timeouts.Read", &t.Read, base.Read),
		setting("Timeouts.FirstToken", &t.FirstToken, base.FirstToken),
		setting("Timeouts.Total", &t.Total, base.Total),
	)
}

// answer returns the time allowed until a whole reply or a first output.
func (t Timeouts) answer(stream bool) time.Duration {
	if stream {
		return cmp.Or(t.FirstToken, t.Read)
	}
	return t.Read
}

func withTotal(ctx context.Context, total time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, total, &failure{
		kind: ErrTimeout, also: context.DeadlineExceeded, retry: true,
		advice: "the call took more than " + total.String() + "; raise Timeouts.Total to allow longer",
	})
}

type phase int

const (
	awaitingReply phase = iota
	connecting
	midStream
	stopped
)

// A watchdog cancels an attempt that stays too long in one phase.
type watchdog struct {
	attempt *attempt
	trace   httptrace.ClientTrace

	// Only the reader's goroutine uses these.
	resting bool
	resumed time.Time
	waited  time.Duration // for a stream's outputs after the first

	mu    sync.Mutex // the transport reports from its own goroutines
	timer *time.Timer
	phase phase
	limit time.Duration
	due   time.Time // zero while the timer is stopped
}

// start begins the wait for a's reply, and returns the context for its request.
// A transport that reports no connections has only that one phase.
func (w *watchdog) start(a *attempt) context.Context {
	w.attempt = a
	t := a.call.options.Timeouts
	answer := t.answer(a.call.info.Stream)
	w.enter(awaitingReply, answer)
	if t.Connect == Off {
		return a.ctx
	}
	w.trace.GetConn = func(string) { w.enter(connecting, t.Connect) }
	w.trace.GotConn = func(httptrace.GotConnInfo) { w.enter(awaitingReply, answer) }
	return httptrace.WithClientTrace(a.ctx, &w.trace)
}

// rest stops the clock: the provider has made progress, and the reader's time is
// its own.
func (w *watchdog) rest() {
	if !w.resting {
		w.waited += w.silence()
		w.resting = true
		w.enter(midStream, Off)
	}
}

// watch starts the clock again, unless it is running, before the reader blocks.
func (w *watchdog) watch() { w.watchFor(w.attempt.call.options.Timeouts.Read) }

func (w *watchdog) watchFor(limit time.Duration) {
	if w.resting {
		w.resting, w.resumed = false, time.Now()
		w.enter(midStream, limit)
	}
}

// silence returns how long the reader of a stream has waited for more output.
func (w *watchdog) silence() time.Duration {
	if w.resting || w.resumed.IsZero() {
		return 0
	}
	return time.Since(w.resumed)
}

func (w *watchdog) stop() { w.enter(stopped, Off) }

func (w *watchdog) connecting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.phase == connecting
}

func (w *watchdog) enter(p phase, limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.phase == stopped {
		return
	}
	w.phase, w.limit, w.due = p, limit, time.Time{}
	switch {
	case limit == Off && w.timer != nil:
		w.timer.Stop()
	case limit == Off:
	case w.timer == nil:
		w.due, w.timer = time.Now().Add(limit), time.AfterFunc(limit, w.bite)
	default:
		w.due = time.Now().Add(limit)
		w.timer.Reset(limit)
	}
}

func (w *watchdog) bite() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.due.IsZero() || time.Now().Before(w.due) {
		return // the phase ended as the timer fired
	}
	kind, what, name := ErrReadTimeout, "no whole reply", "Read"
	switch {
	case w.phase == connecting:
		kind, what, name = ErrConnectTimeout, "no connection", "Connect"
	case w.phase == midStream:
		what = "the stream had no more output"
	case w.attempt.call.info.Stream:
		what, name = "no first token", "FirstToken"
	}
	w.attempt.cancel(&failure{
		kind: kind, retry: true, broken: true,
		advice: fmt.Sprintf("%s within %v; raise Timeouts.%s to allow longer", what, w.limit, name),
	})
}
