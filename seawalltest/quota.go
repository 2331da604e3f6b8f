package seawalltest

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// A Quota limits each model's traffic over a sliding window. A request is
// charged on arrival for its prompt's bytes / 4 plus its max_tokens, with no
// refund. One that does not fit is not charged and gets a 429, whose
// Retry-After-Ms says when it would.
//
// Replies carry X-Ratelimit-{Limit,Remaining,Reset}-{Requests,Tokens}, as they
// stood on arrival. As at OpenAI, Reset is the time until the whole quota is back.
type Quota struct {
	Requests, Tokens int           // zero is unlimited
	Window           time.Duration // a minute by default
}

// A window holds one model's charges, oldest first.
type window struct {
	charges []charge
	tokens  int
}

type charge struct {
	expires time.Time
	tokens  int
}

// charge books c against its model's quota, or refuses it. s.mu is held.
func (s *Server) charge(c *call, header http.Header) (reply Reply, refused bool) {
	q, now, cost := s.opts.Quota, c.Arrived, c.promptTokens+c.MaxTokens
	if q.Requests == 0 && q.Tokens == 0 {
		return Reply{}, false
	}
	w := s.windows[c.Model]
	if w == nil {
		maps.DeleteFunc(s.windows, func(_ string, w *window) bool { return w.refill(now) <= 0 })
		w = new(window)
		s.windows[c.Model] = w
	}
	w.expire(now)

	if q.Tokens > 0 && cost > q.Tokens {
		reply = refusal(http.StatusTooManyRequests, "rate_limit_exceeded",
			fmt.Sprintf("Request too large for %s on tokens: Limit %d, Requested %d.", c.Model, q.Tokens, cost))
	} else if wait := w.wait(q, now, cost); wait > 0 {
		reply = refusal(http.StatusTooManyRequests, "rate_limit_exceeded", "Rate limit reached for "+c.Model+".")
		reply.RetryAfter = wait
	} else {
		w.charges = append(w.charges, charge{now.Add(q.Window), cost})
		w.tokens += cost
		s.stats.Tokens += int64(cost)
	}
	if reply.failed() {
		s.stats.Throttled++
	}

	reset := (w.refill(now) + time.Millisecond - 1).Truncate(time.Millisecond).String()
	report := func(unit string, limit, used int) {
		if limit > 0 {
			header.Set("X-Ratelimit-Limit-"+unit, strconv.Itoa(limit))
			header.Set("X-Ratelimit-Remaining-"+unit, strconv.Itoa(limit-used))
			header.Set("X-Ratelimit-Reset-"+unit, reset)
		}
	}
	report("Requests", q.Requests, len(w.charges))
	report("Tokens", q.Tokens, w.tokens)
	return reply, reply.failed()
}

func (w *window) expire(now time.Time) {
	for len(w.charges) > 0 && !w.charges[0].expires.After(now) {
		w.tokens -= w.charges[0].tokens
		w.charges = w.charges[1:]
	}
}

// refill is the time until every charge has expired.
func (w *window) refill(now time.Time) time.Duration {
	if len(w.charges) == 0 {
		return 0
	}
	return w.charges[len(w.charges)-1].expires.Sub(now)
}

// wait is the time until a request of the given cost fits.
func (w *window) wait(q Quota, now time.Time, cost int) (d time.Duration) {
	requests, tokens := len(w.charges), w.tokens
	for _, c := range w.charges {
		if (q.Requests == 0 || requests < q.Requests) && (q.Tokens == 0 || cost <= q.Tokens-tokens) {
			break
		}
		requests, tokens, d = requests-1, tokens-c.tokens, c.expires.Sub(now)
	}
	return d
}
