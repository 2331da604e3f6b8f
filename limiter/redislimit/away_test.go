package redislimit_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// silent returns the address of a server that accepts connections and never answers.
func silent(t *testing.T) string {
	t.Helper()
	ln := listen(t)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			wg.Go(func() { _, _ = io.Copy(io.Discard, conn) })
		}
	})
	t.Cleanup(func() {
		_ = ln.Close()
		wg.Wait()
	})
	return ln.Addr().String()
}

// changes records the calls of OnChange.
type changes chan error

func (c changes) note(err error) { c <- err }

// The clients have default options, under which go-redis ignores a context's
// deadline and waits seconds for each reply.
func TestASilentRedisHoldsNobodyUp(t *testing.T) {
	before := goleak.IgnoreCurrent()
	for kind, open := range map[string]func(string) redis.UniversalClient{
		"server": func(a string) redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: a}) },
		"cluster": func(a string) redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{a}})
		},
	} {
		t.Run(kind, func(t *testing.T) {
			c, told, sent := open(silent(t)), make(changes, 10), new(trips)
			defer c.Close()
			c.AddHook(sent)
			factory := redislimit.Factory(c, redislimit.Options{Replicas: 4, Pause: time.Hour, OnChange: told.note})
			first, _ := factory(perDay(100))
			second, _ := factory(perDay(40))

			start := time.Now()
			if got := offer(first, "", 50, 20) + offer(second, "", 1, 1000); got != 25+10 {
				t.Errorf("admitted %d, want shares of 25 and 10", got)
			}
			if took := time.Since(start); took >= 3*time.Second || sent.Load() > 50 {
				t.Errorf("took %v and %d tries", took, sent.Load())
			}
			if len(told) != 1 || <-told == nil {
				t.Error("want one report of the outage")
			}
		})
	}
	// Closing an old go-redis does not wake the commands that wait for a connection.
	eventually(t, "the commands that timed out have ended", func() bool { return goleak.Find(before) == nil })
}

func TestNothingLingersAfterATimeout(t *testing.T) {
	c := connect(t, silent(t))
	before := goleak.IgnoreCurrent()
	l, _ := redislimit.NewSlidingLog(c, perDay(1), redislimit.Options{Timeout: 20 * time.Millisecond})
	allow(t, l, "", 1)
	goleak.VerifyNone(t, before)
}

func TestShortDeadlinesAreObeyedAndStillRevealAnOutage(t *testing.T) {
	t.Parallel()
	l, _ := redislimit.NewSlidingLog(connect(t, silent(t)), perDay(1), redislimit.Options{Timeout: time.Second, Pause: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if d, err := l.Allow(ctx, limiter.Request{}); d.Allowed || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%+v, %v", d, err)
	}
	eventually(t, "the outage is noticed", func() bool { return l.Err() != nil })
}

// leaving is a hook that cancels the caller once Redis has answered, and holds the
// answer back until the caller has gone.
type leaving struct {
	trips
	cancel func()
	gone   chan struct{}
}

func (h *leaving) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if _, script := cmd.(*redis.Cmd); script && err == nil {
			h.cancel()
			<-h.gone
		}
		return err
	}
}

