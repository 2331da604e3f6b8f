package httplimit_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/httplimit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A call is a request to a site, which takes its tier, key and cost from headers.
type call struct {
	tier        limiter.Priority
	key, ticket string
	cost        int
}

type reply struct {
	*httptest.ResponseRecorder
	took time.Duration
}

func (r reply) ticket() string { return r.Header().Get(httplimit.TicketHeader) }

func (r reply) wait() time.Duration {
	seconds, _ := strconv.Atoi(r.Header().Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

// String gives the status, then Limit, Remaining, Reset and Retry-After.
func (r reply) String() string {
	words := []string{strconv.Itoa(r.Code)}
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"} {
		words = append(words, cmp.Or(r.Header().Get(name), "-"))
	}
	return strings.Join(words, " ")
}

type site struct {
	t *testing.T
	http.Handler
}

func says(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

func newSite(t *testing.T, l limiter.Limiter, o httplimit.Options) site {
	t.Helper()
	number := func(r *http.Request, name string) int {
		n, _ := strconv.Atoi(r.Header.Get(name))
		return n
	}
	o.Key = func(r *http.Request) string { return r.Header.Get("Key") }
	o.Cost = func(r *http.Request) int { return number(r, "Cost") }
	o.Priority = func(r *http.Request) limiter.Priority { return limiter.Priority(number(r, "Tier")) }
	m, err := httplimit.New(l, o)
	if err != nil {
		t.Fatal(err)
	}
	return site{t, m.Wrap(says("fresh"))}
}

func (s site) send(c call) reply { return s.sendUntil(s.t.Context(), c) }

func (s site) sendUntil(ctx context.Context, c call) reply {
	r, w, start := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), httptest.NewRecorder(), time.Now()
	r.Header.Set("Key", c.key)
	r.Header.Set("Cost", strconv.Itoa(c.cost))
	r.Header.Set("Tier", strconv.Itoa(int(c.tier)))
	r.Header.Set(httplimit.TicketHeader, c.ticket)
	s.ServeHTTP(w, r)
	return reply{w, time.Since(start)}
}

// start sends c and lets it take its place in the queue.
func (s site) start(c call) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- s.send(c) }()
	synctest.Wait()
	return done
}

func (s site) expect(c call, want string) reply {
	s.t.Helper()
	got := s.send(c)
	if !strings.HasPrefix(got.String(), want) {
		s.t.Errorf("%+v: got %v, want %s", c, got, want)
	}
	return got
}

// served sends c n times and returns how many got 200.
func (s site) served(c call, n int) (count int) {
	for range n {
		if s.send(c).Code == http.StatusOK {
			count++
		}
	}
	return count
}

func must[L any](l L, err error) L {
	if err != nil {
		panic(err)
	}
	return l
}

func slidingLog(n int, per time.Duration) limiter.Limiter {
	return must(limiter.NewSlidingLog(limiter.Rate{N: n, Per: per}))
}

// plain hides all of a limiter but Allow.
type plain struct{ limiter.Limiter }

func TestHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, slidingLog(5, time.Minute), httplimit.Options{})
		s.expect(call{cost: 2}, "200 5 3 60 -")
		time.Sleep(10500 * time.Millisecond)
		s.expect(call{cost: 2}, "200 5 1 60 -")
		if got := s.expect(call{cost: 2}, "429 5 1 60 50"); got.ticket() != "" || strings.Contains(got.Body.String(), "fresh") {
			t.Errorf("a Normal request got ticket %q and body %q", got.ticket(), got.Body)
		}
		s.expect(call{cost: -3}, "200 5 0")
		s.expect(call{cost: 6}, "413")
		s.expect(call{cost: math.MaxInt, tier: limiter.Critical}, "413")
		s.expect(call{key: "another"}, "200 5 4")
		s.expect(call{key: "addr:192.0.2.1"}, "200 5 4") // httptest's client
	})
}

type limiterFunc func(limiter.Request) (limiter.Decision, error)

func (f limiterFunc) Allow(_ context.Context, r limiter.Request) (limiter.Decision, error) {
	return f(r)
}

