package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// A Quota keeps a model's traffic within the provider's limits. Every attempt is
// charged: its tokens are estimated from the prompt and the answer's limit before
// it is sent, and raised afterwards if it used more. A call waits for room by
// priority and arrival, and fails with [ErrRateLimited] if its deadline does not
// allow that.
//
// With or without a Quota, the client obeys the x-ratelimit-* headers of replies.
type Quota struct {
	// Model is the model to limit. "" gives these limits to each model that has no
	// Quota of its own.
	Model string
	// A zero rate is no limit. Each period is stretched by 2%, at most 250ms, since
	// the provider counts a request a little later than the client does.
	Requests, Tokens limiter.Rate
	// Factory makes the limiters, whose keys are "requests:MODEL" and
	// "tokens:MODEL". The default is a sliding log in memory; redislimit.Factory
	// shares the quota among processes. An error from a limiter fails the call.
	Factory limiter.Factory
	// Refund gives back the estimated tokens that a reply did not use. Most
	// providers do not, so leave it off unless yours is known to.
	Refund bool
	// Pace also holds each second to its share of the rates, for providers that
	// enforce a minute's limit by the second. A request larger than that share has a
	// second to itself.
	Pace bool
}

// quota is a Quota's limiters. A nil one admits everything.
type quota struct {
	meters []meter
	refund bool
}

type meter struct {
	limiter.Settler
	rate   limiter.Rate
	prefix string
	tokens bool // it counts tokens, not requests
	paces  bool
}

func newQuotas(all []Quota) (map[string]*quota, error) {
	quotas := map[string]*quota{}
	for _, q := range all {
		if quotas[q.Model] != nil {
			return nil, fmt.Errorf("two quotas have Quota.Model %q; put Requests and Tokens in one", q.Model)
		}
		made := &quota{refund: q.Refund}
		// Tokens come first: they run out more often, and then nothing is to be refunded.
		if err := made.add(q, meter{rate: q.Tokens, prefix: "tokens:", tokens: true}); err != nil {
			return nil, fmt.Errorf("Quota.Tokens: %w", err)
		}
		if err := made.add(q, meter{rate: q.Requests, prefix: "requests:"}); err != nil {
			return nil, fmt.Errorf("Quota.Requests: %w", err)
		}
		quotas[q.Model] = made
	}
	return quotas, nil
}

func (q *quota) add(cfg Quota, m meter) error {
	if m.rate.N == 0 || m.rate.N == Off {
		return nil
	}
	if err := m.rate.Validate(); err != nil {
		return err
	}
	if m.rate.Per < time.Microsecond {
		return fmt.Errorf("the rate is %v; give Per a unit, as in limiter.PerMinute(%d)", m.rate, m.rate.N)
	}
	meters := []meter{m}
	if cfg.Pace && m.rate.Per > time.Second {
		n := max(int(float64(m.rate.N)/m.rate.Per.Seconds()), 1)
		m.rate = limiter.Rate{N: n, Per: max(time.Second, m.rate.Per/time.Duration(m.rate.N)*time.Duration(n))}
		m.prefix, m.paces = "pace:"+m.prefix, true
		meters = append(meters, m)
	}
	for _, m := range meters {
		var err error
		if rate := (limiter.Rate{N: m.rate.N, Per: m.rate.Per + slack(m.rate.Per)}); cfg.Factory != nil {
			m.Settler, err = cfg.Factory(rate)
		} else {
			m.Settler, err = limiter.NewSlidingLog(rate)
		}
		if err != nil {
			return err
		}
		q.meters = append(q.meters, m)
	}
	return nil
}

// slack allows for the time between our count of a request and the provider's.
func slack(window time.Duration) time.Duration { return min(window/50, 250*time.Millisecond) }

func (c *Client) quotaFor(model string) *quota { return cmp.Or(c.quotas[model], c.quotas[""]) }

// tokenLimit returns the most tokens that one period admits.
func (q *quota) tokenLimit() int {
	if q == nil || len(q.meters) == 0 || !q.meters[0].tokens {
		return math.MaxInt
	}
	return q.meters[0].rate.N
}

// backlog returns the least time that it takes to admit so many requests and tokens.
func (q *quota) backlog(requests, tokens int) (least time.Duration) {
	for _, m := range q.meters {
		if !m.tokens {
			least = max(least, time.Duration(requests/m.rate.N)*m.rate.Per)
		} else if !m.paces && !q.refund {
			least = max(least, time.Duration(tokens/m.rate.N)*m.rate.Per)
		}
	}
	return least
}

// check refuses a request that can never fit, before it holds up others.
func (q *quota) check(k *call) error {
	if k.cost > q.tokenLimit() {
		return q.meters[0].tooLarge(k)
	}
	return nil
}

func (m *meter) tooLarge(k *call) *failure {
	return &failure{kind: ErrRateLimited, also: limiter.ErrTooLarge, advice: fmt.Sprintf(
		"the request is estimated at %d tokens and the quota is %v; shorten it, lower MaxTokens or raise Quota.Tokens", k.cost, m.rate)}
}

// charges are what one attempt has taken from a quota.
type charges struct {
	quota *quota
	taken []charge
}

type charge struct {
	*meter
	request  limiter.Request
	decision limiter.Decision
}

// take charges k's request to each limiter in turn, and returns how long to wait
// if one says no. The caller then refunds what the others gave.
func (q *quota) take(ctx context.Context, k *call, into *charges) (wait time.Duration, err error) {
	if q == nil || !k.generates() {
		return 0, nil
	}
	*into = charges{q, make([]charge, 0, len(q.meters))}
	for i := range q.meters {
		m := &q.meters[i]
		r := limiter.Request{Key: m.prefix + k.info.Model, N: 1, Priority: k.options.Priority}
		if m.tokens {
			r.N = max(k.cost, 1)
		}
		if m.paces {
			r.N = min(r.N, m.rate.N)
		}
		switch d, err := m.Allow(ctx, r); {
		case errors.Is(err, limiter.ErrTooLarge):
			return 0, m.tooLarge(k)
		case err != nil && ctx.Err() != nil:
			return 0, ended(ctx)
		case err != nil:
			return 0, &failure{kind: ErrRateLimited, cause: fmt.Errorf("the quota's limiter failed: %w", err), retry: true}
		case !d.Allowed:
			return max(d.RetryAfter, time.Millisecond), nil
		default:
			into.taken = append(into.taken, charge{m, r, d})
		}
	}
	return 0, nil
}

// refund gives back everything, since no request was sent.
func (c *charges) refund(ctx context.Context) {
	for _, t := range c.taken {
		t.settle(ctx, 0)
	}
	c.taken = nil
}

// settle corrects the estimate to the tokens used, if those are known, and
// reports whether that made room.
func (c *charges) settle(ctx context.Context, used int) (freed bool) {
	for _, t := range c.taken {
		if used > 0 && t.tokens && !t.paces && (used > t.request.N || used < t.request.N && c.quota.refund) {
			t.settle(ctx, used)
			freed = used < t.request.N
		}
	}
	c.taken = nil
	return freed
}

// settle outlives the call's context, for a moment: the tokens are spent either
// way. If it fails the estimate stands, which is no reason to fail the call.
func (t charge) settle(ctx context.Context, used int) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = t.Settle(ctx, t.request, t.decision, used)
}
