package seawall

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Retry says how a call is tried again after a failure that may pass. A stream
// that has delivered output is not, unless CallOptions.Restart is set.
type Retry struct {
	// MaxAttempts bounds a call's requests, the first included, so 1 or [Off] means
	// no retries. By default a call ends after 3 failures, and a request that the
	// provider throttles costs it only time. After 20 of those it sends at most one
	// a second.
	MaxAttempts int
	// The delay starts at BaseDelay and doubles up to MaxDelay, and each wait is
	// drawn from its upper half. The defaults are 1s and 10s. A wait that the
	// provider asks for is never shortened.
	BaseDelay, MaxDelay time.Duration
	// Budget is the retries that each call to a model earns, so that an outage
	// cannot multiply the load. A quiet model also has ten retries that come back
	// at one a second. Retries that the provider invited with a wait are free. Off
	// means no limit.
	//
	// By default a call earns 0.1 and each answer earns one more, so that retries go
	// on while they work, and every throttled request is retried free.
	Budget float64
	// MaxWait is the longest wait that a provider may ask for. Past it the call
	// fails at once, with the wait in Error.RetryAfter, and the model's other
	// callers pause for no more than this. Unless MaxAttempts is set, it is also how
	// long a call goes on trying after it is first throttled, apart from the time taken
	// by requests that fail in other ways. The default is 2 minutes.
	MaxWait time.Duration
}

// A call that has been throttled more than quickThrottles times waits at least
// throttledInterval after each.
const (
	quickThrottles    = 20
	throttledInterval = time.Second
)

// forever stands for a duration that is Off, and is safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

func (r *Retry) resolve() error {
	base := time.Second
	if r.MaxDelay > 0 {
		base = min(base, r.MaxDelay)
	}
	most := max(10*time.Second, r.BaseDelay)
	err := errors.Join(
		setting("Retry.MaxAttempts", &r.MaxAttempts, 3),
		setting("Retry.BaseDelay", &r.BaseDelay, base),
		setting("Retry.MaxDelay", &r.MaxDelay, most),
		setting("Retry.Budget", &r.Budget, 0.1),
		setting("Retry.MaxWait", &r.MaxWait, 2*time.Minute),
	)
	for _, d := range []*time.Duration{&r.MaxDelay, &r.MaxWait} {
		if *d == Off || *d > forever {
			*d = forever
		}
	}
	r.BaseDelay = max(r.BaseDelay, 0)
	if err == nil && r.BaseDelay > r.MaxDelay {
		return fmt.Errorf("Retry.BaseDelay is %v, above Retry.MaxDelay of %v; lower it or raise the other", r.BaseDelay, r.MaxDelay)
	}
	return err
}

// schedule returns delays drawn from [d/2, d]. The library adds its jitter after
// the cap, so it is given the middle of that range.
func (r Retry) schedule() *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(r.BaseDelay/4*3),
		backoff.WithMaxInterval(r.MaxDelay/4*3),
		backoff.WithRandomizationFactor(1.0/3),
		backoff.WithMultiplier(2),
		backoff.WithMaxElapsedTime(0),
	)
}

// retryState is what a call remembers of its failed attempts.
type retryState struct {
	tries     int // the attempts that count against MaxAttempts
	throttles int // the throttled attempts that do not
	timeouts  int // those that hit the read timeout
	retrying  bool
	delays    *backoff.ExponentialBackOff

	firstThrottle time.Time
	notBefore     map[*account]time.Time
	rejections    []rejection

	resendTo *target   // where the next attempt should go, if that matters
	failedAt []*target // used again only if no other has room
	excluded []*target // not used again
}

// run is the retry loop. It returns what accept made of the first attempt to be
// accepted, and that attempt, which the caller must finish.
func run[T any](k *call, accept acceptor[T]) (T, *attempt, error) {
	var none T
	if err := k.checkRequest(); err != nil {
		return none, nil, err
	}
	for {
		a, err := k.admit()
		if err != nil {
			return none, nil, because(err, k.last)
		}
		request, err := k.requestFor(a.target)
		if err != nil {
			// Another endpoint's protocol may be able to express it.
			a.charges.refundFrom(k.ctx, 0)
			a.release()
			if k.exclude(a.target) {
				continue
			}
			return none, nil, because(err, k.last)
		}
		a.to = k.encoded.to
		a.rejected = k.takeRejected(a.target.endpoint)
		k.noteSending()

		earlier := k.last
		var result T
		result, k.last = try(a, request, accept)
		if k.last.failed == nil {
			return result, k.last, nil
		}
		if k.last.aborted {
			return none, nil, because(k.last.failed, earlier)
		}
		if err := k.retry(k.last); err != nil {
			return none, nil, err
		}
	}
}

