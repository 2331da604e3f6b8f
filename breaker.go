package seawall

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// Breaker says when a model is failing, so that its calls fail at once with
// [ErrCircuitOpen]. After OpenFor one request probes it, and closes the breaker
// or opens it again.
//
// It counts what the provider did: server errors, broken connections and
// streams, timeouts, and a deadline that passed on a request that had had fair
// time. It ignores cancellation, 4xx replies, throttling and local refusals.
type Breaker struct {
	// ErrorRate is the share of failures in Window that opens it. The default is
	// 0.3. [Off] disables the breaker, unless ConsecutiveFailures is set.
	ErrorRate float64
	// Window is rolling. The defaults are 10s and 30s.
	Window, OpenFor time.Duration
	// MinRequests is the fewest outcomes in Window on which ErrorRate is judged.
	// The default is 20.
	MinRequests int
	// ConsecutiveFailures opens it whatever the rate, which covers light traffic
	// and sudden outages. The default is 10, and Off leaves only ErrorRate.
	ConsecutiveFailures int
}

func (b *Breaker) resolve() error {
	streak := 10
	if b.ErrorRate == Off {
		streak = Off
	}
	err := errors.Join(
		setting("Breaker.ErrorRate", &b.ErrorRate, 0.3),
		setting("Breaker.Window", &b.Window, 10*time.Second),
		setting("Breaker.OpenFor", &b.OpenFor, 30*time.Second),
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
	BreakerHalfOpen                     // one probe goes through
	BreakerOpen                         // none does
)

// String returns "closed", "half-open" or "open".
func (s BreakerState) String() string { return gobreaker.State(s).String() }

type outcome int

const (
	neutral outcome = iota
	succeeded
	failed
	timedOut
)

// outcome says what a finished attempt shows about the provider.
func (a *attempt) outcome(took time.Duration) outcome {
	switch f := a.failed; {
	case f == nil, f == errFinished && a.answered: // many leave a stream at its finish reason
		return succeeded
	case errors.Is(f, ErrTimeout) && (f.broken || a.hadFairTime(took)):
		return timedOut
	case f.broken:
		return failed
	}
	return neutral
}

// hadFairTime reports whether a deadline that passed on a is the provider's fault,
// and not that of an impatient caller.
func (a *attempt) hadFairTime(took time.Duration) bool {
	k := a.call
	fair := 2 * k.model.answerTimes(k.info.Stream).Quantile(0.95, 1)
	if fair == 0 {
		fair = 400 * time.Millisecond
	}
	fair = max(fair, 100*time.Millisecond)
	for _, limit := range []time.Duration{k.options.Timeouts.answer(k.info.Stream), k.client.cfg.timeouts.Total} {
		if limit > 0 {
			fair = min(fair, limit/2)
		}
	}
	if a.answered {
		// A deadline cuts healthy streams too, but those were talking until it did.
		return a.watchdog.silence() >= max(fair, took/2)
	}
	return took >= fair
}

const breakerBuckets = 10

// breaker wraps gobreaker, which has the states and the rolling window. gobreaker
// books an outcome where its request started, and so loses any that is slower
// than the window. Here it is told of a request only when that ends, and
// admission is decided in front of it.
type breaker struct {
	cfg     Breaker
	key     modelKey
	tripped atomic.Bool // not closed
	news    atomic.Bool // changes is not empty

	mu      sync.Mutex
	machine *gobreaker.CircuitBreaker[struct{}]
	state   BreakerState
	epoch   int       // counts changes of state
	until   time.Time // when it may next admit a probe
	changes []BreakerEvent

	sent    int
	pending int // without an outcome
	flowing int // those of them that are streams with output
	starts  startCounter
	total   tally
	judged  ticket // the failure that is being booked

	// The streak is in order of sending: failures come back faster than successes.
	streak, streakFrom      int
	latestGood, latestBegun int
	timingOut               bool
}

type tally struct{ successes, failures int }

// ticket is an attempt's admission.
type ticket struct {
	epoch, number int
	before        tally
	probe         bool
	flowing       bool
}

func newBreaker(cfg Breaker, key modelKey) *breaker {
	b := &breaker{cfg: cfg, key: key}
	b.starts = startCounter{origin: time.Now(), width: max(cfg.Window/breakerBuckets, 1)}
	b.machine = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Interval:      b.starts.width * breakerBuckets,
		BucketPeriod:  b.starts.width,
		Timeout:       max(cfg.OpenFor-1, 1), // it leaves only after, not at, the timeout
		ReadyToTrip:   b.shouldTrip,
		OnStateChange: func(_ string, _, to gobreaker.State) { b.moved(BreakerState(to)) },
	})
	return b
}

// moved is called by gobreaker, under both locks.
func (b *breaker) moved(to BreakerState) {
	b.changes = append(b.changes, BreakerEvent{b.key.host, b.key.name, b.state, to})
	b.state, b.until = to, time.Time{}
	b.epoch++
	b.pending, b.flowing, b.streak, b.starts.counts = 0, 0, 0, [breakerBuckets]int{}
	if to == BreakerOpen {
		b.until = time.Now().Add(b.cfg.OpenFor)
	}
	b.tripped.Store(to != BreakerClosed)
	b.news.Store(true)
}

