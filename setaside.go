package seawall

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

// setAside keeps requests from an endpoint, an account or a model whose refusal
// will last, such as a revoked key. The breaker ignores those, since they are not
// the provider's fault. Probes go through on the breaker's schedule, and the first
// answer ends it. It matters only where there is another endpoint to use.
type setAside struct {
	active atomic.Bool

	mu        sync.Mutex
	since     time.Time
	nextProbe time.Time
}

func (s *setAside) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.active.Load() {
		s.since = time.Now()
		s.nextProbe = s.since.Add(firstProbeAfter)
		s.active.Store(true)
	}
}

// end reports whether s was active.
func (s *setAside) end() bool { return s.active.Load() && s.active.Swap(false) }

func (s *setAside) standing() standing {
	if !s.active.Load() {
		return sound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.nextProbe) {
		return lastResort
	}
	return probeDue
}

// noteProbe schedules the next probe, since a request is being sent.
func (s *setAside) noteProbe() {
	if !s.active.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextProbe = time.Now().Add(probeInterval(time.Since(s.since)))
}

// asides returns all that can set t aside.
func (t *target) asides() [3]*setAside {
	return [3]*setAside{&t.aside, &t.endpoint.aside, &t.endpoint.account.aside}
}

func (t *target) noteProbe() {
	for _, s := range t.asides() {
		s.noteProbe()
	}
}

// bringBack ends whatever had set t aside, since it has answered.
func (t *target) bringBack() {
	for _, s := range t.asides() {
		if s.end() {
			t.speed.restart()
		}
	}
}

// setAsideAfter sets aside what a's failure shows to be unusable, if anything.
func (t *target) setAsideAfter(a *attempt) {
	// With the call's own headers, it may be the caller's key that was refused.
	if len(a.call.options.Header) > 0 || a.mayRefresh() {
		return
	}
	if s := t.unusable(a); s != nil {
		s.start()
	}
}

// unusable returns the part of t that a's failure rules out, or nil.
func (t *target) unusable(a *attempt) *setAside {
	f := a.failed
	switch {
	case f == nil || f.retry:
		return nil
	case errors.Is(f, ErrQuotaExhausted):
		return &t.endpoint.account.aside
	case errors.Is(f, ErrAuth) && a.status() == http.StatusForbidden:
		return &t.aside // a permission may be for one model
	case errors.Is(f, ErrAuth):
		return &t.endpoint.aside
	case errors.Is(f, ErrProtocol) && a.status()/100 == 3:
		return &t.endpoint.aside // its base URL is wrong
	}
	api, ok := errors.AsType[*APIError](f)
	if ok && errors.Is(f, ErrBadRequest) && dialect.ModelUnavailable(api.StatusCode, api.Code, api.Message) {
		return &t.aside
	}
	return nil
}