func TestClientAddress(t *testing.T) {
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("fe80::/10")}
	for _, c := range []struct{ peer, header, lines, want string }{
		{"192.0.2.1:80", "", "198.51.100.7", "192.0.2.1"},
		{"[::ffff:192.0.2.1]:80", "", "", "192.0.2.1"},
		{"[2001:db8:1:2:3::4]:80", "", "", "2001:db8:1:2::/64"},
		{"10.0.0.1:80", "", "", "10.0.0.1"},
		{"10.0.0.1:80", "", "203.0.113.9, 198.51.100.7, 10.2.2.2", "198.51.100.7"},
		{"10.0.0.1:80", "", "203.0.113.9\n198.51.100.7:4711,\n\n10.2.2.2", "198.51.100.7"},
		{"10.0.0.1:80", "", "203.0.113.9, unknown", "10.0.0.1"},
		{"10.0.0.1:80", "", "10.3.3.3,10.2.2.2", "10.3.3.3"},
		{"[fe80::1%eth0]:80", "", "[2001:db8::1]", "2001:db8::/64"},
		{"@", "", "198.51.100.7", "198.51.100.7"},
		{"10.0.0.1:80", "x-real-ip", "198.51.100.7", "198.51.100.7"},
		{"10.0.0.1:80", "forwarded", `for="203.0.113.9, proto=https; For="[2001:db8::1]:4711", for=10.2.2.2`, "2001:db8::/64"},
		{"10.0.0.1:80", "Forwarded", "for=203.0.113.9, for=_hidden", "10.0.0.1"},
		{"10.0.0.1:80", "Forwarded", `for=192.0.2.1;host="a,for=198.51.100.1"`, "192.0.2.1"},
		{"10.0.0.1:80", "Forwarded", `host="a;for=198.51.100.1;";for=192.0.2.1`, "192.0.2.1"},
		{"10.0.0.1:80", "Forwarded", `for=192.0.2.1;host="a\",for=198.51.100.1;b=\""`, "192.0.2.1"},
		{"10.0.0.1:80", "Forwarded", `for=198.51.100.1;a="b, for=192.0.2.1;host="c\\"`, "192.0.2.1"},
		{"10.0.0.1:80", "Forwarded", `for=192.0.2.1;host=a;for=198.51.100.1`, "10.0.0.1"},
		{"10.0.0.1:80", "Forwarded", `for=198.51.100.1, for=192.0.2.1;host="a,b", for=10.2.2.2;host=",;"`, "192.0.2.1"},
		{"10.0.0.1:80", "", `198.51.100.1", 192.0.2.1`, "192.0.2.1"},
	} {
		var got string
		l := limiterFunc(func(r limiter.Request) (limiter.Decision, error) {
			got = r.Key
			return limiter.Decision{Allowed: true}, nil
		})
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		r.RemoteAddr = c.peer
		r.Header.Set("X-Forwarded-For", "203.0.113.200") // not believed where another header is
		r.Header[http.CanonicalHeaderKey(cmp.Or(c.header, "X-Forwarded-For"))] = strings.Split(c.lines, "\n")
		newSite(t, l, httplimit.Options{TrustedProxies: proxies, ForwardedHeader: c.header}).ServeHTTP(httptest.NewRecorder(), r)
		if got != "addr:"+c.want {
			t.Errorf("%+v: got %s", c, got)
		}
		r.RemoteAddr = "127.0.0.1:80"
		if newSite(t, l, httplimit.Options{}).ServeHTTP(httptest.NewRecorder(), r); got != "addr:127.0.0.1" {
			t.Errorf("%+v: with no trusted proxy, got %s", c, got)
		}
	}
}

func TestLowIsRefusedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		low := call{tier: limiter.Low}
		for name, c := range map[string]struct {
			limiter.Limiter
			reserve     float64
			low, normal int
		}{
			"log":         {slidingLog(10, time.Minute), 0, 8, 2},
			"bucket":      {must(limiter.NewTokenBucket(limiter.PerMinute(10))), 0.5, 5, 5},
			"leaky":       {must(limiter.NewLeakyBucket(limiter.PerMinute(10))), 0, 1, 0},
			"no reserve":  {slidingLog(10, time.Minute), -1, 10, 0},
			"one permit":  {slidingLog(1, time.Minute), 0, 1, 0},
			"not Settler": {plain{slidingLog(10, time.Minute)}, 0, 9, 1},
		} {
			s := newSite(t, c.Limiter, httplimit.Options{Reserve: c.reserve})
			if l, n := s.served(low, 50), s.served(call{}, 50); l != c.low || n != c.normal {
				t.Errorf("%s: served %d Low and %d Normal, want %d and %d", name, l, n, c.low, c.normal)
			}
			time.Sleep(time.Second)
			time.Sleep(s.expect(low, "429").wait())
			s.expect(low, "200")
			s.expect(call{tier: limiter.Low, key: "idle", cost: c.low + c.normal}, "200")
		}
	})
}

func TestOnlyNormalIsDegraded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, slidingLog(1, time.Minute), httplimit.Options{Degraded: says("stale")})
		first, second := s.expect(call{}, "200 1 0 60 -"), s.expect(call{}, "200 1 0 60 60")
		if first.Body.String() != "fresh" || second.Body.String() != "stale" {
			t.Errorf("%q, then %q", first.Body, second.Body)
		}
		s.expect(call{tier: limiter.Low}, "429")
		s.expect(call{tier: limiter.Critical}, "429")
	})
}

func TestAFailingLimiter(t *testing.T) {
	failure := errors.New("a private detail")
	l := limiterFunc(func(limiter.Request) (limiter.Decision, error) { return limiter.Decision{}, failure })
	for _, tier := range []limiter.Priority{limiter.Low, limiter.Normal, limiter.Critical} {
		if got := newSite(t, l, httplimit.Options{}).expect(call{tier: tier}, "503"); strings.Contains(got.Body.String(), "private") {
			t.Errorf("the reply says %q", got.Body)
		}
		var told error
		o := httplimit.Options{OnError: func(_ http.ResponseWriter, _ *http.Request, err error) { told = err }}
		if newSite(t, l, o).expect(call{tier: tier}, "200"); !errors.Is(told, failure) {
			t.Errorf("OnError got %v", told)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for name, o := range map[string]httplimit.Options{
		"TrustedProxies": {TrustedProxies: []netip.Prefix{{}}}, "ForwardedHeader": {ForwardedHeader: "X-Real-IP"},
		"Reserve": {Reserve: math.NaN()}, "MaxWait": {MaxWait: -time.Second}, "QueueSize": {QueueSize: -2}, "Secret": {Secret: []byte{}},
	} {
		if _, err := httplimit.New(slidingLog(1, 1), o); !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := httplimit.New(nil, httplimit.Options{}); !errors.Is(err, limiter.ErrInvalid) {
		t.Errorf("no limiter: %v", err)
	}
}
