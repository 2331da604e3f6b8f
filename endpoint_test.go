package seawall_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// pool is a client over simulated providers, named "a", "b" and so on.
type pool struct {
	*seawall.Client
	servers []*seawalltest.Server
}

// member is one endpoint of a pool, without its name and address.
type member struct {
	seawall.Endpoint
	provider seawalltest.Options
}

func newPool(t *testing.T, members []member, opts ...seawall.Option) pool {
	t.Helper()
	var p pool
	byHost := map[string]http.RoundTripper{}
	for i, m := range members {
		srv := seawalltest.NewInMemory(m.provider)
		t.Cleanup(srv.Close)
		m.Name = string(rune('a' + i))
		m.BaseURL = "http://" + m.Name + ".test/v1"
		byHost[m.Name+".test"] = srv.Transport()
		p.servers = append(p.servers, srv)
		opts = append(opts, seawall.WithEndpoints(m.Endpoint))
	}
	p.Client = mustNew(t, append(opts, seawall.WithModel("test-model"), seawall.WithHTTPTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return byHost[r.URL.Host].RoundTrip(r)
	})))...)
	return p
}

func equals(n int, provider seawalltest.Options) []member {
	return slices.Repeat([]member{{provider: provider}}, n)
}

func (p pool) requests() (counts []int) {
	for _, srv := range p.servers {
		counts = append(counts, srv.Stats().Requests)
	}
	return counts
}

var oneSecond = seawalltest.Options{Delay: time.Second}

func TestRequestsSpreadByWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(2, oneSecond)
		members[1].Weight = 3
		p := newPool(t, members)
		traffic(t, p, 2000, 100*time.Millisecond)
		if got := p.requests(); math.Abs(float64(got[0])-500) > 100 || got[0]+got[1] != 2000 {
			t.Errorf("requests: %v", got)
		}
	})
}

func TestRetryGoesAtOnceToAnotherEndpoint(t *testing.T) {
	for name, reply := range map[string]seawalltest.Reply{
		"500":          {Status: 500},
		"a long pause": {Status: 429, RetryAfter: time.Hour},
		"a bare 429":   {Status: 429},
		"a reset":      {Break: seawalltest.Reset},
		"a bad key":    {Status: 401},
		"no money":     {Status: 402},
		"no model":     {Status: 404},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, call caller) {
				members := equals(2, seawalltest.Options{})
				members[1].Tier = 1
				p := newPool(t, members)
				p.servers[0].Script(reply)
				start := time.Now()
				resp, err := call(t.Context(), p, ask("hi"))
				if err != nil || resp.Meta.Source != "b/test-model" || resp.Meta.Attempts != 2 || resp.Meta.Degraded {
					t.Fatalf("got %+v, %v", resp, err)
				}
				wantElapsed(t, start, 0, 0)
				wantIdle(t, p.Client)
			})
		})
	}
}

func TestFaultOfTheRequestIsNotSentRoundThePool(t *testing.T) {
	for kind, body := range map[error]string{
		seawall.ErrContextLength: `{"error":{"code":"context_length_exceeded","message":"too long"}}`,
		seawall.ErrContentFilter: `{"error":{"code":"content_filter","message":"no"}}`,
		seawall.ErrBadRequest:    `{"error":{"message":"temperature must be under 2"}}`,
	} {
		p := newPool(t, equals(3, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
			return seawalltest.Reply{Status: 400, Body: body}
		}}))
		_, err := p.Chat(t.Context(), ask("hi"))
		if e := wantKind(t, err, kind); e.Attempts != 1 {
			t.Errorf("%v: %d attempts", kind, e.Attempts)
		}
	}
}

