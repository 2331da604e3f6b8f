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
	// that the caller spends on a chunk does not count.
	//
	// The default is 30s for a provider that is silent. A plain request gets longer,
	// up to 10 minutes, if the model's answers usually take longer or while requests
	// sent after it are being answered, and its first retry gets 90s. When calls are
	// waiting for slots, those far slower than any answer so far are cut, and so are
	// streams that only drip. A stream whose model has said that it is reasoning has
	// 5 minutes for its next output. A Read that is set is exact.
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
	number  int // the attempt's, at its breaker
	trace   httptrace.ClientTrace

	answerLimit time.Duration // for the reply, or its first output

	// Only the reader's goroutine uses these.
	paused  bool
	resumed time.Time
	waited  time.Duration // for a stream's outputs after the first

	mu      sync.Mutex // the transport reports from its own goroutines
	timer   *time.Timer
	phase   phase
	entered time.Time
	due     time.Time // zero while the timer is stopped
	reused  bool      // the connection had carried an earlier request
	allowed bool      // the provider has given a reason for its silence
}

// start begins the wait for a's reply, and returns the context for its request.
// A transport that reports no connections has only that one phase.
func (w *watchdog) start(a *attempt) context.Context {
	w.attempt = a
	w.number = a.ticket.number
	connect := a.call.options.Timeouts.Connect
	w.answerLimit = a.answerLimit()
	w.enter(awaitingReply, w.answerLimit)
	if connect != Off {
		w.trace.GetConn = func(string) { w.enter(connecting, connect) }
	}
	w.trace.GotConn = func(info httptrace.GotConnInfo) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reused = info.Reused
		if connect != Off {
			w.enterLocked(awaitingReply, w.answerLimit)
		}
	}
	return httptrace.WithClientTrace(a.ctx, &w.trace)
}

// awaitReplyFor starts the wait for the reply again, unless it is over.
func (w *watchdog) awaitReplyFor(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.phase == awaitingReply {
		w.enterLocked(awaitingReply, limit)
	}
}

// allow gives the present wait for output a new limit, counted from now.
func (w *watchdog) allow(limit time.Duration) {
	w.resume()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowed = true
	w.enterLocked(w.phase, limit)
}

// pause stops the clock: the provider has made progress, and the reader's time is
// its own. It returns how long the reader had waited.
func (w *watchdog) pause() time.Duration {
	if w.paused {
		return 0
	}
	gap := w.silence()
	w.waited += gap
	w.paused = true
	w.enter(midStream, Off)
	return gap
}

// resume starts the clock again, unless it is running, before the reader blocks.
func (w *watchdog) resume() { w.resumeFor(w.attempt.call.options.Timeouts.Read) }

func (w *watchdog) resumeFor(limit time.Duration) {
	if w.paused {
		w.paused = false
		w.resumed = time.Now()
		w.enter(midStream, limit)
	}
}

// silence returns how long the reader of a stream has waited for more output.
func (w *watchdog) silence() time.Duration {
	if w.paused || w.resumed.IsZero() {
		return 0
	}
	return time.Since(w.resumed)
}

// meanGap returns the mean wait between a stream's outputs. It is never zero, which
// stands for unknown.
func (w *watchdog) meanGap() time.Duration {
	return max(w.waited/time.Duration(max(w.attempt.outputs, 1)), 1)
}

func (w *watchdog) stop() { w.enter(stopped, Off) }

func (w *watchdog) connecting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.phase == connecting
}

// reusedInVain reports whether a request that has just failed went out on a reused
// connection. It forgets that connection.
func (w *watchdog) reusedInVain() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	reused := w.reused && w.phase != connecting
	w.reused = false
	return reused
}

func (w *watchdog) enter(p phase, limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.enterLocked(p, limit)
}

func (w *watchdog) enterLocked(p phase, limit time.Duration) {
	if w.phase == stopped {
		return
	}
	w.phase = p
	if limit == Off {
		w.due = time.Time{}
		if w.timer != nil {
			w.timer.Stop()
		}
		return
	}
	w.entered = time.Now()
	w.due = w.entered.Add(limit)
	if w.timer == nil {
		w.timer = time.AfterFunc(limit, w.expire)
	} else {
		w.timer.Reset(limit)
	}
}

func (w *watchdog) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if w.due.IsZero() || now.Before(w.due) {
		return // the phase ended as the timer fired
	}
	if w.phase == awaitingReply {
		if more := w.attempt.extension(w.number, now.Sub(w.entered)); more > 0 {
			w.due = now.Add(more)
			w.timer.Reset(more)
			return
		}
	}
	w.attempt.cancel(w.timeout())
}

// cutIfHung ends the attempt, for the sake of its slot, if it seems to hang.
func (w *watchdog) cutIfHung(hurry bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.phase != awaitingReply || w.due.IsZero() || w.allowed {
		return false
	}
	age := time.Since(w.entered)
	if !w.attempt.seemsHung(w.number, age, hurry) {
		return false
	}
	// A cut that is only a guess must not open the breaker of a model whose answers are long.
	guess := !w.attempt.seemsHung(w.number, age, false)
	w.attempt.cancel(&failure{
		kind: ErrReadTimeout, retry: true, broken: !guess,
		advice: fmt.Sprintf("no answer within %v, and another model needed the slot; raise Concurrency.Limit, or set Timeouts.Read", age.Round(time.Millisecond)),
	})
	return true
}

// timeout describes the phase that has run out. The caller holds w.mu.
func (w *watchdog) timeout() *failure {
	f := &failure{kind: ErrReadTimeout, retry: true, broken: true}
	var what, name string
	switch {
	case w.phase == connecting:
		f.kind = ErrConnectTimeout
		what = "no connection"
		name = "Connect"
	case w.phase == midStream:
		what = "the stream had no more output"
		name = "Read"
	case w.attempt.call.info.Stream:
		what = "no first token"
		name = "FirstToken"
	default:
		what = "no whole reply"
		name = "Read"
	}
	allowed := w.due.Sub(w.entered).Round(time.Microsecond)
	f.advice = fmt.Sprintf("%s within %v; raise Timeouts.%s to allow longer", what, allowed, name)
	return f
}
