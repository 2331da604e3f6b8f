package sdks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"google.golang.org/genai"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

const answer = "High tide is at six tonight."

// provide returns a simulated provider that gives the answer, and a bare connection to it.
func provide(t *testing.T, o seawalltest.Options) (*seawalltest.Server, connection) {
	t.Helper()
	o.APIKey = apiKey
	o.Answer = func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Text: answer} }
	p := seawalltest.NewInMemory(o)
	t.Cleanup(p.Close)
	return p, connection{p.URL, &http.Client{Transport: p.Transport()}}
}

// guard returns c with a seawall under it.
func guard(t *testing.T, c connection, opts ...seawall.Option) (*seawall.Client, connection) {
	t.Helper()
	wall := newWall(t, c.url, append(opts, seawall.WithHTTPTransport(c.http.Transport))...)
	return wall, connection{c.url, &http.Client{Transport: wall.Transport()}}
}

// everyWay runs f in virtual time for each protocol, plain and streamed.
func everyWay(t *testing.T, f func(t *testing.T, ask asker, stream bool)) {
	for name, ask := range askers {
		for way, stream := range map[string]bool{"plain": false, "stream": true} {
			t.Run(name+"/"+way, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { f(t, ask, stream) })
			})
		}
	}
}

// outcome puts in a word what the SDK's caller got.
func outcome(text string, err error) string {
	if e, ok := errors.AsType[*seawall.Error](err); ok {
		return seawall.ErrorKind(e)
	}
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return fmt.Sprint(e.StatusCode)
	}
	if e, ok := errors.AsType[*anthropic.Error](err); ok {
		return fmt.Sprint(e.StatusCode)
	}
	if e, ok := errors.AsType[genai.APIError](err); ok {
		return fmt.Sprint(e.Code)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "hangs"
	case err != nil:
		return "error"
	case text != answer:
		return "silently wrong"
	}
	return "answer"
}

// Run with -v to see what each SDK does on its own.
func TestFaults(t *testing.T) {
	type reply = seawalltest.Reply
	times := func(n int, r reply) []reply {
		r.Text = answer
		return slices.Repeat([]reply{r}, n)
	}
	for name, tc := range map[string]struct {
		script        []reply
		plain, stream string // the outcomes under seawall
		requests      int    // for a stream that has had output, always one
	}{
		"healthy":               {nil, "answer", "answer", 1},
		"two 503s":              {times(2, reply{Status: 503}), "answer", "answer", 3},
		"two 529s":              {times(2, reply{Status: 529}), "answer", "answer", 3},
		"two throttles":         {times(2, reply{Status: 429, RetryAfter: 20 * time.Second}), "answer", "answer", 3},
		"two resets":            {times(2, reply{Break: seawalltest.Reset}), "answer", "answer", 3},
		"a hang":                {times(1, reply{Break: seawalltest.Stall}), "answer", "answer", 2},
		"only keep-alives":      {times(1, reply{Delay: time.Hour, KeepAlive: time.Second}), "answer", "answer", 2},
		"an error inside a 200": {times(1, reply{Break: seawalltest.FailEarly}), "answer", "answer", 2},
		"an error midway":       {times(1, reply{Break: seawalltest.FailMidway}), "answer", "server", 2},
		"a cut":                 {times(1, reply{Break: seawalltest.Cut}), "answer", "interrupted", 2},
		"a clean end midway":    {times(1, reply{Break: seawalltest.EndEarly}), "answer", "interrupted", 2},
		"keep-alives midway":    {times(1, reply{Break: seawalltest.StallMidway, KeepAlive: time.Second}), "answer", "read_timeout", 2},
		"garbled":               {times(1, reply{Break: seawalltest.Garble}), "protocol", "protocol", 1},
		"a bad request":         {times(9, reply{Status: 400}), "400", "400", 1},
		"stays down":            {times(9, reply{Status: 503}), "503", "503", 3},
		"always reset":          {times(9, reply{Break: seawalltest.Reset}), "connection", "connection", 3},
		"always fails in a 200": {times(9, reply{Break: seawalltest.FailEarly}), "server", "server", 3},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(t *testing.T, ask asker, stream bool) {
				try := func(p *seawalltest.Server, c connection) string {
					p.Script(tc.script...)
					ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
					defer cancel()
					return outcome(ask(ctx, c, "m", stream))
				}
				bare := try(provide(t, seawalltest.Options{}))
				p, c := provide(t, seawalltest.Options{})
				wall, c := guard(t, c)
				got := try(p, c)
				t.Logf("bare: %s; under seawall: %s", bare, got)

				want := tc.plain
				requests := tc.requests
				if stream && tc.stream != tc.plain {
					want = tc.stream
					requests = 1
				}
				if got != want {
					t.Errorf("got %s, want %s", got, want)
				}
				// Anthropic's SDK drops an event that has no name, and any text that was in it.
				if bare == "answer" && got != bare && name != "garbled" {
					t.Errorf("got %s, where the bare SDK gets the answer", got)
				}
				if n, held := p.Stats().Requests, wall.Stats().InFlight; n != requests || held != 0 {
					t.Errorf("%d requests, want %d; %d slots held", n, requests, held)
				}
			})
		})
	}
}

