package seawall

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// Breaker says when a model is failing, so that its calls can go elsewhere, or fail
// at once with [ErrCircuitOpen]. While it is open, single requests probe the model,
// and the first answer closes it.
//
// It counts what the provider did: server errors, broken connections and
// streams, timeouts, and a deadline that passed on a request that had had fair
// time. It ignores cancellation, 4xx replies, throttling and local refusals.
type Breaker struct {
	// ErrorRate is the share of failures in Window that opens it. The default is
	// 0.3. [Off] disables the breaker, unless ConsecutiveFailures is set.
	ErrorRate float64
	// Window is rolling. The default is 10s.
	Window time.Duration
	// OpenFor, if set, is how long an open breaker refuses every call before it probes.
	//
	// By default it probes after 1s, and less often as the trouble lasts, up to every
	// 30s. It refuses a call that has a fallback or another endpoint. It refuses other
	// calls only while nearly every request fails, and in the first 8s of that they wait
	// for the probes instead. The failures of one repeated request, or of one tenant,
	// refuse nobody else.
	OpenFor time.Duration
	// MinRequests is the fewest outcomes in Window on which ErrorRate is judged.
	// The default is 20.
	MinRequests int
	// ConsecutiveFailures opens it whatever the rate, which covers light traffic
	// and sudden outages. The default is 10, and Off leaves only ErrorRate. If it is
	// set, so many failures in a row are an outage, in which calls do not wait.
	ConsecutiveFailures int
}

func (b *Breaker) resolve() error {
	streak := outageStreak
	if b.ErrorRate == Off {
		streak = Off
	}
	err := errors.Join(
		setting("Breaker.ErrorRate", &b.ErrorRate, 0.3),
		setting("Breaker.Window", &b.Window, 10*time.Second),
		setting("Breaker.OpenFor", &b.OpenFor, longestProbeInterval),
		setting("Breaker.MinRequests", &b.MinRequests, 20),
		setting("Breaker.ConsecutiveFailures", &b.ConsecutiveFailures, streak),
	)
	if b.ErrorRate > 1 {
		return fmt.Errorf("Breaker.ErrorRate is %v; use a share of at most 1, such as 0.3 for 30%%", b.ErrorRate)
	}
	if b.Window == Off || b.OpenFor == Off {
		b.ErrorRate = Off
	}
	if b.OpenFor == Off {
		b.ConsecutiveFailures = Off
	}
	return err
}

// BreakerState is the state of one model's breaker.
type BreakerState int

// The states of a breaker.
const (
	BreakerClosed   BreakerState = iota // calls go through
	BreakerHalfOpen                     // a probe goes through
	BreakerOpen                         // calls are refused, as Breaker.OpenFor says
)

// String returns "closed", "half-open" or "open".
func (s BreakerState) String() string { return gobreaker.State(s).String() }

// holdFor is how long into an outage a call waits for it to end.
const holdFor = 8 * time.Second

// breaker guards one target. Its errorRate and its streak say when it opens, and the
// streak also says whether an open breaker has met an outage or only many errors.
type breaker struct {
	cfg Breaker
	// flat says that OpenFor was set, and fixedStreak that ConsecutiveFailures was.
	flat, fixedStreak bool
	event             BreakerEvent // says whose breaker it is

	tripped atomic.Bool // not closed
	news    atomic.Bool // waiting calls should look again

	mu      sync.Mutex
	state   BreakerState
	changes []BreakerEvent
	rate    errorRate
	streak  streak
	blamed  suspects

	// Of the requests since it last closed, these have no outcome yet, and some of them
	// are streams with output.
	pending, flowing int

	closedAfter, openedAfter int // the number of the last request before each
	openedAt                 time.Time
	evidenceFrom             time.Time // no earlier failure helped to open it
	probe                    int       // the number of the latest, while it is in flight
	probedAt, nextProbe      time.Time
	refusals                 int // since probedAt
}

// ticket is an attempt's admission. The zero value is none.
type ticket struct {
	number  int
	sent    time.Time
	rated   rateTicket
	flowing bool
	// repeat says that the call has failed here before while later requests were answered.
	repeat bool
}

func newBreaker(cfg *config, event BreakerEvent) *breaker {
	b := &breaker{cfg: cfg.breaker, flat: cfg.explicit.openFor, fixedStreak: cfg.explicit.streak, event: event}
	b.rate.start(cfg.breaker)
	return b
}

