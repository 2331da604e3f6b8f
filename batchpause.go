package seawall

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A request that breaks the provider and a provider that is broken give the same
// errors. This file tells them apart by witnesses: a failure is a strike against
// its row only if a call that began later was answered.

const (
	// pauseAfter is the run of failures, with no answer between, that starts a pause.
	pauseAfter = 5
	// outageProbes is how many failed probes show that a pause was no mere blip.
	outageProbes = 2
	// A row has minStrikes, and as many more for each that another row has survived:
	// the flakier the provider, the less a few failures prove.
	minStrikes, maxStrikes = 3, 20
	// fewRows may all be bad at once, even if no witness says so.
	fewRows = 5
)

// batchRecord is what a batch knows of one row's calls.
type batchRecord struct {
	call      int   // the number of the latest, among all of the batch's
	earlier   error // that of the one before
	failures  int   // of those that reached the provider
	unjudged  int   // the first failed call that awaits a witness, or zero
	strikes   int
	throttled time.Time // when it was first throttled while others were served
	due       time.Time
	last      bool // its next failure is final
}

// batchHealth is what a batch knows of its provider.
type batchHealth struct {
	started  int // calls
	witness  int // the latest of them to have been answered
	survived int // the most strikes that a row had before its answer
	streak   int
	hold     time.Time // the provider has asked for nothing before this
	pause    *batchPause

	rejections int // in a row, of a kind that may have nothing to do with the row
	rejection  error
}

type batchPause struct {
	cause       error // the latest from the provider
	since, next time.Time
	delays      *backoff.ExponentialBackOff
	probe       *batchRow // in flight
	after       int       // calls up to this one began before the pause
	failures    int       // of probes that reached the provider
}

// answered ends a pause, unless the provider has asked for more of it.
func (b *batch) answered() {
	if !time.Now().Before(b.hold) {
		b.resume()
	}
}

func (b *batch) succeeded(r *batchRow) {
	b.answered()
	b.witness, b.survived = max(b.witness, r.call), max(b.survived, r.strikes)
	b.rejections = 0
}

// rejected notes an error that no retry can mend.
func (b *batch) rejected(r *batchRow) {
	b.answered()
	// A 403 may be a firewall's opinion of one prompt, and a 404 one row's model.
	misaddressed := statusOf(r.Err) == http.StatusNotFound || errors.Is(r.Err, ErrConnection) || errors.Is(r.Err, ErrProtocol)
	if errors.Is(r.Err, ErrAuth) || misaddressed && b.witness == 0 {
		b.rejections, b.rejection = b.rejections+1, r.Err
	}
}

// misdirected reports that the key, the address or the model seems to be wrong.
// Errors outrun answers, so the calls in flight have the last word.
func (b *batch) misdirected() bool { return b.rejections >= pauseAfter }

// endsBatch reports whether err is one that every other request would meet too.
func endsBatch(err error) bool {
	switch ErrorKind(err) {
	case "auth":
		return statusOf(err) != http.StatusForbidden
	case "quota_exhausted", "closed":
		return true
	}
	return false
}

// postpone queues a row whose error may pass, unless that was its last chance.
func (b *batch) postpone(r *batchRow, now time.Time) bool {
	e := asError(r.Err)
	sent := !unsent(r.Err)
	if sent {
		// A bad row fails the same way each time. One that alternates must still end.
		if r.failures++; !alike(r.Err, r.earlier) && r.failures < maxStrikes {
			r.strikes, r.unjudged = 0, 0
		}
		r.unjudged = cmp.Or(r.unjudged, r.call)
	} else if r.failures > 0 {
		r.Err = r.earlier // the real cause
	}
	if r.last {
		return false
	}

	r.due = now.Add(max(min(e.RetryAfter, b.MaxPause), time.Duration(min(max(r.failures, 1), 10))*time.Second))
	i, _ := slices.BinarySearchFunc(b.waiting, r, func(w, r *batchRow) int {
		return cmp.Or(w.due.Compare(r.due), cmp.Compare(w.Index, r.Index))
	})
	b.waiting = slices.Insert(b.waiting, i, r)

	// A breaker speaks for one model, and the provider for all of them.
	asked := e.RetryAfter > 0 && !errors.Is(e, ErrCircuitOpen)
	if until := now.Add(e.RetryAfter); asked && until.After(b.hold) {
		b.hold = until
	}
	b.streak++
	alone := b.running == 0 && b.fresh == nil && (b.input == nil || b.full())
	if b.pause == nil && (asked || alone || b.streak >= pauseAfter) {
		delays := Retry{BaseDelay: time.Second, MaxDelay: 10 * time.Second}.schedule()
		b.pause = &batchPause{cause: r.Err, since: now, after: b.started, delays: delays}
		b.notify(r.Err)
	}
	if b.pause != nil {
		b.extendPause(r, sent, e.RetryAfter, now)
	}
	if asked && e.RetryAfter > b.MaxPause {
		b.giveUp()
	}
	return true
}