func TestRefusedEndpointIsSetAsideAndComesBack(t *testing.T) {
	for _, status := range []int{401, 402, 403, 404, 500} {
		virtual(t, strconv.Itoa(status), func(t *testing.T) {
			p := newPool(t, equals(2, oneSecond))
			p.servers[0].SetFaults(seawalltest.Fault{Rate: 1, Status: status})
			if n := failures(traffic(t, p, 1000, 200*time.Millisecond)); n > 0 || p.requests()[0] > 35 {
				t.Errorf("%d calls failed; requests: %v", n, p.requests())
			}
			s := p.Stats()
			if s.Endpoints[0].SetAside != (status <= 402) || s.Models[0].SetAside != (status != 500) || s.Models[1].SetAside {
				t.Errorf("stats: %+v", s)
			}

			p.servers[0].SetFaults()
			traffic(t, p, 400, 200*time.Millisecond)
			before := p.requests()[0]
			traffic(t, p, 400, 200*time.Millisecond)
			if got := p.requests()[0] - before; got < 150 {
				t.Errorf("once healed it got %d of 400 requests", got)
			}
		})
	}
}

func TestMissingModelLeavesTheEndpointItsOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(2, seawalltest.Options{})
		members[0].provider.Models = []string{"other"}
		members[1].Tier = 1
		p := newPool(t, members)
		for model, want := range map[string]string{"test-model": "b/test-model", "other": "a/other"} {
			for range 3 {
				req := ask("hi")
				req.Model = model
				if resp, err := p.Chat(t.Context(), req); err != nil || resp.Meta.Source != want {
					t.Errorf("%s: got %+v, %v", model, resp, err)
				}
			}
		}
	})
}

func TestEveryKeyRefusedGivesTheRealError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, equals(4, failing(401)))
		for range 20 { // more than the retry budget would pay for
			_, err := p.Chat(t.Context(), ask("hi"))
			if e := wantKind(t, err, seawall.ErrAuth); e.Attempts != 4 {
				t.Errorf("%d attempts", e.Attempts)
			}
		}
		p.servers[2].SetFaults()
		if _, err := p.Chat(t.Context(), ask("hi")); err != nil {
			t.Error(err)
		}
	})
}

func TestCallWaitsOnlyWhenNoEndpointHasRoomAndTakesTheFirstThatFrees(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		members := equals(2, oneSecond)
		members[0].provider.Delay = 10 * time.Second
		members[0].Limit = 2
		members[1].Limit = 1
		members[1].Tier = 1
		p := newPool(t, members)
		start := time.Now()
		errs := together(8, func(int) error { _, err := call(t.Context(), p, ask("hi")); return err })
		if got := p.requests(); matching(errs, nil) != 8 || got[0] != 2 || p.servers[1].Stats().PeakInFlight != 1 {
			t.Errorf("%v; requests: %v", errs, got)
		}
		if last := p.servers[1].Requests()[5].Arrived.Sub(start); last != 5*time.Second {
			t.Errorf("the last request went at %v", last)
		}
		wantIdle(t, p.Client)
	})
}

func TestWhenAllArePausedTheFirstToReturnIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, equals(3, seawalltest.Options{}))
		for i, seconds := range []time.Duration{50, 7, 20} {
			p.servers[i].Script(seawalltest.Reply{Status: 429, RetryAfter: seconds * time.Second})
		}
		start := time.Now()
		if resp, err := p.Chat(t.Context(), ask("hi")); err != nil || resp.Meta.Source != "b/test-model" {
			t.Errorf("got %+v, %v", resp, err)
		}
		wantElapsed(t, start, 7*time.Second, 7*time.Second)
	})
}

func TestEndpointsOfOneAccountSharePausesAndQuotas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		members := equals(3, seawalltest.Options{})
		for i := range members {
			members[i].Account = "org"
			members[i].Tier = min(i, 1)
		}
		members[2].Quotas = []seawall.Quota{{Requests: limiter.PerMinute(100), Factory: l.factory}}
		p := newPool(t, members, seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(100), Factory: l.factory}))
		p.servers[0].Script(seawalltest.Reply{Status: 429, RetryAfter: 10 * time.Second})
		start := time.Now()
		if _, err := p.Chat(t.Context(), ask("hi")); err != nil {
			t.Fatal(err)
		}
		wantElapsed(t, start, 10*time.Second, 11*time.Second)
		if len(l.net) != 2 || l.net["account:org:requests:test-model"] != 1 || l.net["requests:test-model"] != 1 {
			t.Errorf("charged %v", l.net)
		}
	})
}

