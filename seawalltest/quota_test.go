package seawalltest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

func TestQuotaRefills(t *testing.T) {
	for refill, wantMs := range map[seawalltest.Refill]string{
		seawalltest.SlidingWindow: "60000",
		seawalltest.FixedWindow:   "50000",
		seawalltest.TokenBucket:   "20000",
	} {
		virtual(t, seawalltest.Options{Quota: seawalltest.Quota{Requests: 3, Refill: refill}}, func(t *testing.T, p provider) {
			time.Sleep(10 * time.Second)
			p.atOnce(t, 3, plainCall)
			got := p.chat(t.Context(), plainCall)
			equal(t, "wait", got.header.Get("Retry-After-Ms"), wantMs)
			wait, _ := time.ParseDuration(wantMs + "ms")
			time.Sleep(wait - time.Millisecond)
			equal(t, "status just before", p.chat(t.Context(), plainCall).status, 429)
			time.Sleep(time.Millisecond)
			equal(t, "status after the wait", p.chat(t.Context(), plainCall).status, 200)
		})
	}
}

func TestQuotaHeaders(t *testing.T) {
	for style, want := range map[seawalltest.QuotaHeaders]map[string]string{
		seawalltest.AnthropicHeaders: {
			"Retry-After": "60", "Anthropic-Ratelimit-Tokens-Limit": "3000",
			"Anthropic-Ratelimit-Tokens-Remaining": "1000", "Anthropic-Ratelimit-Tokens-Reset": "2000-01-01T00:01:00Z",
		},
		seawalltest.AzureHeaders: {
			"Retry-After": "60", "Retry-After-Ms": "60000", "X-Ratelimit-Limit-Tokens": "3000", "X-Ratelimit-Remaining-Tokens": "1200",
		},
		seawalltest.RetryAfterOnly: {"Retry-After": "60"},
		seawalltest.NoHeaders:      {},
	} {
		virtual(t, seawalltest.Options{Quota: seawalltest.Quota{Tokens: 3000, Headers: style}}, func(t *testing.T, p provider) {
			p.atOnce(t, 1, sized(1800))
			got := p.chat(t.Context(), sized(1800))
			equal(t, "status", got.status, 429)
			for name, value := range want {
				equal(t, name, got.header.Get(name), value)
			}
			for name := range got.header {
				if strings.Contains(name, "Ratelimit") || strings.Contains(name, "Retry") {
					equal(t, name, got.header.Get(name), want[name])
				}
			}
		})
	}
}

func TestCountTokensSetsUsageAndTheCharge(t *testing.T) {
	o := seawalltest.Options{Quota: seawalltest.Quota{Tokens: 1000}, CountTokens: func(text string) int { return len(text) / 8 }}
	virtual(t, o, func(t *testing.T, p provider) {
		inOrder(t, p.chat(t.Context(), sized(100)).body, `"prompt_tokens":50`)
		equal(t, "tokens charged", p.Stats().Tokens, 50)
	})
}