// checkRequest refuses a request that cannot be encoded before it waits for
// anything, where it is known by then which target it is for.
func (k *call) checkRequest() error {
	if len(k.lane.targets) > 1 {
		return nil
	}
	_, err := k.requestFor(k.lane.targets[0])
	return err
}

func (k *call) noteSending() {
	k.tries++
	k.resendTo = nil
	if k.retrying {
		k.retrying = false
		k.client.counts.retries.Add(1)
	}
}

// retry waits until the call may be tried again after a, or returns the error to
// end it with. It is the one place that decides on a retry.
func (k *call) retry(a *attempt) error {
	f := a.failed
	if k.once {
		return f
	}
	if k.mended(a) {
		return nil
	}
	k.noteFailure(a)
	if !k.worthRetrying(a) {
		return f
	}
	if k.waits.Err() != nil {
		return because(ended(k.waits), a)
	}

	delay, ok := k.delayAfter(a)
	if !ok {
		return f
	}
	if _, refusal := k.bestStanding(); refusal != nil && k.refusalStands(refusal, delay) {
		return because(refusal, a)
	}
	if !k.payForRetry(a) {
		return fmt.Errorf("%w; not retried, since Retry.Budget is spent", f)
	}

	k.retrying = true
	notify(k.ctx, k.client.cfg.observers, onRetry, RetryEvent{a.info(), a.number, f, delay})
	if !sleep(k.waits, delay) {
		return because(ended(k.waits), a)
	}
	return nil
}

// mended reports whether a's request has been changed so that it may pass now, with
// new credentials or without an optional part. Sending that is not a retry.
func (k *call) mended(a *attempt) bool {
	if a.mayRefresh() {
		k.rejections = append(k.rejections, rejection{a.target.endpoint, a.credentials})
	} else if k.mend == nil || !k.mend(a) {
		return false
	}
	k.tries--
	k.resendTo = a.target
	return true
}

func (k *call) noteFailure(a *attempt) {
	if !slices.Contains(k.failedAt, a.target) {
		k.failedAt = append(k.failedAt, a.target)
	}
	if errors.Is(a.failed, ErrReadTimeout) {
		k.timeouts++
	}
	if a.throttled() && a.failed.wait > 0 && len(k.lane.targets) > 1 {
		k.noteAskedWait(a.target, a.failed.wait)
	}
	if a.throttled() && k.throttlesAreFree() {
		k.tries--
		k.throttles++
		if k.firstThrottle.IsZero() {
			k.firstThrottle = time.Now()
		}
	} else if !k.firstThrottle.IsZero() {
		k.firstThrottle = k.firstThrottle.Add(a.took) // that time was not lost to a throttle
	}
}

// throttlesAreFree reports whether a 429 costs k only time. A call with a fallback has a
// better use for its time, and a batch waits out throttles for all its rows at once.
func (k *call) throttlesAreFree() bool {
	return k.defaultAttempts && !k.once && !k.hint.Hurry && k.hint.Stop == nil
}

// noteAskedWait keeps k from t's account for as long as that asked, while k tries others.
func (k *call) noteAskedWait(t *target, wait time.Duration) {
	if k.notBefore == nil {
		k.notBefore = map[*account]time.Time{}
	}
	k.notBefore[t.endpoint.account] = time.Now().Add(min(wait, k.client.cfg.retry.MaxWait))
}

// worthRetrying reports whether another attempt is allowed, and could do better.
func (k *call) worthRetrying(a *attempt) bool {
	f := a.failed
	if !f.retry || f.wait > k.client.cfg.retry.MaxWait {
		// It is no use there. That says nothing of the others, unless the request is at fault.
		if !a.endpointAtFault() || !k.exclude(a.target) {
			return false
		}
		if k.defaultAttempts {
			k.tries-- // the number of endpoints bounds these
		}
	}
	return k.tries < k.options.MaxAttempts
}

