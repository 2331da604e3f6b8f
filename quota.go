package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/pacer"
	"github.com/seawall-go/seawall/limiter"
)

// A Quota keeps a model's traffic within the provider's limits. Every attempt is
// charged: its tokens are estimated from the prompt and the answer's limit before
// it is sent. Afterwards the prompt is corrected to the size that the provider
// reports, and the answer raised if it was longer. A request that the provider
// throttles is refunded. A call waits for room by priority and arrival, and fails
// with [ErrRateLimited] if its deadline does not allow that.
//
// With or without a Quota, the client obeys the rate-limit headers of replies.
type Quota struct {
	// Model is the model to limit. "" gives these limits to each model that has no
	// Quota of its own.
	Model string
	// A zero rate is no limit. Each period is lengthened by 2%, at most 250ms, since
	// the provider counts a request a little later than the client does.
	Requests, Tokens limiter.Rate
	// Factory makes the limiters, whose keys are "requests:MODEL" and
	// "tokens:MODEL". The default is a sliding log in memory; redislimit.Factory
	// shares the quota among processes. An error from a limiter fails the call.
	Factory limiter.Factory
	// Refund gives back the part of the answer's limit that a reply did not use. Most
	// providers do not, so leave it off unless yours is known to.
	Refund bool
	// Pace also holds each second to its share of the rates, for providers that
	// enforce a minute's limit by the second. A request larger than that share has a
	// second to itself.
	Pace bool
}

// quotas are the limiters of a client or an account, by Quota.Model.
type quotas map[string]*quota

// add makes the limiters for all, with keys that begin with prefix.
func (qs *quotas) add(all []Quota, prefix string) error {
	for _, q := range all {
		if (*qs)[q.Model] != nil {
			return fmt.Errorf("two quotas have Quota.Model %q; put Requests and Tokens in one, and give it once", q.Model)
		}
		made := new(quota)
		// Tokens come first: they run out more often, and then nothing is to be refunded.
		if err := made.add(q, prefix, meter{rate: q.Tokens, key: "tokens:", tokens: true}); err != nil {
			return fmt.Errorf("Quota.Tokens: %w", err)
		}
		if err := made.add(q, prefix, meter{rate: q.Requests, key: "requests:"}); err != nil {
			return fmt.Errorf("Quota.Requests: %w", err)
		}
		if *qs == nil {
			*qs = quotas{}
		}
		(*qs)[q.Model] = made
	}
	return nil
}

// of returns the quota for model, or nil.
func (qs quotas) of(model string) *quota {
	shared := cmp.Or(qs[model], qs[""])
	if shared == nil {
		return nil
	}
	q := &quota{meters: slices.Clone(shared.meters)}
	for i := range q.meters {
		q.meters[i].key += model
	}
	return q
}

// quota is a Quota's limiters. A nil one admits everything.
type quota struct{ meters []meter }

// A meter is one limiter, and what to charge it.
type meter struct {
	limiter.Settler
	rate   limiter.Rate
	key    string
	tokens bool // it counts tokens, not requests
	paces  bool // it holds one second to its share
	refund bool // Quota.Refund
	remote bool // it came from Quota.Factory, and may block
}