func TestSpentQuotaOfOneEndpointSendsCallsToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(2, seawalltest.Options{})
		members[0].Quotas = []seawall.Quota{{Requests: limiter.PerMinute(2), Tokens: limiter.PerMinute(100)}}
		members[1].Quotas = []seawall.Quota{{Requests: limiter.PerMinute(8)}}
		p := newPool(t, members)
		large := ask("hi")
		large.MaxTokens = 1000
		if resp, err := p.Chat(t.Context(), large); err != nil || resp.Meta.Source != "b/test-model" {
			t.Errorf("a request too large for one: %+v, %v", resp, err)
		}
		errs := arrive(t, p, 12, 0, 10*time.Second)
		if got := p.requests(); !slices.Equal(got, []int{2, 8}) || matching(errs, seawall.ErrRateLimited) != 3 {
			t.Errorf("requests: %v; errors: %v", got, errs)
		}
	})
}

func TestAffinityStaysAndGivesWayUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, equals(4, oneSecond))
		turn := func(conversation int) string {
			req := ask("hi")
			req.Options.Affinity = "conversation " + strconv.Itoa(conversation)
			resp, err := p.Chat(t.Context(), req)
			if err != nil {
				t.Error(err)
				return ""
			}
			return resp.Meta.Source
		}
		homes := map[string]bool{}
		for conversation := range 40 {
			home := turn(conversation)
			homes[home] = true
			if again := turn(conversation); again != home {
				t.Errorf("conversation %d moved from %s to %s", conversation, home, again)
			}
		}
		if len(homes) != 4 {
			t.Errorf("conversations live at %v", homes)
		}

		var used sync.Map
		together(100, func(int) error { used.Store(turn(0), true); return nil })
		places := 0
		for range used.Range {
			places++
		}
		if places != 2 {
			t.Errorf("a busy key went to %d endpoints", places)
		}
	})
}

func TestSignedConversationStaysAtItsAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const signed = `{"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"},` +
			`"extra_content":{"google":{"thought_signature":"sealed"}}}]}}]}`
		p := newPool(t, equals(4, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Body: signed} }}))
		first, err := p.Chat(t.Context(), ask("hi"))
		if err != nil {
			t.Fatal(err)
		}
		req := ask("hi")
		req.Messages = append(req.Messages, first.Message(), seawall.ToolResult("1", "done"))
		for i := range 20 {
			req.Options.Affinity = strconv.Itoa(i)
			if resp, err := p.Chat(t.Context(), req); err != nil || resp.Meta.Source != first.Meta.Source {
				t.Fatalf("it began at %s, and then got %+v, %v", first.Meta.Source, resp, err)
			}
		}

		home := p.servers[first.Meta.Source[0]-'a']
		home.SetFaults(seawalltest.Fault{Rate: 1, Status: 500})
		if _, err := p.Chat(t.Context(), req); err != nil {
			t.Fatal(err)
		}
		for _, srv := range p.servers {
			if all := srv.Requests(); len(all) > 0 && strings.Contains(string(all[len(all)-1].Body), "sealed") != (srv == home) {
				t.Errorf("sent %s", all[len(all)-1].Body)
			}
		}
	})
}

func TestHedgeGoesToAnotherEndpoint(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		members := equals(2, oneSecond)
		members[0].provider.Delay = 20 * time.Second
		members[1].Tier = 1
		members[1].Models = map[string]string{"test-model": "deployment"}
		p := newPool(t, members, hedgeAtOneSecond)
		resp, err := call(t.Context(), p, ask("hi"))
		if err != nil || resp.Meta.Source != "b/test-model" || p.servers[1].Requests()[0].Model != "deployment" {
			t.Errorf("got %+v, %v", resp, err)
		}
		wantIdle(t, p.Client)
	})
}

