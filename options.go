package seawall

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"
)

// Off disables a setting whose zero value means its default. Any other negative
// value is an error.
const Off = -1

// An Option configures a [Client]. A later option replaces an earlier one of the
// same kind, unless it says otherwise.
type Option func(*config)

type config struct {
	given     givenEndpoints
	endpoints []*endpoint
	pooled    bool // by WithEndpoints
	explicit  explicit

	model       string
	transport   http.RoundTripper
	timeouts    Timeouts
	retry       Retry
	concurrency Concurrency
	breaker     Breaker
	quotas      []Quota
	prices      map[string]Price
	spend       *Spend
	hedge       *Hedge
	observers   observers
	classifier  func(*APIError, Verdict) Verdict
	estimate    func(string) int
	promptCache bool
	embedBatch  int
	maxReply    int
}

// explicit says which settings the user gave, of those whose default is more than a number.
type explicit struct{ read, attempts, budget, maxWait, limit, openFor, streak bool }

// WithBaseURL sets the address of the API, such as "http://localhost:8080/v1".
// Nothing is added to its path but the endpoint, and its query is kept. The
// default is OPENAI_BASE_URL, and failing that OpenAI's own.
//
// With this option OPENAI_API_KEY is not read, so that one provider's key cannot
// reach another: give the key with [WithAPIKey].
func WithBaseURL(url string) Option { return func(c *config) { c.given.url = &url } }

// WithAPIKey sets the API key, without any space around it. An empty key
// sends none. The default is OPENAI_API_KEY, unless [WithBaseURL] is given.
func WithAPIKey(key string) Option { return func(c *config) { c.given.key = &key } }

// WithModel sets the model for requests that name none.
func WithModel(name string) Option { return func(c *config) { c.model = name } }

// WithHeader sends a header with every request, replacing one of the same name.
// It does not apply to [Client.Transport].
func WithHeader(name, value string) Option {
	return func(c *config) { c.given.headers = append(c.given.headers, [2]string{name, value}) }
}

// WithHTTPTransport sends requests through rt, which stays the caller's to
// close. The default keeps a connection for each slot, pings idle HTTP/2
// connections and obeys HTTPS_PROXY.
func WithHTTPTransport(rt http.RoundTripper) Option { return func(c *config) { c.transport = rt } }

// WithTimeouts sets the timeouts.
func WithTimeouts(t Timeouts) Option { return func(c *config) { c.timeouts = t } }

// WithRetry sets how failed requests are tried again.
func WithRetry(r Retry) Option { return func(c *config) { c.retry = r } }

// WithConcurrency sets how many requests may be in flight, and how many may wait.
func WithConcurrency(n Concurrency) Option { return func(c *config) { c.concurrency = n } }

// WithBreaker sets when a failing model is left alone.
func WithBreaker(b Breaker) Option { return func(c *config) { c.breaker = b } }

// WithQuota adds request and token limits, at most one Quota for each model.
func WithQuota(quotas ...Quota) Option {
	return func(c *config) { c.quotas = append(c.quotas, quotas...) }
}

// WithHedge turns hedging on. A hedged call may be billed twice.
func WithHedge(h Hedge) Option { return func(c *config) { c.hedge = new(h) } }

// WithObserver adds an observer to those given before.
func WithObserver(o Observer) Option {
	return func(c *config) { c.observers = append(c.observers, o) }
}

// WithClassifier has f review the verdict on every error that a provider
// reports. It must be safe for concurrent use.
func WithClassifier(f func(*APIError, Verdict) Verdict) Option {
	return func(c *config) { c.classifier = f }
}

// WithTokenEstimator replaces [EstimateTokens], which sizes a request for the
// token quota before it is sent. f must be safe for concurrent use.
func WithTokenEstimator(f func(text string) int) Option { return func(c *config) { c.estimate = f } }

// WithEmbedBatchSize sets the most inputs in one embedding request. The default
// is 2,048 for OpenAI, 10 for DashScope and otherwise 100.
func WithEmbedBatchSize(n int) Option { return func(c *config) { c.embedBatch = n } }

// WithMaxReplyBytes sets the size past which a reply, or one event of a stream,
// is an [ErrProtocol]. The default is 64 MiB.
func WithMaxReplyBytes(n int) Option { return func(c *config) { c.maxReply = n } }

// resolve checks every setting and fills in the defaults.
func (c *config) resolve() error {
	c.explicit = explicit{
		read:     c.timeouts.Read != 0,
		attempts: c.retry.MaxAttempts != 0,
		budget:   c.retry.Budget != 0,
		maxWait:  c.retry.MaxWait != 0,
		limit:    c.concurrency.Limit != 0 || c.concurrency.Adaptive,
		openFor:  c.breaker.OpenFor != 0,
		streak:   c.breaker.ConsecutiveFailures > 0,
	}
	endpoints := len(c.given.endpoints)
	err := errors.Join(
		c.resolveEndpoints(),
		c.timeouts.inherit(defaultTimeouts),
		c.retry.resolve(),
		c.concurrency.resolve(endpoints),
		c.breaker.resolve(),
		c.hedge.resolve(),
		checkPrices("WithPrices", c.prices),
		c.spend.resolve(),
		setting("WithEmbedBatchSize", &c.embedBatch, 0),
		setting("WithMaxReplyBytes", &c.maxReply, 64<<20),
	)
	c.maxReply = min(unlimited(c.maxReply), math.MaxInt-1)
	return err
}

// setting replaces a zero by the default, and accepts no negative but Off.
func setting[T int | float64 | time.Duration](name string, v *T, def T) error {
	*v = cmp.Or(*v, def)
	if *v >= 0 || *v == Off {
		return nil
	}
	return fmt.Errorf("%s is %v; use a positive value, zero for the default, or Off", name, *v)
}

// unlimited turns Off into a bound that is never reached.
func unlimited(n int) int {
	if n == Off {
		return math.MaxInt
	}
	return n
}