// add adds m, and with Quota.Pace a second meter for each second's share.
func (q *quota) add(cfg Quota, prefix string, m meter) error {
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
		m.key = "pace:" + m.key
		m.paces = true
		meters = append(meters, m)
	}
	for _, m := range meters {
		m.key = prefix + m.key
		m.refund = cfg.Refund
		m.remote = cfg.Factory != nil
		rate := limiter.Rate{N: m.rate.N, Per: m.rate.Per + pacer.Slack(m.rate.Per)}
		var err error
		if m.remote {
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

// tokenLimit returns the most tokens that one period admits.
func (q *quota) tokenLimit() int {
	if q == nil || len(q.meters) == 0 || !q.meters[0].tokens {
		return math.MaxInt
	}
	return q.meters[0].rate.N
}

// backlog returns the least time that it takes to admit so many requests and tokens.
func (q *quota) backlog(requests, tokens int) time.Duration {
	var least time.Duration
	for _, m := range q.meters {
		if !m.tokens {
			least = max(least, time.Duration(requests/m.rate.N)*m.rate.Per)
		} else if !m.paces && !m.refund {
			least = max(least, time.Duration(tokens/m.rate.N)*m.rate.Per)
		}
	}
	return least
}

// quotaWeight returns what k's turn at the gate costs its tenant: its tokens if those
// are limited, and otherwise the same as any other turn.
func (k *call) quotaWeight() int {
	t := k.lane.targets[0]
	if k.route.quota.tokenLimit() < math.MaxInt || t.quota.tokenLimit() < math.MaxInt {
		return k.tokens()
	}
	return 0
}

// checkSize refuses a request that can never fit a quota, before it holds up others.
// It keeps k from the endpoints whose own quota is too small, if others are left.
func (k *call) checkSize() error {
	if !k.generates() {
		return nil
	}
	if q := k.route.quota; k.tokens() > q.tokenLimit() {
		return q.meters[0].tooLarge(k)
	}
	for _, t := range k.lane.targets {
		if k.tokens() <= t.quota.tokenLimit() || slices.Contains(k.excluded, t) {
			continue
		}
		if !k.exclude(t) {
			return t.quota.meters[0].tooLarge(k)
		}
	}
	return nil
}

func (m *meter) tooLarge(k *call) *failure {
	return &failure{kind: ErrRateLimited, also: limiter.ErrTooLarge, advice: fmt.Sprintf(
		"the request is estimated at %d tokens and the quota is %v; shorten it, lower MaxTokens or raise Quota.Tokens", k.tokens(), m.rate)}
}

// charges are what one attempt has taken from its quotas.
type charges struct{ taken []charge }

type charge struct {
	*meter
	request  limiter.Request
	decision limiter.Decision
}

// take charges k's request to each limiter in turn, and returns how long to wait
// if one says no. The caller then refunds what the others gave.
func (q *quota) take(ctx context.Context, k *call, into *charges) (time.Duration, error) {
	if q == nil || !k.generates() {
		return 0, nil
	}
	into.taken = slices.Grow(into.taken, len(q.meters))
	for i := range q.meters {
		m := &q.meters[i]
		r := limiter.Request{Key: m.key, N: 1, Priority: k.options.Priority}
		if m.tokens {
			r.N = max(k.tokens(), 1)
		}
		if m.paces {
			r.N = min(r.N, m.rate.N)
		}
		d, err := m.Allow(ctx, r)
		switch {
		case errors.Is(err, limiter.ErrTooLarge):
			return 0, m.tooLarge(k)
		case err != nil && ctx.Err() != nil:
			return 0, ended(ctx)
		case err != nil:
			return 0, &failure{kind: ErrRateLimited, cause: fmt.Errorf("the quota's limiter failed: %w", err), retry: true}
		case !d.Allowed:
			return max(d.RetryAfter, time.Millisecond), nil
		}
		into.taken = append(into.taken, charge{m, r, d})
	}
	return 0, nil
}

// refundFrom gives back all but the first n charges.
func (c *charges) refundFrom(ctx context.Context, n int) {
	refunds := c.taken[n:]
	c.taken = c.taken[:n]
	for _, t := range refunds {
		t.settle(ctx, 0)
	}
}

// settle corrects the charges for the estimate to what was used, and reports whether
// that made room.
func (c *charges) settle(ctx context.Context, used Usage, known bool, estimate pacer.Cost) bool {
	freed := false
	for _, t := range c.taken {
		if !t.tokens || t.paces {
			continue
		}
		n := used.TotalTokens
		if !t.refund || !known {
			n = max(n, cmp.Or(used.PromptTokens, estimate.Input)+estimate.Output)
		}
		if n > 0 && n != t.request.N {
			t.settle(ctx, n)
			freed = freed || n < t.request.N
		}
	}
	c.taken = nil
	return freed
}

// settle outlives the call's context, for a moment: the tokens are spent either
// way. If it fails the estimate stands, which is no reason to fail the call.
func (t charge) settle(ctx context.Context, used int) {
	settling := context.Background()
	if t.remote {
		var cancel context.CancelFunc
		settling, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
	}
	_ = t.Settle(settling, t.request, t.decision, used)
}
