package pacer

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/seawalltest"
)

// saturate sends all that a Pacer allows for six windows, ten at once at most. It
// returns the shares of the requests that were refused and of the quota that was used.
// rename gives the name under which the Pacer sees each header, or none.
func saturate(t *testing.T, q seawalltest.Quota, rename func(string) string) (refused, used float64) {
	const windows = 6
	server := seawalltest.NewInMemory(seawalltest.Options{Quota: q, Delay: q.Window / 60, Sigma: 0.3, Keep: -1})
	defer server.Close()
	p := New(2 * time.Minute)
	send := func(mark Mark, cost Cost) {
		body := fmt.Sprintf(`{"model":"m","max_tokens":%d,"messages":[{"role":"user","content":%q}]}`,
			cost.Output, strings.Repeat("word", cost.Input))
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/chat/completions", strings.NewReader(body))
		reply, err := server.Transport().RoundTrip(request)
		if err != nil {
			t.Error(err)
			return
		}
		defer reply.Body.Close()
		h := http.Header{}
		for name, values := range reply.Header {
			h[rename(name)] = values
		}
		if reply.StatusCode == http.StatusOK {
			p.Observe(mark, h)
		} else {
			p.Throttle(mark, h, dialect.Wait(&dialect.Failure{}, h, true), time.Second/2)
		}
	}

	var wg sync.WaitGroup
	slots := make(chan struct{}, 10)
	sizes := rand.New(rand.NewPCG(1, 2))
	end := time.Now().Add(windows*q.Window - time.Millisecond)
	cost := Cost{Input: 300, Output: 1}
	for time.Now().Before(end) {
		mark, wait := p.Take(cost)
		if wait > 0 {
			time.Sleep(min(wait, q.Window/100)) // a reply may shorten the wait
			continue
		}
		sent := cost
		slots <- struct{}{}
		wg.Go(func() {
			send(mark, sent)
			<-slots
		})
		cost.Input = 50 + sizes.IntN(500)
		time.Sleep(q.Window / 500)
	}
	wg.Wait()

	stats := server.Stats()
	used = float64(stats.Requests-stats.Throttled) / float64(windows*q.Requests)
	if q.Tokens > 0 {
		used = float64(stats.Tokens) / float64(windows*q.Tokens)
	}
	return float64(stats.Throttled) / float64(stats.Requests), used
}

func TestHeadersKeepAQuotaFullWithFewRefusals(t *testing.T) {
	unchanged := func(name string) string { return name }
	perMinute := func(name string) string {
		if strings.HasPrefix(name, "X-Ratelimit-") {
			return name + "-Minute"
		}
		return name
	}
	onlyRemaining := func(name string) string {
		if strings.HasPrefix(name, "X-Ratelimit-Limit-") {
			return ""
		}
		return name
	}
	const sliding, fixed, bucket = seawalltest.SlidingWindow, seawalltest.FixedWindow, seawalltest.TokenBucket
	for _, tc := range []struct {
		name    string
		headers seawalltest.QuotaHeaders
		refill  seawalltest.Refill
		window  time.Duration
		rename  func(string) string
	}{
		{"OpenAI, sliding", seawalltest.VendorHeaders, sliding, time.Minute, unchanged},
		{"OpenAI, fixed", seawalltest.VendorHeaders, fixed, time.Minute, unchanged},
		{"OpenAI, bucket", seawalltest.VendorHeaders, bucket, time.Minute, unchanged},
		{"Anthropic", seawalltest.AnthropicHeaders, bucket, time.Minute, unchanged},
		{"Azure, sliding", seawalltest.AzureHeaders, sliding, time.Minute, unchanged},
		{"Azure, fixed", seawalltest.AzureHeaders, fixed, time.Minute, unchanged},
		{"Azure, bucket", seawalltest.AzureHeaders, bucket, time.Minute, unchanged},
		{"Azure, ten seconds", seawalltest.AzureHeaders, sliding, 10 * time.Second, unchanged},
		{"Azure, one second", seawalltest.AzureHeaders, sliding, time.Second, unchanged},
		{"Azure, one second, fixed", seawalltest.AzureHeaders, fixed, time.Second, unchanged},
		{"Azure, one second, bucket", seawalltest.AzureHeaders, bucket, time.Second, unchanged},
		{"Azure, no limit", seawalltest.AzureHeaders, sliding, time.Minute, onlyRemaining},
		{"per minute", seawalltest.VendorHeaders, sliding, time.Minute, perMinute},
		{"per minute, no reset", seawalltest.AzureHeaders, sliding, time.Minute, perMinute},
		{"per minute, no reset, fixed", seawalltest.AzureHeaders, fixed, time.Minute, perMinute},
		{"per minute, no reset, bucket", seawalltest.AzureHeaders, bucket, time.Minute, perMinute},
	} {
		for unit, q := range map[string]seawalltest.Quota{"requests": {Requests: 60}, "tokens": {Tokens: 20_000}} {
			q.Headers = tc.headers
			q.Refill = tc.refill
			q.Window = tc.window
			t.Run(tc.name+", "+unit, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					refused, used := saturate(t, q, tc.rename)
					mostRefused := 0.03
					if tc.name == "Azure, bucket" {
						mostRefused = 0.25 // nothing but refusals shows its rate
					}
					if refused > mostRefused || used < 0.9 {
						t.Errorf("%.1f%% refused and %.0f%% used", 100*refused, 100*used)
					}
				})
			})
		}
	}
}

// reading returns OpenAI's headers for a quota of requests.
func reading(limit, remaining int, reset string) http.Header {
	return http.Header{
		"X-Ratelimit-Limit-Requests":     {strconv.Itoa(limit)},
		"X-Ratelimit-Remaining-Requests": {strconv.Itoa(remaining)},
		"X-Ratelimit-Reset-Requests":     {reset},
	}
}

