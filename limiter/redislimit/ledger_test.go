package redislimit_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/internal/waitq"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// onBoth runs f on the server and on the cluster.
func onBoth(t *testing.T, f func(*testing.T, site)) {
	t.Helper()
	for kind, variable := range map[string]string{"server": "SEAWALL_TEST_REDIS", "cluster": "SEAWALL_TEST_REDIS_CLUSTER"} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t, "", env(t, variable))
			defer expire(t, s)
			f(t, s)
		})
	}
}

// ledger is like site.limiter.
func (s site) ledger(t *testing.T, o redislimit.Options) *ledger.Ledger {
	t.Helper()
	o.Prefix = s.prefix
	if o.OnChange == nil {
		o.Timeout = time.Minute
		o.OnChange = func(err error) { t.Errorf("OnChange(%v)", err) }
	}
	l, err := redislimit.NewLedger(s.client, o)
	if err != nil {
		t.Fatal(err)
	}
	return (*ledger.Ledger)(l)
}

// reserve does not wait: where it would have to, the error is waitq.ErrFull.
func reserve(t *testing.T, l *ledger.Ledger, tenant string, amount, limit ledger.Money) (ledger.Hold, error) {
	hold, _, err := l.Reserve(t.Context(), ledger.Request{Tenant: tenant, Amount: amount, Limit: limit})
	return hold, err
}

func mustReserve(t *testing.T, l *ledger.Ledger, tenant string, amount, limit ledger.Money) ledger.Hold {
	t.Helper()
	hold, err := reserve(t, l, tenant, amount, limit)
	if err != nil {
		t.Fatalf("reserving %d of %d: %v", amount, limit, err)
	}
	return hold
}

// spendAll spends 10 at a time, up to 1,000, and returns the sum and what stopped it.
func spendAll(t *testing.T, l *ledger.Ledger, tenant string, limit ledger.Money) (sum ledger.Money, err error) {
	for ; sum < 1000; sum += 10 {
		hold, err := reserve(t, l, tenant, 25, limit)
		if err != nil {
			return sum, err
		}
		hold(t.Context(), 10)
	}
	return sum, nil
}

func wantSpent(t *testing.T, l *ledger.Ledger, tenant string, want ledger.Money) {
	t.Helper()
	if got, err := l.Spent(t.Context(), tenant, false); got != want || err != nil {
		t.Errorf("%q has spent %d, want %d: %v", tenant, got, want, err)
	}
}

func thisMonth() ledger.Period { return ledger.PeriodAt(time.Now(), false) }

func TestLedgersShareTheirAccounts(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		here := s.ledger(t, redislimit.Options{})
		there := s.ledger(t, redislimit.Options{})
		wantSpent(t, there, "a", 0)
		first := mustReserve(t, here, "a", 60, 100)
		second := mustReserve(t, there, "a", 60, 100)
		if _, err := reserve(t, there, "a", 1, 100); !errors.Is(err, waitq.ErrFull) {
			t.Errorf("with all reserved: %v", err)
		}
		mustReserve(t, here, strings.Repeat("a", 200), 60, 100)(t.Context(), 7)

		time.AfterFunc(20*time.Millisecond, func() { first(t.Context(), 30) })
		third, waited, err := there.Reserve(t.Context(), ledger.Request{Tenant: "a", Amount: 60, Limit: 100, MaxWaiters: 1})
		if err != nil || waited == 0 {
			t.Fatalf("waited %v: %v", waited, err)
		}
		second(t.Context(), 50)
		third(t.Context(), 20)
		_, err = reserve(t, here, "a", 1, 100)
		if spent, ok := errors.AsType[*ledger.CapError](err); !ok || !about(spent.Wait, time.Until(thisMonth().End)+time.Second) {
			t.Errorf("with all spent: %+v", err)
		}

		mustReserve(t, here, "a", 1, 101)(t.Context(), 1)
		mustReserve(t, here, "a", 1, ledger.NoLimit)(t.Context(), 1e15)
		wantSpent(t, there, "a", 1e15+101)
		for _, key := range s.keys(t) {
			if life := s.client.TTL(t.Context(), key).Val(); !about(life, time.Until(thisMonth().End)+24*time.Hour+time.Second) {
				t.Errorf("%s is kept for %v", key, life)
			}
		}
	})
}

// The fixture has spent 1.25. It has a reservation of 0.5 that lasts until 2100, one
// of 2 whose process died long ago, and a settlement.
func TestLedgerFormat1(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		key := "spend:" + thisMonth().Name + ":用户 7"
		commands := fixture(t, "testdata/ledger-v1.json", "v1")["spend:2026-12:用户 7"]
		store(t, s, key, commands)
		l := s.ledger(t, redislimit.Options{})
		wantSpent(t, l, "用户 7", 1.25e9)
		if _, err := reserve(t, l, "用户 7", 1, 1.75e9); !errors.Is(err, waitq.ErrFull) {
			t.Errorf("beside the live reservation: %v", err)
		}
		mustReserve(t, l, "用户 7", 1, 1.75e9+1)(t.Context(), 1)
		wantSpent(t, l, "用户 7", 1.25e9+1)

		s.client.Del(t.Context(), s.prefix+key)
		store(t, s, key, fixture(t, "testdata/ledger-v1.json", "v2")["spend:2026-12:用户 7"])
		before := s.client.Dump(t.Context(), s.prefix+key).Val()
		if _, err := reserve(t, l, "用户 7", 1, 9e9); !errors.Is(err, redislimit.ErrFormat) {
			t.Errorf("format 2: %v", err)
		}
		if s.client.Dump(t.Context(), s.prefix+key).Val() != before {
			t.Error("a key of format 2 was changed")
		}
	})
}

func TestAResentReservationOrCostCountsOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		n := new(network)
		l := n.over(t, s, redis.UniversalOptions{}).ledger(t, redislimit.Options{})
		wantSpent(t, l, "", 0) // it loads the script
		n.lose.Store(new("take"))
		hold := mustReserve(t, l, "", 100, 100)
		n.lose.Store(new("settle"))
		hold(t.Context(), 30)
		if sum, _ := spendAll(t, l, "", 100); sum != 70 || n.lose.Load() != nil {
			t.Errorf("%d remained, want 70 after a lost reply", sum)
		}
	})
}

func TestAReservationInUseIsRenewed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", env(t, "SEAWALL_TEST_REDIS"))
	defer expire(t, s)
	hold := mustReserve(t, s.ledger(t, redislimit.Options{}), "", 5, 10)
	defer hold(t.Context(), 0)
	key := s.keys(t)[0]
	expiry := func() time.Time {
		return time.UnixMicro(int64(s.client.ZRangeWithScores(t.Context(), key, -1, -1).Val()[0].Score))
	}
	first := expiry()
	if left := time.Until(first); left > 30*time.Second || left < 20*time.Second {
		t.Errorf("it expires in %v", left)
	}
	eventually(t, "it is renewed", func() bool { return expiry().After(first) })
	if time.Now().After(first) {
		t.Error("it expired before it was renewed")
	}
}

func TestALedgerWhileAway(t *testing.T) {
	s := newSite(t, "", silent(t))
	for policy, want := range map[redislimit.Policy]ledger.Money{redislimit.KeepShare: 100, redislimit.AllowAll: 1000, redislimit.DenyAll: 0} {
		l := s.ledger(t, redislimit.Options{WhenAway: policy, Replicas: 4, Timeout: time.Millisecond, Pause: time.Hour, OnChange: func(error) {}})
		sum, err := spendAll(t, l, "", 400)
		refusal, refused := errors.AsType[*ledger.CapError](err)
		if sum != want || refused != (policy != redislimit.AllowAll) || (refused && refusal.Outage == nil) {
			t.Errorf("policy %d: spent %d, want %d; %v", policy, sum, want, err)
		}
		if _, err := l.Spent(t.Context(), "", false); err == nil || !strings.Contains(err.Error(), "Redis") {
			t.Errorf("policy %d: Spent: %v", policy, err)
		}
	}
}

func TestCostsOfAnOutageAreWrittenAfterIt(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	startRedis(t, address)
	s := newSite(t, "", address)
	l := s.ledger(t, redislimit.Options{Replicas: 4, Timeout: 10 * time.Second, Pause: 200 * time.Millisecond, OnChange: func(error) {}})
	mustReserve(t, l, "a", 200, 600)(t.Context(), 200)
	inFlight := mustReserve(t, l, "a", 50, 600)

	s.client.Do(t.Context(), "ACL", "SETUSER", "default", "-evalsha")
	inFlight(t.Context(), 20)
	if sum, _ := spendAll(t, l, "a", 600); sum != 80 {
		t.Errorf("spent %d on top of 20, with a share of 100", sum)
	}
	for i := range 20 {
		mustReserve(t, l, strconv.Itoa(i), 1, ledger.NoLimit)(t.Context(), 3)
	}

	s.client.Do(t.Context(), "ACL", "SETUSER", "default", "+evalsha")
	other := s.ledger(t, redislimit.Options{})
	eventually(t, "every cost is written", func() bool {
		_, _ = l.Spent(t.Context(), "someone else", false)
		sum, _ := other.Spent(t.Context(), "a", false)
		for i := range 20 {
			spent, _ := other.Spent(t.Context(), strconv.Itoa(i), false)
			sum += spent
		}
		return sum == 300+20*3
	})
	if sum, _ := spendAll(t, other, "a", 600); sum != 300 {
		t.Errorf("%d remained, want 300", sum)
	}
}

func TestTheFirstBurstAfterAnOutageIsAdmitted(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	startRedis(t, address)
	s := newSite(t, "", address)
	const pause = 50 * time.Millisecond
	far := (&network{roundTrip: 10 * time.Millisecond}).over(t, s, redis.UniversalOptions{})
	l := far.ledger(t, redislimit.Options{WhenAway: redislimit.DenyAll, Timeout: time.Minute, Pause: pause, OnChange: func(error) {}})

	s.client.Do(t.Context(), "ACL", "SETUSER", "default", "-evalsha")
	_, err := reserve(t, l, "", 1, 100)
	if _, refused := errors.AsType[*ledger.CapError](err); !refused {
		t.Fatalf("during the outage: %v", err)
	}
	s.client.Do(t.Context(), "ACL", "SETUSER", "default", "+evalsha")
	time.Sleep(pause)

	var burst sync.WaitGroup
	for range 10 {
		burst.Go(func() {
			hold, _, err := l.Reserve(t.Context(), ledger.Request{Amount: 1, Limit: 100, MaxWaiters: 10})
			if err != nil {
				t.Error(err)
				return
			}
			hold(t.Context(), 1)
		})
	}
	burst.Wait()
}

func TestBadLedgerSettings(t *testing.T) {
	c := connect(t, freeAddress(t))
	for name, o := range map[string]redislimit.Options{"Burst": {Burst: 1}, "Lease": {Lease: 1}, "Replicas": {Replicas: -1}} {
		if l, err := redislimit.NewLedger(c, o); l != nil || !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("%+v: %v", o, err)
		}
	}
}
