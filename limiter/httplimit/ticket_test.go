package httplimit_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/httplimit"
)

var critical = call{tier: limiter.Critical}

func holding(ticket string) call { return call{tier: limiter.Critical, ticket: ticket} }

// flood sends c at each step until the returned function is called.
func (s site) flood(c call, step time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(step) {
			wg.Go(func() { s.sendUntil(ctx, c) })
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

func TestCriticalWaitsAheadOfNormal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, slidingLog(1, 400*time.Millisecond), httplimit.Options{})
		s.expect(call{}, "200")
		first, second := s.start(critical), s.start(critical)
		if got := s.expect(critical, "429 1 0 2 2"); got.took != 0 || got.ticket() == "" {
			t.Errorf("a hopeless wait took %v and got ticket %q", got.took, got.ticket())
		}
		defer s.flood(call{}, time.Millisecond)()
		for i, got := range []reply{<-first, <-second} {
			if got.Code != http.StatusOK || got.took != time.Duration(i+1)*400*time.Millisecond {
				t.Errorf("waiter %d: %v after %v", i, got, got.took)
			}
		}
	})
}

func TestTheQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, o := range []httplimit.Options{{QueueSize: 2}, {QueueSize: -1}, {MaxWait: -1}} {
			s := newSite(t, slidingLog(10, 500*time.Millisecond), o)
			s.expect(call{tier: limiter.Critical, cost: 10}, "200")
			for range o.QueueSize {
				s.start(critical)
			}
			if got := s.expect(critical, "429 10 0 1 1"); got.took != 0 || got.ticket() == "" {
				t.Errorf("%+v: waited %v and got ticket %q", o, got.took, got.ticket())
			}
		}
	})
}

func TestAWaiterThatLeavesIsNotServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, slidingLog(1, time.Second), httplimit.Options{})
		s.expect(call{}, "200")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second/2, cancel)
		if got := s.sendUntil(ctx, critical); got.Code != http.StatusServiceUnavailable || got.took != time.Second/2 {
			t.Errorf("%v after %v", got, got.took)
		}
		time.Sleep(time.Second / 2)
		s.expect(call{}, "200")
	})
}

func TestTicketsAreHonouredInAFlood(t *testing.T) {
	r := limiter.Rate{N: 3, Per: 9500 * time.Millisecond}
	for name, build := range map[string]func() limiter.Limiter{
		"log":    func() limiter.Limiter { return must(limiter.NewSlidingLog(r)) },
		"fixed":  func() limiter.Limiter { return must(limiter.NewFixedWindow(r)) },
		"bucket": func() limiter.Limiter { return must(limiter.NewTokenBucket(r)) },
		"leaky":  func() limiter.Limiter { return must(limiter.NewLeakyBucket(r)) },
		"plain":  func() limiter.Limiter { return plain{must(limiter.NewSlidingLog(r))} },
	} {
		for _, tier := range []limiter.Priority{limiter.Low, limiter.Normal, limiter.Critical} {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, build(), httplimit.Options{})
				s.served(call{}, r.N)
				var wg sync.WaitGroup
				for range r.N {
					refusal := s.expect(critical, "429")
					wg.Go(func() {
						time.Sleep(refusal.wait())
						if got := s.send(holding(refusal.ticket())); got.Code != http.StatusOK {
							t.Errorf("%s, against tier %d: after %v, %v", name, tier, refusal.wait(), got)
						}
					})
				}
				defer s.flood(call{tier: tier}, 20*time.Millisecond)()
				wg.Wait()
			})
		}
	}
}

func TestOnlyTheRealTicketGetsTheHeldPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, slidingLog(2, time.Minute), httplimit.Options{})
		other := newSite(t, slidingLog(2, time.Minute), httplimit.Options{})
		ticketFor := func(s site, key string, cost int) string {
			s.served(call{key: key}, 2)
			return s.expect(call{tier: limiter.Critical, key: key, cost: cost}, "429").ticket()
		}
		genuine := ticketFor(s, "", 2)
		wrong := []string{"", "?", genuine[1:], genuine + "A", ticketFor(s, "another", 2), ticketFor(other, "", 2)}
		for i := range genuine {
			changed := []byte(genuine)
			changed[i] ^= 1
			wrong = append(wrong, string(changed))
		}

		time.Sleep(20 * time.Second)
		if got := s.expect(call{tier: limiter.Critical, cost: 2, ticket: genuine}, "429 2 0 40 40"); got.ticket() != genuine {
			t.Error("coming early lost the ticket")
		}
		time.Sleep(40 * time.Second)
		for _, ticket := range wrong {
			s.expect(call{tier: limiter.Critical, cost: 2, ticket: ticket}, "429")
		}
		s.expect(holding(genuine), "429") // at another cost
		s.expect(call{tier: limiter.Critical, cost: 2, ticket: genuine}, "200 2 0")
		s.expect(call{tier: limiter.Critical, cost: 2, ticket: genuine}, "429")
	})
}

func TestATicketGoesFirstOnceOnAnyReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := httplimit.Options{Secret: []byte("sixteen bytes ok"), MaxWait: -1}
		issuer := newSite(t, slidingLog(1, time.Second), o)
		issuer.expect(call{}, "200")
		first, second := issuer.expect(critical, "429").ticket(), issuer.expect(critical, "429").ticket()

		o.MaxWait = time.Minute
		s := newSite(t, slidingLog(1, time.Second), o)
		overtakes := func(ticket string) bool {
			s.served(call{}, 1)
			earlier, holder := s.start(critical), s.start(holding(ticket))
			return (<-holder).took < (<-earlier).took
		}
		got := []bool{overtakes(first), overtakes(first), overtakes(first)}
		time.Sleep(10 * time.Second)
		if got = append(got, overtakes(second)); !slices.Equal(got, []bool{false, true, false, false}) {
			t.Errorf("early, due, used and expired: %v", got)
		}
	})
}

// The fixture is a ticket that commit b877025 issued when virtual time began, due
// ten seconds later.
func TestAReleasedTicketIsHonoured(t *testing.T) {
	ticket, err := os.ReadFile("testdata/ticket-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, slidingLog(2, time.Second), httplimit.Options{Secret: []byte("a secret for the fixture"), MaxWait: time.Minute})
		time.Sleep(10 * time.Second)
		c := call{tier: limiter.Critical, key: "用户 7", cost: 2}
		s.expect(c, "200")
		earlier := s.start(c)
		c.ticket = strings.TrimSpace(string(ticket))
		holder := s.start(c)
		if (<-holder).took >= (<-earlier).took {
			t.Error("the ticket's holder did not go first")
		}
	})
}

func TestAnyQueueOptionsWorkOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, size := range []int{math.MinInt, -2, -1, 0, 1, math.MaxInt} {
			for _, maxWait := range []time.Duration{math.MinInt64, -1, 0, 1, math.MaxInt64} {
				o := httplimit.Options{QueueSize: size, MaxWait: maxWait}
				l := slidingLog(1, time.Second)
				if size < -1 || maxWait < -1 {
					if _, err := httplimit.New(l, o); !errors.Is(err, limiter.ErrInvalid) {
						t.Errorf("size %d, wait %v: %v", size, maxWait, err)
					}
					continue
				}
				s := newSite(t, l, o)
				s.expect(critical, "200")
				if size == -1 || maxWait == -1 || maxWait == 1 {
					s.expect(critical, "429")
				} else {
					s.expect(critical, "200")
				}
			}
		}
	})
}

// Clients of every tier return with their tickets, reuse them or drop them.
func TestTicketsNeitherExceedNorWasteTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, per, periods = 10, 5 * time.Second, 40
		s := newSite(t, slidingLog(limit, per), httplimit.Options{})
		var mu sync.Mutex
		var served []time.Time
		send := func(c call) reply {
			got := s.send(c)
			mu.Lock()
			defer mu.Unlock()
			if got.Code == http.StatusOK {
				served = append(served, time.Now())
			}
			return got
		}
		var wg sync.WaitGroup
		random := rand.New(rand.NewPCG(1, 2))
		for end := time.Now().Add(periods * per); time.Now().Before(end); time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond) {
			tier, returns := limiter.Priority(random.IntN(3)-1), 2*max(random.IntN(20)-18, 0)
			wg.Go(func() {
				if got := send(call{tier: tier}); got.ticket() != "" {
					time.Sleep(got.wait())
					for range returns {
						send(holding(got.ticket()))
					}
				}
			})
		}
		wg.Wait()
		for i := limit; i < len(served); i++ {
			if gap := served[i].Sub(served[i-limit]); gap < per {
				t.Fatalf("%d served in %v", limit+1, gap)
			}
		}
		if t.Logf("served %d of %d", len(served), limit*periods); len(served) < limit*periods*3/4 {
			t.Error("dropped tickets left more than a quarter of the limit idle")
		}
	})
}