// answer passes one request through p, whose reply has those headers.
func answer(p *Pacer, cost Cost, h http.Header) Mark {
	mark, _ := p.Take(cost)
	p.Observe(mark, h)
	return mark
}

func TestRoomCountsWhatWasSentSinceTheReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(time.Minute)
		if got := p.Room(); got != (Room{Requests: -1, Tokens: -1, Share: 1}) {
			t.Errorf("before any reply: %+v", got)
		}
		answer(p, Cost{}, reading(10, 6, "30s"))
		p.Take(Cost{})
		if got := p.Room(); got != (Room{Requests: 5, Tokens: -1, Share: 0.5}) {
			t.Errorf("after one more request: %+v", got)
		}
		time.Sleep(31 * time.Second)
		if got := p.Room(); got.Requests != 10 {
			t.Errorf("after the reset: %+v", got)
		}
	})
}

// The quota is ten requests in any second, and its headers give no reset. A client that
// waits for as long as it guesses never sees that the guess is too long.
func TestGuessAtAWindowDoesNotGrowWith429sOfAnotherCause(t *testing.T) {
	const limit, seconds = 10, 300
	for _, tc := range []struct {
		refuseEvery   int
		refusalsCount bool // against the quota
	}{{13, false}, {13, true}, {41, false}, {41, true}} {
		synctest.Test(t, func(t *testing.T) {
			p := New(time.Minute)
			end := time.Now().Add(seconds * time.Second)
			var counted []time.Time
			sent, answered := 0, 0
			for time.Now().Before(end) {
				mark, wait := p.Take(Cost{MayProbe: true})
				if wait > 0 {
					time.Sleep(wait)
					continue
				}
				sent++
				counted = slices.DeleteFunc(counted, func(at time.Time) bool { return time.Since(at) >= time.Second })
				switch {
				case len(counted) == limit:
					p.Throttle(mark, reading(limit, 0, ""), time.Second-time.Since(counted[0]), 0)
				case sent%tc.refuseEvery != 0:
					answered++
					counted = append(counted, time.Now())
					p.Observe(mark, reading(limit, limit-len(counted), ""))
				case tc.refusalsCount:
					counted = append(counted, time.Now())
					p.Throttle(mark, reading(limit, limit-len(counted), ""), 2*time.Second, 0)
				default:
					p.Throttle(mark, nil, 2*time.Second, 0)
				}
			}
			if used := float64(answered) / (seconds * limit); used < 0.85 {
				t.Errorf("%+v: %.2f of the quota was used", tc, used)
			}
		})
	}
}

func TestNoHeaderHoldsLongerThanMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(time.Minute)
		answer(p, Cost{}, reading(1000, 0, "24h"))
		if wait := p.Wait(Cost{}); wait != time.Minute {
			t.Errorf("the wait is %v", wait)
		}
	})
}

func TestPlaceholdersHoldNothingBack(t *testing.T) {
	for _, h := range []http.Header{reading(-1, -1, "0"), reading(0, 0, "30s")} {
		p := New(time.Minute)
		answer(p, Cost{}, h)
		if wait := p.Wait(Cost{}); wait != 0 {
			t.Errorf("%v: the wait is %v", h, wait)
		}
	}
}

func TestQuotaThatIsNoLongerReportedIsForgotten(t *testing.T) {
	p := New(time.Minute)
	answer(p, Cost{}, reading(10, 1, "30s"))
	answer(p, Cost{}, nil)
	if wait := p.Wait(Cost{}); wait != 0 {
		t.Errorf("the wait is %v", wait)
	}
}

func TestAnthropicChargesWhatIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := http.Header{}
		for _, name := range []string{"input-tokens", "output-tokens"} {
			h.Set("anthropic-ratelimit-"+name+"-limit", "50000")
			h.Set("anthropic-ratelimit-"+name+"-remaining", "3000")
			h.Set("anthropic-ratelimit-"+name+"-reset", time.Now().Add(time.Minute).Format(time.RFC3339))
		}
		large := Cost{Input: 20_000, Output: 8000}
		for uncached, wantWait := range map[int]bool{1000: false, 20_000: true} {
			p := New(time.Minute)
			p.Used(answer(p, large, h), large.Input, large.Input-uncached, 200)
			if wait := p.Wait(large); (wait > 0) != wantWait {
				t.Errorf("with %d tokens not cached, the wait is %v", uncached, wait)
			}
		}
	})
}

func TestEstimatesAreScaledToThePromptsThatWereReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := http.Header{}
		h.Set("x-ratelimit-limit-tokens", "50000")
		h.Set("x-ratelimit-remaining-tokens", "1500")
		h.Set("x-ratelimit-reset-tokens", "1m")
		cost := Cost{Input: 2000}
		for reported, wantWait := range map[int]bool{1000: false, 2000: true} {
			p := New(time.Minute)
			p.Used(answer(p, cost, h), reported, 0, 200)
			if wait := p.Wait(cost); (wait > 0) != wantWait {
				t.Errorf("with prompts of %d tokens, the wait is %v", reported, wait)
			}
		}
	})
}

func TestLedgerIsBounded(t *testing.T) {
	p := New(time.Minute)
	first := answer(p, Cost{}, reading(1e9, 1e9-1, "1s"))
	for range 2 * maxEntries {
		p.Take(Cost{})
	}
	if n := len(p.ledger.entries); n > maxEntries {
		t.Errorf("%d entries", n)
	}
	if p.Observe(first, reading(1e9, 0, "1s")) {
		t.Error("the reply to a forgotten request was used")
	}
}