func TestCallsOwnHeadersStayOnTheFirstAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(2, seawalltest.Options{APIKey: "house"})
		members[0].APIKey = "house"
		members[1].APIKey = "house"
		p := newPool(t, members)
		req := ask("hi")
		req.Options.Header = http.Header{"Authorization": {"Bearer tenant"}}
		for range 10 {
			_, err := p.Chat(t.Context(), req)
			wantKind(t, err, seawall.ErrAuth)
		}
		if got := p.requests(); got[1] != 0 || p.Stats().Endpoints[0].SetAside {
			t.Errorf("requests: %v; stats: %+v", got, p.Stats())
		}

		// While such a call waits out its account's pause, the others go on.
		req.Options.Header = http.Header{"X-Trace": {"1"}}
		p.servers[0].Script(seawalltest.Reply{Status: 429, RetryAfter: time.Minute})
		together(3, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second)
			ctx, next := t.Context(), req
			if i == 2 {
				ctx, next = within(t, time.Second), ask("hi")
			}
			if _, err := p.Chat(ctx, next); err != nil {
				t.Errorf("call %d: %v", i, err)
			}
			return nil
		})
	})
}

func TestOneEmbedNeverMixesModels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(3, oneSecond)
		for i, name := range []string{"small", "small", "large"} {
			members[i].Models = map[string]string{"test-model": name}
		}
		for range 10 {
			p := newPool(t, members, seawall.WithEmbedBatchSize(1))
			if _, err := p.Embed(t.Context(), seawall.EmbedRequest{Input: slices.Repeat([]string{"text"}, 40)}); err != nil {
				t.Fatal(err)
			}
			if got := p.requests(); got[2] != 40 && (got[2] != 0 || got[0] == 0 || got[1] == 0) {
				t.Errorf("requests: %v", got)
			}
		}
	})
}

func TestModelThatNoEndpointServesIsNamed(t *testing.T) {
	members := equals(2, seawalltest.Options{})
	members[0].Models = map[string]string{"small": "s"}
	members[1].Models = map[string]string{"large": "l", "small": "s"}
	p := newPool(t, members)
	_, err := p.Chat(t.Context(), ask("hi"))
	wantText(t, wantKind(t, err, seawall.ErrBadRequest), `"test-model"`, "Models")
	if got, err := p.Models(t.Context()); err != nil || !slices.Equal(got, []seawall.Model{{ID: "small"}, {ID: "large"}}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestEndpointsShowByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(2, seawalltest.Options{Quota: seawalltest.Quota{Requests: 10}})
		members[0].provider.APIKey = "not given"
		members[1].Tier = 1
		members[1].Limit = 7
		var seen []string
		p := newPool(t, members, seawall.WithObserver(seawall.Observer{
			AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
				if e.Operation == "chat" {
					seen = append(seen, e.Endpoint+" at "+e.Host)
				}
			},
		}))
		if _, err := p.Chat(t.Context(), ask("hi")); err != nil || !slices.Equal(seen, []string{"a at a.test", "b at b.test"}) {
			t.Errorf("%v after %q", err, seen)
		}
		s := p.Stats()
		if s.Limit != 100 || s.Endpoints[1] != (seawall.EndpointStats{Name: "b", Host: "b.test", Limit: 7}) ||
			s.Models[1].Endpoint != "b" || s.Models[1].RequestsLeft != 9 || s.Models[1].TokensLeft != -1 {
			t.Errorf("stats: %+v", s)
		}

		health := p.EndpointHealth(t.Context())
		if err := p.Health(t.Context()); err != nil || !errors.Is(health["a"], seawall.ErrAuth) || health["b"] != nil || len(health) != 2 {
			t.Errorf("Health: %v; each: %v", err, health)
		}
		p.servers[1].SetFaults(seawalltest.Fault{Rate: 1, Status: 503})
		wantText(t, wantKind(t, p.Health(t.Context()), seawall.ErrAuth, seawall.ErrServer), "a: the key failed", "b: the server failed")
	})
}