// endpointAtFault reports whether a failed for a reason of its own endpoint's.
func (a *attempt) endpointAtFault() bool {
	f := a.failed
	if a.target.unusable(a) != nil {
		return true
	}
	return !errors.Is(f, ErrBadRequest) && !errors.Is(f, ErrContextLength) && !errors.Is(f, ErrContentFilter)
}

// exclude keeps k from t, unless that would leave it no target.
func (k *call) exclude(t *target) bool {
	if len(k.excluded)+1 >= len(k.lane.targets) {
		return false
	}
	k.excluded = append(k.excluded, t)
	return true
}

// delayAfter returns how long to wait after a, and whether the call can wait that long.
func (k *call) delayAfter(a *attempt) (time.Duration, bool) {
	f := a.failed
	least := k.leastDelay(a)
	if k.canMove(a) {
		return least, least == 0 || least <= k.longestDelay(a)
	}
	if k.hint.Alternative && errors.Is(f, ErrTimeout) {
		return 0, false
	}

	if k.delays == nil {
		k.delays = k.client.cfg.retry.schedule()
	}
	delay := max(k.delays.NextBackOff(), f.wait, least)
	limit := k.longestDelay(a)
	if delay > limit {
		return 0, false
	}
	if f.wait > 0 {
		// Those who were told the same time must not all come back at it.
		jitter := rand.N(min(f.wait/10, time.Second) + 1)
		delay = min(max(delay, f.wait+jitter), limit)
	}
	return delay, true
}

// leastDelay keeps a call from flooding a provider that goes on throttling it. No number
// of attempts bounds those requests, and the backoff may be short or none.
func (k *call) leastDelay(a *attempt) time.Duration {
	if a.throttled() && k.throttles > quickThrottles {
		return throttledInterval
	}
	return 0
}

// canMove reports whether the call needs no backoff after a, since it goes elsewhere.
func (k *call) canMove(a *attempt) bool {
	if len(k.lane.targets) == 1 {
		return false
	}
	if slices.Contains(k.excluded, a.target) {
		return true
	}
	if a.throttled() && a.failed.wait > 0 && k.lane.accounts > 1 {
		// That account is paused, and admission gives the first to have room.
		return k.longestDelay(a) >= 0
	}
	t, _ := k.pick(k.failedAt)
	return t != nil
}

// longestDelay returns the longest backoff that the call has time for after a.
func (k *call) longestDelay(a *attempt) time.Duration {
	limit := forever
	if deadline := k.deadline(); !deadline.IsZero() {
		limit = time.Until(deadline) - 1
	}
	if k.hint.Hurry {
		limit = min(limit, patience)
	}
	if deadline := k.throttleDeadline(); a.throttled() && !deadline.IsZero() {
		limit = min(limit, time.Until(deadline)-time.Millisecond)
	}
	// Past the usual attempts, quota is not spent on a request that may be too late.
	if stale := k.staleAt(); a.throttled() && k.tries+k.throttles >= k.options.MaxAttempts && !stale.IsZero() {
		limit = min(limit, time.Until(stale))
	}
	return limit
}

// throttleDeadline returns when a throttled call stops trying, or zero.
func (k *call) throttleDeadline() time.Time {
	cfg := k.client.cfg
	if k.firstThrottle.IsZero() {
		return time.Time{}
	}
	// A MaxWait that the user set bounds each wait, so it takes no attempt away.
	if cfg.explicit.maxWait && k.tries+k.throttles < k.options.MaxAttempts {
		return time.Time{}
	}
	return k.firstThrottle.Add(cfg.retry.MaxWait + 2*time.Millisecond) // a wait of just MaxWait is allowed
}

// refusalStands reports whether a breaker that refuses the call now is a reason not
// to come back after delay.
func (k *call) refusalStands(refusal *failure, delay time.Duration) bool {
	if k.client.cfg.explicit.openFor {
		return refusal.wait > delay
	}
	return !k.waitsOut(refusal, 0)
}