// standing says whether the breaker lets k through, and admits nothing.
func (b *breaker) standing(k *call) (standing, *failure) {
	if !b.tripped.Load() {
		return sound, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.standingLocked(k, time.Now())
}

func (b *breaker) standingLocked(k *call, now time.Time) (standing, *failure) {
	b.advance(now)
	switch {
	case b.state == BreakerClosed:
		return sound, nil
	case !now.Before(b.nextProbe):
		return probeDue, nil
	case b.flat:
		return refused, b.refusal(now)
	case !b.blamed.include(k, b.evidenceFrom):
		return sound, nil
	case k.hint.Alternative:
		return refused, b.refusal(now)
	case !b.down(now), k.mayOnlyBeSlow(b.streak.failTime):
		return degraded, nil
	}

	refusal := b.refusal(now)
	if !b.fixedStreak {
		refusal.holdUntil = b.streak.downSince.Add(holdFor)
	}
	return refused, refusal
}

// down reports whether nearly every request is failing.
func (b *breaker) down(now time.Time) bool {
	if b.streak.downSince.IsZero() {
		return false
	}
	if b.streak.recovering(now) {
		b.streak.downSince = now // if that was wrong, calls wait out the doubt
		return false
	}
	return true
}

func (b *breaker) refusal(now time.Time) *failure {
	wait := max(b.nextProbe.Sub(now), 1)
	if b.state == BreakerHalfOpen {
		wait = min(wait, time.Second) // the probe may answer at any time
	}
	return &failure{
		kind: ErrCircuitOpen, retry: true, wait: wait,
		advice: fmt.Sprintf("the model has been failing; try again in %v, or add a fallback", wait.Round(time.Millisecond)),
	}
}

// admit fills in a ticket, which must be reported, unless the breaker refuses k.
func (b *breaker) admit(k *call, into *ticket) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	s, refusal := b.standingLocked(k, now)
	if refusal != nil {
		return refusal
	}
	*into = ticket{number: b.streak.send(now), sent: now}
	if last := k.last; last != nil && last.target != nil && last.target.breaker == b {
		into.repeat = b.streak.overtook(last.watchdog.number)
	}
	b.pending++
	// A request that always fails would count three times, so by default retries do not.
	if b.state == BreakerClosed && (b.flat || len(k.failedAt) == 0) {
		into.rated = b.rate.send(now)
	}
	if s == probeDue {
		b.sendProbe(into.number, now)
	}
	return nil
}

// began notes a stream's first output. As a probe, the stream has passed: the others
// must not be refused for as long as it runs.
func (b *breaker) began(t *ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.number == 0 {
		return
	}
	b.streak.begin(*t)
	if t.number > b.closedAfter {
		t.flowing = true
		b.flowing++
	}
	b.closeIfProbe(t.number)
}

// report books the outcome of a ticket, and uses it up.
func (b *breaker) report(k *call, held *ticket, o outcome) {
	if held.number == 0 {
		return
	}
	t := *held
	b.mu.Lock()
	defer b.mu.Unlock()
	*held = ticket{}
	if o == succeeded {
		b.streak.succeed(t)
	} else {
		b.streak.mark(t.number, requestSettled)
	}
	if t.number <= b.closedAfter {
		return // it is from before the last recovery, and says nothing of the present
	}
	b.pending--
	if t.flowing {
		b.flowing--
	}

	switch o {
	case succeeded:
		b.rate.succeed(t.rated)
		b.closeIfProbe(t.number)
	case failed, timedOut:
		b.fail(k, t, o == timedOut)
	default:
		b.forget(t, o)
	}
}

// forget drops a request that showed nothing of the provider.
func (b *breaker) forget(t ticket, o outcome) {
	b.rate.forget(t.rated)
	if o == impatient {
		b.streak.miss()
	}
	if t.number == b.probe {
		b.probe = 0
		b.nextProbe = time.Time{}
	}
	if b.pending == 0 && b.streak.length == 0 {
		b.streak.awaitingSince = time.Time{}
	}
}