func TestAdaptiveFindsALimitForEachEndpoint(t *testing.T) {
	inMostRuns(t, func(t *testing.T) bool {
		members := equals(2, seawalltest.Options{Delay: time.Second, Capacity: 8, Keep: -1})
		members[1].provider.Capacity = 40
		p := newPool(t, members, seawall.WithConcurrency(seawall.Concurrency{Adaptive: true, Limit: 16}))
		// A limit keeps moving round the capacity, so the test takes its mean.
		var small, large float64
		var wg sync.WaitGroup
		wg.Go(func() {
			const samples = 60
			time.Sleep(time.Minute)
			for range samples {
				time.Sleep(time.Second)
				s := p.Stats()
				small += float64(s.Endpoints[0].Limit) / samples
				large += float64(s.Endpoints[1].Limit) / samples
			}
		})
		together(200, func(int) error {
			for range 30 {
				_, _ = p.Chat(t.Context(), ask("hi"))
			}
			return nil
		})
		wg.Wait()
		if failed := p.Stats().Failures; failed > 0 {
			t.Errorf("%d failures", failed)
		}
		t.Logf("mean limits of %.1f and %.1f", small, large)
		return small >= 8 && small <= 24 && large >= 40 && large <= 120
	})
}

func TestBadEndpointsAreNamed(t *testing.T) {
	good := seawall.Endpoint{BaseURL: "http://a.test/v1", APIKey: hiddenKey}
	with := func(change func(*seawall.Endpoint)) []seawall.Option {
		e := good
		change(&e)
		return []seawall.Option{seawall.WithEndpoints(e, e)}
	}
	for want, opts := range map[string][]seawall.Option{
		"at least one":     {seawall.WithEndpoints()},
		"WithAPIKey":       {seawall.WithEndpoints(good), seawall.WithAPIKey(hiddenKey)},
		"WithHeader":       {seawall.WithHeader("A", "b"), seawall.WithEndpoints(good)},
		"Endpoint.BaseURL": with(func(e *seawall.Endpoint) { e.BaseURL = "" }),
		"Endpoint.APIKey":  with(func(e *seawall.Endpoint) { e.APIKey += "\nmore" }),
		"Endpoint.Name":    with(func(e *seawall.Endpoint) { e.Name = "twin" }),
		"Endpoint.Weight":  with(func(e *seawall.Endpoint) { e.Weight = -1 }),
		"Endpoint.Limit":   with(func(e *seawall.Endpoint) { e.Limit = -2 }),
		"Endpoint.Models":  with(func(e *seawall.Endpoint) { e.Models = map[string]string{} }),
		"Endpoint.Header":  with(func(e *seawall.Endpoint) { e.Header = http.Header{"Key": {hiddenKey + "\nA: b"}} }),
		"two quotas": with(func(e *seawall.Endpoint) {
			e.Account = "org"
			e.Quotas = []seawall.Quota{{Requests: limiter.PerMinute(1)}}
		}),
	} {
		t.Setenv("OPENAI_BASE_URL", "http://env.test/v1")
		_, err := seawall.New(opts...)
		wantText(t, err, want)
		wantNoKey(t, err)
	}
}

func TestEndpointsGetUniqueNamesAndNoKeyFromTheEnvironment(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "sk-env")
	e := seawall.Endpoint{BaseURL: "http://a.test/v1"}
	if r := requestSent(t, seawall.WithEndpoints(e)); r.Header.Get("Authorization") != "" {
		t.Errorf("sent %v", r.Header)
	}
	s := mustNew(t, seawall.WithEndpoints(e, e)).Stats()
	if s.Endpoints[0].Name != "a.test" || s.Endpoints[1].Name != "a.test#2" {
		t.Errorf("stats: %+v", s)
	}
}

func TestEndpointPrintsWithoutItsSecrets(t *testing.T) {
	e := seawall.Endpoint{BaseURL: "http://u:hidden@a.test/v1?key=hidden", APIKey: hiddenKey, Header: http.Header{"Api-Key": {hiddenKey}}} //nolint:gosec // a made-up secret
	c := mustNew(t, seawall.WithEndpoints(e))
	for _, v := range []any{c, c.Stats()} {
		wantNoKey(t, v)
	}
	// fmt calls no method for %p, which is not a verb for a struct.
	wantHidden(t, "v +v #v s q x d t f c T", e, &e, []seawall.Endpoint{e}, struct{ Public seawall.Endpoint }{e})
}
