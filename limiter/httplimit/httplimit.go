// Package httplimit is net/http middleware over any [limiter.Limiter].
//
// A request over the limit gets 429 with Retry-After. Replies also carry
// X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset, which is the
// time until the whole limit is free. Times are in seconds, rounded up.
//
// Options.Priority sorts requests into three tiers. Low is refused first, while
// some of the limit remains. Normal gets Options.Degraded instead of a 429, if
// that is set. Critical waits in a short queue, and failing that gets a 429 with a
// ticket in [TicketHeader]. Sent back in the same header after Retry-After, the
// ticket puts the request ahead of all others. It works once, for ten seconds, for
// the same key and cost, and the request is still charged to the limiter.
package httplimit

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// TicketHeader carries a ticket, in a 429 and in the request that returns with it.
const TicketHeader = "X-RateLimit-Ticket"

// A Middleware limits the handlers that it wraps, all under the one limiter. It is
// safe for concurrent use, starts no goroutine and needs no closing.
type Middleware struct {
	options Options
	gate    *gate
	queue   *limiter.Queue
	tickets tickets
}

// New returns middleware that charges each request to l. Errors match
// [limiter.ErrInvalid].
//
// Leaving room for a higher tier takes a refund. If l is not a [limiter.Settler],
// the first Low request to reach the reserve is served, and those after it are
// refused until the whole limit is free.
func New(l limiter.Limiter, o Options) (*Middleware, error) {
	if l == nil {
		return nil, fmt.Errorf("%w: httplimit.New needs a limiter", limiter.ErrInvalid)
	}
	o, err := o.withDefaults(l)
	if err != nil {
		return nil, err
	}
	g := &gate{limiter: l, reserve: o.Reserve}
	waits := limiter.QueueOptions{Size: o.QueueSize, Total: 100 * min(o.QueueSize, math.MaxInt/100), MaxWait: o.MaxWait}
	return &Middleware{options: o, gate: g, queue: limiter.NewQueue(g, waits), tickets: tickets{secret: o.Secret}}, nil
}

// Wrap returns a handler that passes to next the requests that are admitted.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		want := m.request(r)
		var d limiter.Decision
		var ticket string
		var err error
		if want.Priority >= limiter.Critical {
			d, ticket, err = m.admitCritical(r.Context(), want, r.Header.Get(TicketHeader))
		} else {
			d, err = m.admit(r.Context(), want)
		}
		switch {
		case errors.Is(err, limiter.ErrTooLarge):
			http.Error(w, "The request costs more than the rate limit ever allows. Send a smaller one.", http.StatusRequestEntityTooLarge)
			return
		case err != nil && r.Context().Err() != nil:
			w.WriteHeader(http.StatusServiceUnavailable) // the request ended, and the limiter is not at fault
			return
		case err != nil:
			m.options.OnError(w, r, err)
			return
		}

		h := w.Header()
		h.Set("X-RateLimit-Limit", strconv.Itoa(d.Limit))
		h.Set("X-RateLimit-Remaining", strconv.Itoa(d.Remaining))
		h.Set("X-RateLimit-Reset", seconds(max(d.ResetAfter, d.RetryAfter)))
		if d.Allowed {
			next.ServeHTTP(w, r)
			return
		}
		wait := seconds(max(d.RetryAfter, 1))
		h.Set("Retry-After", wait)
		if want.Priority == limiter.Normal && m.options.Degraded != nil {
			m.options.Degraded.ServeHTTP(w, r)
			return
		}
		if ticket != "" {
			h.Set(TicketHeader, ticket)
		}
		http.Error(w, "Too many requests. Try again in "+wait+" s.", http.StatusTooManyRequests)
	})
}

func (m *Middleware) request(r *http.Request) limiter.Request {
	want := limiter.Request{N: 1}
	o := &m.options
	if o.Key != nil {
		want.Key = o.Key(r)
	}
	if want.Key == "" {
		want.Key = o.clientKey(r)
	} else if strings.HasPrefix(want.Key, addressPrefix) {
		// Or a client could name itself after an address, and spend that one's limit.
		want.Key = addressPrefix + want.Key
	}
	if o.Cost != nil {
		want.N = max(o.Cost(r), 1)
	}
	if o.Priority != nil {
		want.Priority = o.Priority(r)
	}
	return want
}

func ceilSeconds(d time.Duration) time.Duration {
	return (min(max(d, 0), math.MaxInt64/2) + time.Second - 1).Truncate(time.Second)
}

func seconds(d time.Duration) string { return strconv.FormatInt(int64(ceilSeconds(d)/time.Second), 10) }