func (b *batch) extendPause(r *batchRow, sent bool, wait time.Duration, now time.Time) {
	p := b.pause
	probed := r.call > p.after
	if sent {
		if p.cause = r.Err; probed {
			p.failures++
		}
	}
	if probed || p.next.IsZero() {
		delay := p.delays.NextBackOff()
		if left := b.MaxPause - now.Sub(p.since); left > 0 {
			delay = min(delay, left)
		}
		p.next = now.Add(delay)
	}
	if until := now.Add(wait); until.After(p.next) {
		p.next = until
	}
}

func (b *batch) resume() {
	b.streak = 0
	if b.pause == nil {
		return
	}
	if b.pause.failures >= outageProbes {
		for _, r := range b.waiting {
			r.unjudged = 0 // it was the provider
		}
	}
	b.pause = nil
	b.notify(nil)
}

func (b *batch) notify(cause error) {
	if b.OnPause != nil {
		b.OnPause(cause)
	}
}

// probe is dispatch for a batch that is paused. It may end the pause, or the batch.
func (b *batch) probe(now time.Time) (wake time.Time) {
	p := b.pause
	if p.probe != nil || b.running >= b.Workers {
		return time.Time{}
	}
	end := p.since.Add(min(b.MaxPause, forever))
	if b.hold.After(p.next) {
		p.next = b.hold
	}
	due, over := !now.Before(p.next), !now.Before(end) || b.hold.After(end)
	switch {
	case (over || due && p.failures >= outageProbes) && b.rowsToBlame(now, over):
		for _, r := range b.waiting {
			r.last, r.due = true, now
		}
		b.resume()
	case due:
		if p.probe = b.likeliest(); p.probe != nil {
			b.start(p.probe)
		}
	case over:
		b.giveUp()
	case end.Before(p.next):
		return end
	default:
		return p.next
	}
	return time.Time{}
}

func (b *batch) giveUp() {
	e := *asError(b.pause.cause)
	e.Err = fmt.Errorf("the pause would outlast its limit (MaxPause) of %v: %w", b.MaxPause, e.Err)
	b.stop(&e)
}

// likeliest removes and returns the row with the best chance of an answer.
func (b *batch) likeliest() (best *batchRow) {
	if len(b.waiting) > 0 {
		best = slices.MinFunc(b.waiting, func(x, y *batchRow) int { return cmp.Compare(x.failures, y.failures) })
	}
	if b.fresh != nil && (best == nil || best.failures > 0) {
		best, b.fresh = b.fresh, nil
		return best
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(r *batchRow) bool { return r == best })
	return best
}

// hopeless weighs a row's failures before it is run again.
func (b *batch) hopeless(r *batchRow, now time.Time) bool {
	if !b.witnessed(r) {
		return false
	}
	r.unjudged = 0
	if errors.Is(r.Err, ErrRateLimited) {
		// Under a tight quota most calls fail while some succeed, so only time tells.
		r.throttled = cmp.Or(r.throttled, now)
		return now.Sub(r.throttled) > b.MaxPause
	}
	r.strikes++
	return r.strikes >= min(minStrikes*(1+b.survived), maxStrikes)
}

func (b *batch) witnessed(r *batchRow) bool { return r.unjudged != 0 && b.witness > r.unjudged }

// rowsToBlame decides when no row is left to be a witness. The more rows have
// failed with nothing against them, the likelier an outage: each doubles the wait.
func (b *batch) rowsToBlame(now time.Time, over bool) bool {
	if b.running > 0 || b.fresh != nil {
		return false
	}
	blameless := 0
	for _, r := range b.waiting {
		suspect := r.strikes > 0 || b.witnessed(r)
		if r.failures == 0 || unreachable(r.Err) || !suspect && unavailable(r.Err) {
			return false
		}
		if !suspect {
			blameless++
		}
	}
	doubt := 5*time.Second<<min(blameless, 20) + time.Duration(b.survived)*10*time.Second
	return now.Sub(b.pause.since) >= doubt || over && blameless <= fewRows
}

// unsent reports that the client refused the call, so that it shows nothing.
func unsent(err error) bool {
	return (errors.Is(err, ErrCircuitOpen) || errors.Is(err, ErrOverloaded)) && asError(err).Attempts == 0
}

// unreachable reports that the provider did not look at the request.
func unreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect") || errors.Is(err, ErrConnectTimeout) || errors.Is(err, ErrRateLimited)
}

// unavailable reports an error that is seldom the doing of a request.
func unavailable(err error) bool {
	const overloaded = 529 // Anthropic's
	status := statusOf(err)
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == overloaded ||
		ErrorKind(err) == "connection"
}

func alike(x, y error) bool {
	return unreachable(x) == unreachable(y) && unavailable(x) == unavailable(y)
}

func statusOf(err error) int {
	if api, ok := errors.AsType[*APIError](err); ok {
		return api.StatusCode
	}
	return 0
}