func TestACancelledCallIsRefunded(t *testing.T) {
	s := newSite(t, "log", env(t, "SEAWALL_TEST_REDIS"))
	ctx, cancel := context.WithCancel(t.Context())
	hook := &leaving{cancel: cancel, gone: make(chan struct{})}
	s.client.AddHook(hook)
	l := s.limiter(t, perDay(5), redislimit.Options{})
	if _, err := l.Allow(ctx, limiter.Request{N: 5}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	close(hook.gone)
	eventually(t, "the permits are back", func() bool { return allow(t, l, "", 5).Allowed })
}

func TestWhileAway(t *testing.T) {
	for algorithm := range algorithms {
		s := newSite(t, algorithm, silent(t))
		away := func(r limiter.Rate, o redislimit.Options) *redislimit.Limiter {
			o.Timeout, o.Pause, o.OnChange = time.Millisecond, time.Hour, func(error) {}
			return s.limiter(t, r, o)
		}
		if got := offer(away(perDay(10), redislimit.Options{WhenAway: redislimit.AllowAll}), "", 1, 50); got != 50 {
			t.Errorf("%s: AllowAll admitted %d of 50", algorithm, got)
		}
		if d := allow(t, away(perDay(10), redislimit.Options{WhenAway: redislimit.DenyAll}), "", 1); d.Allowed || !about(d.RetryAfter, time.Hour) {
			t.Errorf("%s: DenyAll: %+v", algorithm, d)
		}

		l := away(perDay(100), redislimit.Options{Replicas: 10, Lease: 5})
		settle(t, l, 8, allow(t, l, "", 8), 2)
		if got := offer(l, "", 1, 50); got != 8 {
			t.Errorf("%s: %d of the share remained after a refund, want 8", algorithm, got)
		}
		if allow(t, l, "", 60).Allowed || !allow(t, l, "idle", 60).Allowed || allow(t, l, "idle", 1).Allowed {
			t.Errorf("%s: a request above the share should need all of it", algorithm)
		}

		l = away(perDay(2), redislimit.Options{Replicas: 10})
		if first, second := allow(t, l, "", 1), allow(t, l, "", 1); !first.Allowed || !about(second.RetryAfter, 5*24*time.Hour) {
			t.Errorf("%s: a share of a fifth: %+v, then %+v", algorithm, first, second)
		}
	}
}

// watched returns a limiter with a share of 25 that soon tries Redis again.
func watched(t *testing.T, s site) (*redislimit.Limiter, changes) {
	t.Helper()
	told := make(changes, 100)
	o := redislimit.Options{Replicas: 4, Timeout: time.Second, Pause: 20 * time.Millisecond, OnChange: told.note}
	return s.limiter(t, perDay(100), o), told
}

func awaitReturn(t *testing.T, l *redislimit.Limiter, told changes) {
	t.Helper()
	eventually(t, "the limiter returns to Redis", func() bool {
		allow(t, l, "another key", 1)
		return l.Err() == nil
	})
	if len(told) != 2 || <-told == nil || <-told != nil {
		t.Error("want a report of the outage and one of its end")
	}
}

func TestKillAndRestart(t *testing.T) {
	t.Parallel()
	for algorithm := range algorithms {
		t.Run(algorithm, func(t *testing.T) {
			address := freeAddress(t)
			kill := startRedis(t, address)
			l, told := watched(t, newSite(t, algorithm, address))
			settle(t, l, 20, allow(t, l, "", 20), 0)
			old := allow(t, l, "", 10)

			kill()
			if got := offer(l, "", 8, 10); got != 15 || l.Err() == nil {
				t.Errorf("admitted %d on top of 10 with a share of 25; Err = %v", got, l.Err())
			}
			if settle(t, l, 10, old, 4); offer(l, "", 1, 10) != 6 {
				t.Error("a refund of 6 did not reach the share")
			}

			startRedis(t, address)
			awaitReturn(t, l, told)
			if got := offer(l, "", 8, 20); got != 100 {
				t.Errorf("the empty server admitted %d of 100", got)
			}
		})
	}
}

// After a failover the old primary is a replica, which answers but takes no charge.
func TestAReadOnlyServerIsAway(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	startRedis(t, address)
	s := newSite(t, "log", address)
	l, told := watched(t, s)
	host, port, _ := net.SplitHostPort(silent(t))
	s.client.Do(t.Context(), "REPLICAOF", host, port)
	for range 3 {
		if d := allow(t, l, "", 1); d.Limit != 25 {
			t.Errorf("%+v", d)
		}
		time.Sleep(30 * time.Millisecond)
	}
	s.client.Do(t.Context(), "REPLICAOF", "NO", "ONE")
	awaitReturn(t, l, told)
}

func TestOneLostNodeIsOneOutage(t *testing.T) {
	t.Parallel()
	var addresses [3]string
	var kill func()
	for i := range addresses {
		addresses[i] = freeAddress(t)
		_, bus, _ := net.SplitHostPort(freeAddress(t))
		kill = startRedis(t, addresses[i], "--cluster-enabled", "yes", "--cluster-port", bus)
		c := connect(t, addresses[i])
		c.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1)
		host, port, _ := net.SplitHostPort(addresses[i])
		for _, earlier := range addresses[:i] {
			connect(t, earlier).Do(t.Context(), "CLUSTER", "MEET", host, port, bus)
		}
	}
	for _, address := range addresses {
		c := connect(t, address)
		eventually(t, "the cluster forms", func() bool { return strings.Contains(c.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}
	l, told := watched(t, newSite(t, "log", strings.Join(addresses[:], ",")))
	allow(t, l, "", 1)
	kill()
	for i := 0; l.Err() == nil; i++ {
		allow(t, l, strconv.Itoa(i), 1)
	}
	for i := range 3 {
		time.Sleep(30 * time.Millisecond)
		if d := allow(t, l, "key "+strconv.Itoa(i), 1); d.Limit != 25 || len(told) != 1 {
			t.Fatalf("%+v after %d changes", d, len(told))
		}
	}
}
