package seawall

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/internal/waitq"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/limiter"
)

// Spend holds each CallOptions.Tenant to a cap on what its calls cost, at the prices
// of [WithPrices]. It covers the typed calls, and the requests of [Client.Transport]
// for chats, responses and embeddings, but not those for images, audio or files.
//
// Each attempt reserves the most that it can cost, and is settled at what it did.
// A call waits while the rest of the cap is reserved for others, for at most 10 minutes
// once it is next in line. It fails with [ErrSpendLimit] once the cap is spent.
//
// If requests set MaxTokens and their prompts are text, the cap is passed by less than
// one request's cost. Without MaxTokens, 8,192 tokens are reserved for each answer, and
// longer ones can pass the cap by the rest.
type Spend struct {
	// Limit returns a tenant's cap for each period: 0 refuses every call, and [Off]
	// only counts. It is required. It is asked once for each call, concurrently, so it
	// should be quick. Its error fails the call with [ErrOverloaded]. Changing a cap
	// keeps what was spent. Amounts count to a billionth, and up to four billion.
	Limit func(ctx context.Context, tenant string) (float64, error)
	// Period is [limiter.Month], the default, or [limiter.Day]. A cost counts in the
	// period in which it was reserved.
	Period limiter.Period
	// Ledger records the spending. By default the client has its own, in memory. To
	// share caps, give clients one from [limiter.NewLedger] or redislimit.NewLedger.
	Ledger *limiter.Ledger
}

// WithSpend turns spend caps on.
func WithSpend(s Spend) Option { return func(c *config) { c.spend = new(s) } }

func (s *Spend) resolve() error {
	switch {
	case s == nil:
		return nil
	case s.Limit == nil:
		return errors.New("Spend.Limit is nil; give a function that returns each tenant's cap, or Off to only count")
	case s.Period != limiter.Month && s.Period != limiter.Day:
		return fmt.Errorf("Spend.Period is %v; use limiter.Month or limiter.Day", s.Period)
	case s.Ledger == nil:
		s.Ledger = limiter.NewLedger()
	}
	return nil
}

func (s *Spend) ledger() *ledger.Ledger { return (*ledger.Ledger)(s.Ledger) }

// Spent returns what a tenant has spent in this period, through all clients that
// share the ledger. Requests in flight are not in it yet. It fails if c has no
// [Spend], or if the ledger is in Redis and that is away.
func (c *Client) Spent(ctx context.Context, tenant string) (float64, error) {
	s := c.cfg.spend
	if s == nil {
		return 0, errors.New("seawall: the client counts no spending; give it WithSpend")
	}
	spent, err := s.ledger().Spent(ctx, tenant, s.Period == limiter.Day)
	if err != nil {
		return 0, fmt.Errorf("seawall: reading the ledger: %w", err)
	}
	return spent.Units(), nil
}

const (
	// A prompt is estimated at a token for four bytes, and no tokenizer makes more
	// than one of each. The provider's template adds a few.
	promptMargin   = 4
	templateTokens = 32
	// toolPreambleTokens covers the instructions that a provider adds to a request with
	// tools, which at Anthropic are several hundred tokens.
	toolPreambleTokens = 1024
	// unboundedAnswerTokens stands in for a MaxTokens that is not set.
	unboundedAnswerTokens = 8192
)

// mostPromptTokens returns an upper bound for j's prompt, if that is text.
func (j *job) mostPromptTokens() int {
	tokens := promptMargin*j.cost.Input + templateTokens
	if j.offersTools() {
		tokens += toolPreambleTokens
	}
	if j.chat != nil {
		// The estimate leaves out earlier reasoning, which only some providers read again.
		for i := range j.chat.Messages {
			tokens += len(j.chat.Messages[i].Reasoning)
		}
	}
	return tokens
}

func (j *job) offersTools() bool {
	if j.relayed {
		return wire.Member(j.content, "tools") != nil
	}
	return j.chat != nil && (len(j.chat.Tools) > 0 || j.chat.Extra["tools"] != nil)
}

