package seawalltest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A Quota limits each model's traffic. A request is charged on arrival for its
// prompt's tokens plus its max_tokens, with no refund. One that does not fit is
// not charged and gets a 429.
type Quota struct {
	Requests, Tokens int           // zero is unlimited
	Window           time.Duration // a minute by default
	Refill           Refill        // SlidingWindow by default
	Headers          QuotaHeaders  // VendorHeaders by default
}

// A Refill is a way for a spent [Quota] to come back.
type Refill int

// The ways for a quota to come back.
const (
	SlidingWindow Refill = iota // each charge, one Window after it was made
	FixedWindow                 // all of it, at each multiple of Window on the clock
	TokenBucket                 // steadily, as at Anthropic
)

// QuotaHeaders say what a provider tells about its [Quota]. Headers give the
// state on arrival, and a reset is when the whole quota will be back.
type QuotaHeaders int

// What a provider may tell about its quota. With all but NoHeaders, a 429 says
// when the request would fit.
const (
	// VendorHeaders are those of the vendor whose API was called. OpenAI's are
	// X-Ratelimit-{Limit,Remaining,Reset}-{Requests,Tokens}, with Retry-After-Ms
	// and Retry-After. Gemini has none, and puts the wait in the error's body.
	VendorHeaders QuotaHeaders = iota
	// AnthropicHeaders are Anthropic-Ratelimit-{Requests,Tokens}-{Limit,Remaining,Reset}
	// and Retry-After. Times are whole seconds and remaining tokens whole thousands.
	AnthropicHeaders
	// AzureHeaders are OpenAI's without the resets.
	AzureHeaders
	// RetryAfterOnly is Retry-After, in whole seconds, and nothing else.
	RetryAfterOnly
	// NoHeaders is a bare 429.
	NoHeaders
)

func (q Quota) check() {
	require(q.Requests >= 0 && q.Tokens >= 0 && q.Window >= 0, "Options.Quota must not be negative")
	require(q.Refill >= SlidingWindow && q.Refill <= TokenBucket, "Quota.Refill must be one of the Refill constants")
	require(q.Headers >= VendorHeaders && q.Headers <= NoHeaders, "Quota.Headers must be one of the QuotaHeaders constants")
}

// An allowance is one model's limit on requests or on tokens.
type allowance struct {
	meter
	unit  string // as in a header's name
	limit int
}

const (
	requestsUnit = "Requests"
	tokensUnit   = "Tokens"
)

func (a allowance) cost(c *call) int {
	if a.unit == requestsUnit {
		return 1
	}
	return c.cost()
}

func (c *call) cost() int { return c.promptTokens + c.MaxTokens }

// allowances returns a model's limits. s.mu is held.
func (s *Server) allowances(model string, now time.Time) []allowance {
	if known, ok := s.quotas[model]; ok {
		return known
	}
	maps.DeleteFunc(s.quotas, func(_ string, all []allowance) bool {
		for _, a := range all {
			if a.wait(now, a.limit) > 0 {
				return false
			}
		}
		return true
	})
	q := s.opts.Quota
	var all []allowance
	if q.Requests > 0 {
		all = append(all, allowance{newMeter(q, q.Requests), requestsUnit, q.Requests})
	}
	if q.Tokens > 0 {
		all = append(all, allowance{newMeter(q, q.Tokens), tokensUnit, q.Tokens})
	}
	s.quotas[model] = all
	return all
}

// charge books c against its model's quota, or refuses it. s.mu is held.
func (s *Server) charge(c *call, header http.Header) (reply Reply, refused bool) {
	q := s.opts.Quota
	if q.Requests == 0 && q.Tokens == 0 {
		return Reply{}, false
	}
	now := c.Arrived
	all := s.allowances(c.Model, now)
	var wait time.Duration
	for _, a := range all {
		wait = max(wait, a.wait(now, min(a.cost(c), a.limit)))
	}

	switch {
	case q.Tokens > 0 && c.cost() > q.Tokens:
		reply = c.refusal(http.StatusTooManyRequests, rateLimited,
			fmt.Sprintf("Request too large for %s on tokens: Limit %d, Requested %d.", c.Model, q.Tokens, c.cost()))
		s.stats.Throttled++
	case wait > 0:
		reply = c.throttle(q.Headers, wait, header)
		s.stats.Throttled++
	default:
		for _, a := range all {
			a.take(now, a.cost(c))
		}
		s.stats.Tokens += int64(c.cost())
	}
	for _, a := range all {
		a.report(cmp.Or(q.Headers, c.vendor.quotaHeaders), now, header)
	}
	return reply, reply.failed()
}

// throttle returns a 429 that tells of the wait as the Quota asks.
func (c *call) throttle(asked QuotaHeaders, wait time.Duration, header http.Header) Reply {
	p := problem{status: http.StatusTooManyRequests, code: rateLimited, message: "Rate limit reached for " + c.Model + "."}
	if asked != NoHeaders {
		p.wait = wait // for a vendor that puts it in the body
	}
	reply := c.vendor.reply(c, p)
	switch cmp.Or(asked, c.vendor.quotaHeaders) {
	case VendorHeaders, AzureHeaders:
		reply.RetryAfter = wait
	case AnthropicHeaders, RetryAfterOnly:
		header.Set("Retry-After", wholeSeconds(wait))
	case NoHeaders:
	}
	return reply
}

// report describes the allowance in headers of the given style.
func (a allowance) report(style QuotaHeaders, now time.Time, header http.Header) {
	remaining := a.remaining(now)
	reset := a.wait(now, a.limit)
	switch style {
	case VendorHeaders, AzureHeaders:
		header.Set("X-Ratelimit-Limit-"+a.unit, strconv.Itoa(a.limit))
		header.Set("X-Ratelimit-Remaining-"+a.unit, strconv.Itoa(remaining))
		if style == VendorHeaders {
			header.Set("X-Ratelimit-Reset-"+a.unit, (reset + time.Millisecond - 1).Truncate(time.Millisecond).String())
		}
	case AnthropicHeaders:
		if a.unit == tokensUnit {
			remaining = min((remaining+500)/1000*1000, a.limit)
		}
		prefix := "anthropic-ratelimit-" + strings.ToLower(a.unit)
		header.Set(prefix+"-limit", strconv.Itoa(a.limit))
		header.Set(prefix+"-remaining", strconv.Itoa(remaining))
		header.Set(prefix+"-reset", now.Add(reset+time.Second-1).UTC().Format(time.RFC3339))
	case RetryAfterOnly, NoHeaders:
	}
}