// The SDKs differ in which of these they outlast, so only the rule is checked.
func TestWhatTheBareSDKOutlastsIsOutlasted(t *testing.T) {
	type reply = seawalltest.Reply
	for name, script := range map[string][]reply{
		"a slow model":       slices.Repeat([]reply{{Text: answer, Delay: 4 * time.Minute}}, 9),
		"a long throttle":    {{Status: 429, RetryAfter: 3 * time.Minute}},
		"two long throttles": {{Status: 429, RetryAfter: 90 * time.Second}, {Status: 429, RetryAfter: 90 * time.Second}},
		"a 408 and a 409":    {{Status: 408}, {Status: 409}},
	} {
		t.Run(name, func(t *testing.T) {
			outlasted := 0
			everyWay(t, func(t *testing.T, ask asker, stream bool) {
				p, c := provide(t, seawalltest.Options{})
				p.Script(script...)
				if outcome(ask(t.Context(), c, "m", stream)) != "answer" {
					return
				}
				outlasted++
				p, c = provide(t, seawalltest.Options{})
				p.Script(script...)
				_, c = guard(t, c)
				if got := outcome(ask(t.Context(), c, "m", stream)); got != "answer" {
					t.Errorf("got %s", got)
				}
			})
			if outlasted == 0 {
				t.Error("no bare SDK outlasts it")
			}
		})
	}
}

func TestSpendCapsAreKept(t *testing.T) {
	everyWay(t, func(t *testing.T, ask asker, stream bool) {
		const answerTokens = 6
		twoAnswers := func(context.Context, string) (float64, error) { return 2 * answerTokens, nil }
		p, c := provide(t, seawalltest.Options{})
		wall, c := guard(t, c, seawall.WithPrices(map[string]seawall.Price{"m": {Output: 1e6}}), seawall.WithSpend(seawall.Spend{Limit: twoAnswers}))
		for _, step := range []struct{ tenant, model, want string }{
			{"ann", "m", "answer"},
			{"ann", "m", "answer"},
			{"ann", "m", "spend_limit"},
			{"bo", "unpriced", "bad_request"},
			{"bo", "m", "answer"},
		} {
			ctx := seawall.WithCallOptions(t.Context(), seawall.CallOptions{Tenant: step.tenant})
			if got := outcome(ask(ctx, c, step.model, stream)); got != step.want {
				t.Errorf("%+v: got %s", step, got)
			}
		}
		spent, err := wall.Spent(t.Context(), "ann")
		if sent, calls := p.Stats().Requests, wall.Stats().Calls; err != nil || spent != 2*answerTokens || sent != 3 || calls != 5 {
			t.Errorf("spent %v, %v; %d requests for %d calls", spent, err, sent, calls)
		}
	})
}

func TestOneModelsOutageSparesTheOthers(t *testing.T) {
	everyWay(t, func(t *testing.T, ask asker, stream bool) {
		p, c := provide(t, seawalltest.Options{})
		_, c = guard(t, c, seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 3, OpenFor: time.Minute}))
		p.SetFaults(seawalltest.Fault{Rate: 1, Model: "down", Status: 503})
		for _, step := range [][2]string{{"down", "503"}, {"down", "circuit_open"}, {"up", "answer"}} {
			if got := outcome(ask(t.Context(), c, step[0], stream)); got != step[1] {
				t.Errorf("the model that is %s: got %s, want %s", step[0], got, step[1])
			}
		}
	})
}

func TestQuotasAreKept(t *testing.T) {
	// Anthropic's headers describe a quota that refills steadily.
	limit := seawalltest.Options{Quota: seawalltest.Quota{Requests: 5, Refill: seawalltest.TokenBucket}}
	for name, opts := range map[string][]seawall.Option{
		"a Quota": {seawall.WithQuota(seawall.Quota{Model: "m", Requests: limiter.PerMinute(4)})},
		"headers": nil,
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(t *testing.T, ask asker, stream bool) {
				p, c := provide(t, limit)
				var throttled int
				watch := seawall.Observer{AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
					if e.StatusCode == http.StatusTooManyRequests {
						throttled++
					}
				}}
				wall, c := guard(t, c, append(opts, seawall.WithObserver(watch))...)
				for range 12 {
					if got := outcome(ask(t.Context(), c, "m", stream)); got != "answer" {
						t.Fatal(got)
					}
				}
				// Gemini sends no such headers, so there only a 429 shows the limit.
				told := opts != nil || wall.Stats().Models[0].RequestsLeft >= 0
				if told != (opts != nil || p.Requests()[0].Header.Get("X-Goog-Api-Key") == "") || (told && throttled > 0) {
					t.Errorf("throttled %d times; the limit was known: %v", throttled, told)
				}
			})
		})
	}
}

func TestUsageIsReported(t *testing.T) {
	everyWay(t, func(t *testing.T, ask asker, stream bool) {
		var done seawall.CallEvent
		p, c := provide(t, seawalltest.Options{})
		p.Script(seawalltest.Reply{Text: answer, CachedTokens: 1})
		_, c = guard(t, c, seawall.WithObserver(seawall.Observer{CallDone: func(_ context.Context, e seawall.CallEvent) { done = e }}))
		if got := outcome(ask(t.Context(), c, "m", stream)); got != "answer" {
			t.Fatal(got)
		}
		u := done.Usage
		if done.Err != nil || done.Model != "m" || done.Stream != stream || u.CompletionTokens != 6 || u.CachedTokens != 1 || u.TotalTokens != u.PromptTokens+6 {
			t.Errorf("reported %+v", done)
		}
	})
}