func (b *breaker) shouldTrip(c gobreaker.Counts) bool {
	// While more are in flight than have failed, a streak of quick failures may be
	// no more than the first outcomes of a burst.
	undecided := b.pending
	if !b.judged.flowing {
		undecided -= b.flowing
	}
	if b.streak >= unlimited(b.cfg.ConsecutiveFailures) && (b.timingOut || b.streak >= undecided) {
		return true
	}
	ended := int(c.TotalSuccesses + c.TotalFailures)
	if b.cfg.ErrorRate == Off || ended < b.cfg.MinRequests {
		return false
	}
	// A slow failure may outlast, in the window, the successes that it was sent with.
	failures := b.total.failures - b.judged.before.failures
	peers := failures + b.total.successes - b.judged.before.successes
	return b.over(int(c.TotalFailures), max(ended, b.starts.add(0))) && b.over(failures, peers)
}

func (b *breaker) over(failures, all int) bool {
	return float64(failures)/float64(all) >= b.cfg.ErrorRate
}

// status returns the state, and for an open breaker the time until it probes.
func (b *breaker) status() (BreakerState, time.Duration) {
	if !b.tripped.Load() {
		return BreakerClosed, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.machine.State() == gobreaker.StateOpen {
		return BreakerOpen, max(time.Until(b.until), 0)
	}
	return b.state, 0
}

// refusal returns the error that admit would, and admits nothing.
func (b *breaker) refusal() error {
	if !b.tripped.Load() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusalLocked()
}

func (b *breaker) refusalLocked() error {
	if b.state == BreakerClosed {
		return nil
	}
	if b.machine.State() == gobreaker.StateOpen {
		return circuitOpen(max(time.Until(b.until), 1))
	}
	if time.Now().Before(b.until) {
		return circuitOpen(min(b.cfg.OpenFor, time.Second)) // a probe is out
	}
	return nil
}

func circuitOpen(wait time.Duration) *failure {
	return &failure{
		kind: ErrCircuitOpen, retry: true, wait: wait,
		advice: fmt.Sprintf("the model has been failing; try again in %v, or add a fallback", wait.Round(time.Millisecond)),
	}
}

// admit returns a ticket, which must be reported.
func (b *breaker) admit() (ticket, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refusalLocked(); err != nil {
		return ticket{}, err
	}
	if b.state == BreakerHalfOpen {
		b.until = time.Now().Add(b.cfg.OpenFor) // a probe that hangs is replaced
	}
	b.sent++
	b.pending++
	b.starts.add(1)
	return ticket{epoch: b.epoch, number: b.sent, before: b.total, probe: b.state == BreakerHalfOpen}, nil
}

// began notes a stream's first output. That ends a streak of failures to begin, but
// not one of streams that broke later.
func (b *breaker) began(t *ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.number == 0 || t.epoch != b.epoch {
		return
	}
	t.flowing, b.latestBegun = true, max(b.latestBegun, t.number)
	if b.flowing++; !b.judged.flowing && t.number > b.streakFrom {
		b.streak = 0
	}
}

var errBooked = errors.New("failure")

// report books the outcome of a ticket, and uses it up.
func (b *breaker) report(held *ticket, o outcome) {
	t := *held
	if *held = (ticket{}); t.number == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.epoch != b.epoch {
		return // a straggler says nothing of the present state
	}
	if b.pending--; t.flowing {
		b.flowing--
	}
	var result error
	switch o {
	case neutral:
		b.starts.add(-1)
		b.until = time.Time{}
		return
	case succeeded:
		b.total.successes++
		b.latestGood = max(b.latestGood, t.number)
		if t.number > b.streakFrom {
			b.streak = 0
		}
	default:
		b.total.failures++
		b.judged, b.timingOut, result = t, o == timedOut, errBooked
		if t.number > b.latestGood && (t.flowing || t.number > b.latestBegun) {
			if b.streak++; b.streak == 1 || t.number < b.streakFrom {
				b.streakFrom = t.number
			}
		}
	}
	_, _ = b.machine.Execute(func() (struct{}, error) { return struct{}{}, result }) // only to book it
}

// silent reports whether a request has timed out with no later one answered.
func (b *breaker) silent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streak > 0 && b.timingOut
}

// reportBreaker tells the observers, and the calls at the gate, of any change.
func (k *call) reportBreaker() {
	b := k.model.breaker
	if !b.news.Load() {
		return
	}
	b.mu.Lock()
	changes := b.changes
	b.changes = nil
	b.news.Store(false)
	b.mu.Unlock()
	k.model.gate.Wake()
	k.client.slots.queue.Wake()
	for _, e := range changes {
		notify(k.ctx, k.client.cfg.observers, onBreaker, e)
	}
}

// startCounter counts the requests sent within the rolling window, so that the
// quick failures of a burst are weighed against all of it.
type startCounter struct {
	origin time.Time
	width  time.Duration
	bucket int64
	counts [breakerBuckets]int
}

// add counts n more and returns the sum.
func (s *startCounter) add(n int) (sum int) {
	now := int64(time.Since(s.origin) / s.width)
	for i := max(s.bucket, now-breakerBuckets) + 1; i <= now; i++ {
		s.counts[i%breakerBuckets] = 0
	}
	s.bucket = now
	s.counts[now%breakerBuckets] += n
	for _, c := range s.counts {
		sum += c
	}
	return sum
}
