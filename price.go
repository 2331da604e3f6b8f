package seawall

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// A Price is what a model charges for a million tokens. Any currency will do, if all
// prices and caps are in the same one. The zero Price is free.
type Price struct {
	// CachedInput is for prompt tokens read from the provider's cache, and CacheWrite
	// for those written to it. Each replaces Input for its tokens; zero means Input.
	// Output includes reasoning.
	Input, CachedInput, CacheWrite, Output float64
}

// WithPrices gives the prices of models, by the name in the request, so that each
// call reports its [CallEvent].Cost. Endpoint.Prices win over them. A model with no
// price reports no cost, and is an [ErrBadRequest] under a [Spend] cap. It adds to
// the prices given before, and keeps a copy of the map.
func WithPrices(prices map[string]Price) Option {
	return func(c *config) {
		if c.prices == nil {
			c.prices = map[string]Price{}
		}
		maps.Copy(c.prices, prices)
	}
}

// checkPrices takes the name of the setting, for its error.
func checkPrices(name string, prices map[string]Price) error {
	for _, model := range slices.Sorted(maps.Keys(prices)) {
		p := prices[model]
		for _, v := range [...]float64{p.Input, p.CachedInput, p.CacheWrite, p.Output} {
			if v < 0 || math.IsNaN(v) || math.IsInf(v, 0) {
				return fmt.Errorf("%s has a price of %v for %q; use zero or a positive number", name, v, model)
			}
		}
	}
	return nil
}

// priceAt returns a model's price at e with its defaults filled in, or nil if it has none.
func (c *config) priceAt(e *endpoint, model string) *Price {
	p, ok := e.prices[model]
	if !ok {
		p, ok = c.prices[model]
	}
	if !ok {
		return nil
	}
	if p.CachedInput == 0 {
		p.CachedInput = p.Input
	}
	if p.CacheWrite == 0 {
		p.CacheWrite = p.Input
	}
	return &p
}

const pricedTokens = 1e6

// of returns the cost of u, in which each token counts once.
func (p *Price) of(u Usage) float64 {
	prompt := max(u.PromptTokens, u.TotalTokens-u.CompletionTokens) // a reranker gives only the total
	read := min(u.CachedTokens, prompt)
	written := min(u.CacheWriteTokens, prompt-read)
	input := float64(prompt-read-written)*p.Input + float64(read)*p.CachedInput + float64(written)*p.CacheWrite
	return (input + float64(u.CompletionTokens)*p.Output) / pricedTokens
}

// most returns the highest cost of so many tokens, whichever way they are cached.
func (p *Price) most(input, output int) float64 {
	return (float64(input)*max(p.Input, p.CachedInput, p.CacheWrite) + float64(output)*p.Output) / pricedTokens
}

// A bill adds up the costs of a call's attempts.
type bill struct {
	mu        sync.Mutex // a hedge adds from its own goroutine
	cost      float64
	estimated bool
}

func (b *bill) add(cost float64, estimated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cost += cost
	b.estimated = b.estimated || estimated
}

func (b *bill) total() (cost float64, estimated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cost, b.estimated
}

// writes reports whether j has an answer that is paid for by the token.
func (j *job) writes() bool {
	return j.generates() && j.info.Operation != "embeddings" && j.info.Operation != "rerank"
}

// cost returns what a has cost, now that it is over, and whether that is an estimate.
func (a *attempt) cost() (cost float64, estimated bool) {
	k := a.call
	if a.request == nil || a.target.price == nil || !k.generates() {
		return 0, false
	}
	if a.usageKnown() {
		k.route.noteAnswerTokens(a.usage.CompletionTokens)
		return a.target.price.of(a.usage), false
	}
	if !k.info.Stream && a.usage.TotalTokens > 0 {
		return a.target.price.of(a.usage), false // it failed, but its whole reply came
	}
	if a.turnedAway() {
		return 0, false
	}
	u := a.estimatedUsage()
	u.CompletionTokens = max(a.usage.CompletionTokens, a.guessAnswerTokens(u.CompletionTokens))
	u.TotalTokens = u.PromptTokens + u.CompletionTokens
	cost = a.target.price.of(u)
	return cost, cost > 0
}

// turnedAway reports whether a failed before any model worked on it. Providers do not
// charge for an error. They do for a request that times out or is cancelled.
func (a *attempt) turnedAway() bool {
	f := a.failed
	if a.status() >= http.StatusMultipleChoices {
		return true
	}
	if f == nil || a.outputs > 0 || a.usage != (Usage{}) {
		return false
	}
	if _, reported := errors.AsType[*APIError](f); reported {
		return true
	}
	if a.reply != nil {
		return strings.HasPrefix(a.reply.Header.Get("Content-Type"), "text/html") // a proxy's page
	}
	op, _ := errors.AsType[*net.OpError](f)
	unreached := errors.Is(f, ErrConnectTimeout) || (op != nil && op.Op == "dial")
	return unreached || (errors.Is(f, ErrConnection) && a.took < staleWithin)
}

// unreadAnswerTokens stands for a whole answer of whose length nothing is known.
const unreadAnswerTokens = 500

// guessAnswerTokens returns the tokens that the model wrote for a, given an estimate
// of those that arrived. A stream stops when it is left. A plain answer is written
// to its end even if nobody waits for it, so it counts as one of the usual length.
func (a *attempt) guessAnswerTokens(seen int) int {
	k := a.call
	if !k.writes() {
		return 0
	}
	guess := seen
	if seen == 0 && (!k.info.Stream || a.failed == nil) {
		guess = int(k.route.usualAnswerTokens.Load())
	}
	if guess == 0 && a.failed == nil && k.relayed {
		// Its form cannot be read, so no answer of this model may ever show a usual length.
		guess = cmp.Or(k.cost.Output, unreadAnswerTokens)
	}
	if k.cost.Output > 0 {
		guess = min(guess, k.cost.Output)
	}
	return guess
}

// noteAnswerTokens keeps a moving average of about the last eight answers. Two
// updates at once may lose one, which an average can afford.
func (r *route) noteAnswerTokens(n int) {
	usual := r.usualAnswerTokens.Load()
	if usual == 0 {
		usual = int64(n)
	}
	r.usualAnswerTokens.Store(usual + (int64(n)-usual)/8)
}

// noteAnswer records the size of a whole answer, in case it came without usage.
func (a *attempt) noteAnswer(resp *ChatResponse) {
	a.usage = resp.Usage
	a.responseModel = resp.Model
	for i := range resp.Choices {
		m := &resp.Choices[i].Message
		a.outputBytes += len(m.Content) + len(m.Reasoning) + len(m.Refusal)
		for _, t := range m.ToolCalls {
			a.outputBytes += len(t.Arguments)
		}
	}
}