// planSpend asks for the tenant's cap, and works out what each of k's attempts is to
// reserve: the most that it can cost at any target that it may go to.
func (k *call) planSpend() (*ledger.Request, error) {
	s := k.client.cfg.spend
	limit, err := s.Limit(k.waits, k.options.Tenant)
	switch {
	case err != nil && k.waits.Err() != nil:
		return nil, ended(k.waits)
	case err != nil:
		return nil, &failure{kind: ErrOverloaded, cause: err, retry: true, advice: "Spend.Limit failed, so the tenant's cap is unknown"}
	case math.IsNaN(limit) || (limit < 0 && limit != Off):
		return nil, badRequest("Spend.Limit returned %v; return a cap, 0 to refuse, or Off", limit)
	}
	r := &ledger.Request{Tenant: k.options.Tenant, Daily: s.Period == limiter.Day, Limit: ledger.NoLimit, Priority: int(k.options.Priority)}
	if limit == Off {
		return r, nil
	}
	r.Limit = ledger.FromUnits(limit)

	input := k.mostPromptTokens()
	output := k.cost.Output
	if output == 0 && k.writes() {
		output = unboundedAnswerTokens
	}
	for _, t := range k.lane.targets {
		if t.price == nil {
			advice := fmt.Sprintf("%s has no price, which a spend cap needs; add %q to WithPrices or Endpoint.Prices", t.source, k.info.Model)
			return nil, &failure{kind: ErrBadRequest, advice: advice}
		}
		r.Amount = max(r.Amount, ledger.FromUnits(t.price.most(input, output)))
	}
	return r, nil
}

// awaitSpend reserves the attempt's cost. It comes before every queue, so a tenant
// that waits for its own reservations holds up nobody else.
func (m *admission) awaitSpend() error {
	k := m.call
	s := k.client.cfg.spend
	if s == nil || !k.generates() {
		return nil
	}
	var err error
	if k.spendPlan == nil {
		k.spendPlan, err = k.planSpend()
		if err != nil {
			return err
		}
	}
	r := *k.spendPlan
	r.Deadline = m.lastStart(trustedAnswers)
	r.MaxWaiters = k.client.slots.queue.Max
	m.hold, m.atSpend, err = s.ledger().Reserve(k.waits, r)
	if err != nil {
		return m.explainSpend(err)
	}
	return nil
}

// trySpend reserves the cost of a hedge, if that needs no waiting.
func (a *attempt) trySpend() bool {
	k := a.call
	if k.spendPlan == nil {
		return true
	}
	var err error
	a.hold, _, err = k.client.cfg.spend.ledger().Reserve(a.ctx, *k.spendPlan)
	return err == nil
}

// settleSpend adds a's cost to its call's and its tenant's, and ends its reservation.
// Only the first call counts.
func (a *attempt) settleSpend() {
	if a.settled {
		return
	}
	a.settled = true
	cost, estimated := a.cost()
	if cost > 0 {
		a.call.bill.add(cost, estimated)
	}
	if a.hold != nil {
		a.hold(a.call.ctx, ledger.FromUnits(cost))
	}
}

// explainSpend turns a ledger's refusal into the call's failure. The tenant's name
// stays out of it, since failures are logged.
func (m *admission) explainSpend(err error) *failure {
	k := m.call
	const reserved = "the rest of the tenant's cap is reserved for its calls in progress"
	if spent, ok := errors.AsType[*ledger.CapError](err); ok {
		f := &failure{kind: ErrSpendLimit, wait: spent.Wait}
		if spent.Outage != nil {
			f.cause = spent
			f.retry = true
			f.advice = "the ledger's Redis is away, so its Options.WhenAway and Replicas decide"
			return f
		}
		f.advice = fmt.Sprintf("the tenant has reached its cap of %v for the %v; raise Spend.Limit, or wait %v",
			k.spendPlan.Limit.Units(), k.client.cfg.spend.Period, spent.Wait.Round(time.Minute))
		return f
	}
	_, late := errors.AsType[*waitq.LateError](err)
	if late || (m.atSpend > 0 && errors.Is(k.waits.Err(), context.DeadlineExceeded)) {
		return &failure{kind: ErrOverloaded, also: errDeadline, retry: true, advice: reserved + "; lower MaxTokens, or raise the cap or the deadline"}
	}
	switch {
	case k.waits.Err() != nil:
		return ended(k.waits)
	case errors.Is(err, waitq.ErrFull):
		return &failure{kind: ErrOverloaded, cause: err, retry: true, advice: reserved + "; lower MaxTokens, or raise the cap or Concurrency.Queue"}
	}
	return &failure{kind: ErrOverloaded, cause: err, advice: "the tenant's cap cannot be checked"}
}
