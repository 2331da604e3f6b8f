package httplimit

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// admit decides a Low or Normal request.
func (m *Middleware) admit(ctx context.Context, r limiter.Request) (limiter.Decision, error) {
	if waiting := m.queue.Len(r.Key); waiting > 0 {
		// The next permits are for the Critical requests in the queue.
		if d, ok := m.gate.lastRefusal(r.Key); ok && r.N <= d.Limit {
			d.Remaining = 0
			d.RetryAfter = max(d.RetryAfter, m.gate.MinWait(r.Key, sum(waiting, r.N)))
			return d, nil
		}
	}
	return m.gate.decide(ctx, r, claim{number: m.gate.sequence.Add(1), low: r.Priority < limiter.Normal})
}

// admitCritical lets a request wait, and returns a ticket if that fails.
func (m *Middleware) admitCritical(ctx context.Context, r limiter.Request, shown string) (d limiter.Decision, issued string, err error) {
	c := claim{number: m.gate.sequence.Add(1)}
	now := time.Now()
	t, genuine := m.tickets.read(shown, r, now)
	// Only Critical requests queue, which frees the queue's top rank for tickets.
	r.Priority = limiter.Normal
	if genuine && m.tickets.spend(t, now) {
		r.Priority = limiter.Critical
		c.ticket = t.id
		defer m.gate.release(r.Key, t.id)
	}
	if m.queue.Len(r.Key) == 0 {
		// The queue is for waiting: its bounds are not to count requests that fit.
		d, err = m.gate.decide(ctx, r, c)
		if d.Allowed || err != nil {
			return d, "", err
		}
	}
	if d.RetryAfter <= m.options.MaxWait {
		d, err = m.queue.Wait(context.WithValue(ctx, claimKey{}, c), r)
		if !errors.Is(err, limiter.ErrTooLate) && !errors.Is(err, limiter.ErrQueueFull) {
			return d, "", err
		}
	}

	if last, ok := m.gate.lastRefusal(r.Key); ok {
		d.Limit = last.Limit
		d.ResetAfter = last.ResetAfter
	}
	now = time.Now()
	if genuine && c.ticket == 0 && now.Before(t.due) {
		d.RetryAfter = t.due.Sub(now) // it came early, and keeps its place
		return d, shown, nil
	}
	m.gate.release(r.Key, c.ticket)
	t = m.gate.promise(r, d, m.queue.Len(r.Key), now)
	d.RetryAfter = t.due.Sub(now)
	return d, m.tickets.write(t, r), nil
}

// sum adds counts of permits without overflow.
func sum(a, b int) int { return a + min(b, math.MaxInt-a) }