func (b *breaker) fail(k *call, t ticket, timeout bool) {
	now := time.Now()
	b.streak.fail(t, timeout)
	b.blamed.add(k)

	switch {
	case b.state == BreakerClosed:
		tooMany := b.rate.fail(t.rated)
		if tooMany || b.streakReaches(unlimited(b.cfg.ConsecutiveFailures), t) {
			b.open(now)
		}
	case t.number == b.probe:
		b.probe = 0
		b.moveTo(BreakerOpen)
		b.nextProbe = b.probedAt.Add(b.interval(b.probedAt))
		if b.flat || !now.Before(b.nextProbe) {
			b.nextProbe = now.Add(b.interval(now))
		}
	}

	needed := b.streak.needed()
	if b.fixedStreak {
		needed = b.cfg.ConsecutiveFailures
	}
	if b.state != BreakerClosed && b.streak.downSince.IsZero() && b.streakReaches(needed, t) {
		b.streak.downSince = now
		b.news.Store(true)
	}
}

// streakReaches reports whether n requests in a row have failed, with latest as the last.
// While more are in flight than have failed, a run of quick failures may be no more than
// the first outcomes of a burst.
func (b *breaker) streakReaches(n int, latest ticket) bool {
	undecided := b.pending
	if !latest.flowing {
		undecided -= b.flowing
	}
	length := b.streak.length
	return length > 0 && length >= n && (b.streak.timingOut || length >= undecided)
}

func (b *breaker) open(now time.Time) {
	b.openedAfter = b.streak.sent
	b.openedAt = now
	b.probedAt = now
	b.refusals = 0
	b.nextProbe = now.Add(b.interval(now))
	b.evidenceFrom = now.Add(-max(b.cfg.Window, 0))
	if b.streak.length > 0 && b.streak.began.Before(b.evidenceFrom) {
		b.evidenceFrom = b.streak.began
	}
	b.moveTo(BreakerOpen)
}

// closeIfProbe closes the breaker for an answer to a request sent since it opened.
func (b *breaker) closeIfProbe(number int) {
	if b.state == BreakerClosed || number <= b.openedAfter {
		return
	}
	b.closedAfter = b.streak.sent
	b.pending = 0
	b.flowing = 0
	b.probe = 0
	b.blamed = suspects{}
	b.streak.reset()
	b.rate.start(b.cfg)
	b.moveTo(BreakerClosed)
}

// advance moves an open breaker on once it is time to probe.
func (b *breaker) advance(now time.Time) {
	if b.state == BreakerOpen && !now.Before(b.nextProbe) {
		b.moveTo(BreakerHalfOpen)
	}
}

func (b *breaker) moveTo(to BreakerState) {
	e := b.event
	e.From = b.state
	e.To = to
	b.changes = append(b.changes, e)
	b.state = to
	b.tripped.Store(to != BreakerClosed)
	b.news.Store(true)
}

// takeNews returns the changes of state that have not been reported yet, and whether
// anything has happened that waiting calls should know.
func (b *breaker) takeNews() ([]BreakerEvent, bool) {
	if !b.news.Load() {
		return nil, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	changes := b.changes
	b.changes = nil
	b.news.Store(false)
	return changes, true
}

// status returns the state, and for an open breaker the time until it probes.
func (b *breaker) status() (BreakerState, time.Duration) {
	if !b.tripped.Load() {
		return BreakerClosed, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.advance(now)
	if b.state == BreakerOpen {
		return BreakerOpen, b.nextProbe.Sub(now)
	}
	return b.state, 0
}

// timingOut reports whether a request has timed out with no later one answered.
func (b *breaker) timingOut() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streak.timingOut
}

// timingOut reports whether that is so at every one of r's targets.
func (r *route) timingOut() bool {
	for _, t := range r.targets {
		if !t.breaker.timingOut() {
			return false
		}
	}
	return true
}

// longestFailure returns the longest that a request has taken to fail since the last answer.
func (b *breaker) longestFailure() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streak.failTime
}

// answeredAfter reports whether a request sent after the one with that number has been
// answered, and when the latest answer came.
func (b *breaker) answeredAfter(number int) (time.Time, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streak.answeredAt, b.streak.overtook(number)
}

// silence returns how long the target has had requests without answering any, or has
// kept one waiting without answering a later one.
func (b *breaker) silence() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending == b.flowing {
		return 0
	}
	silence := b.streak.longestWait()
	if since := b.streak.awaitingSince; !since.IsZero() {
		silence = max(silence, time.Since(since))
	}
	return silence
}
