package seawall

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/time/rate"
)

// Retry says how a call is tried again after a failure that may pass. A stream
// that has delivered output is not, unless CallOptions.Restart is set.
type Retry struct {
	// MaxAttempts includes the first, so 1 or [Off] means no retries. The default
	// is 3.
	MaxAttempts int
	// The delay starts at BaseDelay and doubles up to MaxDelay, and each wait is
	// drawn from its upper half. The defaults are 1s and 10s. A wait that the
	// provider asks for is never shortened.
	BaseDelay, MaxDelay time.Duration
	// Budget is the retries that each call to a model earns, so that an outage
	// cannot multiply the load. A quiet model also has ten retries that come back
	// at one a second. Retries that the provider invited with a wait are free. The
	// default is 0.1, and Off means no limit.
	Budget float64
	// MaxWait is the longest wait that a provider may ask for. Past it the call
	// fails at once, with the wait in Error.RetryAfter, and the model's other
	// callers pause for no more than this. The default is 2 minutes.
	MaxWait time.Duration
}

// forever stands for a duration that is Off, and is safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

func (r *Retry) resolve() error {
	base, most := time.Second, max(10*time.Second, r.BaseDelay)
	if r.MaxDelay > 0 {
		base = min(base, r.MaxDelay)
	}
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
	if r.BaseDelay = max(r.BaseDelay, 0); err == nil && r.BaseDelay > r.MaxDelay {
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

// pause waits until the call may be tried again after a, or returns the error to
// end it with. It is the one place that decides on a retry.
func (k *call) pause(a *attempt) error {
	f, r := a.failed, k.client.cfg.retry
	switch {
	case !f.retry || k.once || k.tries >= k.options.MaxAttempts || f.wait > r.MaxWait:
		return f
	case k.hint.Alternative && errors.Is(f, ErrTimeout):
		return f
	case k.waits.Err() != nil:
		return because(ended(k.waits), a)
	}

	if k.delays == nil {
		k.delays = r.schedule()
	}
	delay := k.delays.NextBackOff()
	if f.wait > 0 {
		// Those who were told the same time must not all come back at it.
		delay = max(delay, f.wait+rand.N(min(f.wait/10, time.Second)+1))
	}
	if deadline := k.deadline(); !deadline.IsZero() && delay >= time.Until(deadline) || k.hint.Hurry && delay > patience {
		return f
	}
	if _, openFor := k.model.breaker.status(); openFor > delay {
		return because(circuitOpen(openFor), a)
	}
	if invited := f.wait > 0 && errors.Is(f, ErrRateLimited); !invited && !k.model.retries.spend(r.Budget) {
		return fmt.Errorf("%w; not retried, since Retry.Budget is spent", f)
	}

	k.client.counts.retries.Add(1)
	notify(k.ctx, k.client.cfg.observers, onRetry, RetryEvent{k.info, a.number, f, delay})
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-k.waits.Done():
		return because(ended(k.waits), a)
	}
}

const (
	// maxSavedRetries keeps a long healthy spell from paying for a retry storm.
	maxSavedRetries = 100
	quietRetries    = 10
)

// retryBudget holds the retries that a model's calls have earned.
type retryBudget struct {
	mu    sync.Mutex
	saved float64
	quiet *rate.Limiter
}

// earn credits one call. A burst of active calls keeps all that it earns.
func (b *retryBudget) earn(budget float64, active int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saved = math.Min(b.saved+max(budget, 0), max(maxSavedRetries, budget*float64(active)))
}

func (b *retryBudget) spend(budget float64) bool {
	if budget == Off {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.saved >= 1 {
		b.saved--
		return true
	}
	if b.quiet == nil {
		b.quiet = rate.NewLimiter(1, quietRetries)
	}
	return b.quiet.Allow()
}
