package redislimit_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

func TestMain(m *testing.M) {
	redis.SetLogger(quietLogger{})
	if job := os.Getenv(replicaVariable); job != "" {
		if err := replica(job); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// quietLogger drops go-redis's reports of the outages that the tests cause.
type quietLogger struct{}

func (quietLogger) Printf(context.Context, string, ...any) {}

type constructor func(redis.UniversalClient, limiter.Rate, redislimit.Options) (*redislimit.Limiter, error)

var algorithms = map[string]constructor{"log": redislimit.NewSlidingLog, "bucket": redislimit.NewTokenBucket}

// perDay refills too slowly for a test to see.
func perDay(n int) limiter.Rate { return limiter.Rate{N: n, Per: 24 * time.Hour} }

func env(tb testing.TB, name string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" {
		tb.Skip(name + " is not set")
	}
	return value
}

// dial returns a client with default options: a cluster's if there are several
// addresses.
func dial(addresses string) redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addressList(addresses)})
}

func addressList(addresses string) []string { return strings.Split(addresses, ",") }

func connect(tb testing.TB, addresses string) redis.UniversalClient {
	c := dial(addresses)
	tb.Cleanup(func() { _ = c.Close() })
	return c
}

// A site is an algorithm on a server or a cluster, under a prefix of its own.
type site struct {
	algorithm, addresses, prefix string
	client                       redis.UniversalClient
}

func newSite(tb testing.TB, algorithm, addresses string) site {
	return site{algorithm, addresses, "test:" + rand.Text() + ":", connect(tb, addresses)}
}

// everywhere runs f for both algorithms, on the server and on the cluster.
func everywhere(t *testing.T, f func(*testing.T, site)) {
	t.Helper()
	for kind, variable := range map[string]string{"server": "SEAWALL_TEST_REDIS", "cluster": "SEAWALL_TEST_REDIS_CLUSTER"} {
		for algorithm := range algorithms {
			t.Run(kind+"/"+algorithm, func(t *testing.T) { f(t, newSite(t, algorithm, env(t, variable))) })
		}
	}
}

// limiter returns one that fails the test if it leaves Redis, unless o has an
// OnChange of its own.
func (s site) limiter(tb testing.TB, r limiter.Rate, o redislimit.Options) *redislimit.Limiter {
	tb.Helper()
	if o.Prefix = s.prefix; o.OnChange == nil {
		o.Timeout, o.OnChange = time.Minute, func(err error) { tb.Errorf("OnChange(%v)", err) }
	}
	l, err := algorithms[s.algorithm](s.client, r, o)
	if err != nil {
		tb.Fatal(err)
	}
	return l
}

// keys returns the site's keys on every node.
func (s site) keys(t *testing.T) []string {
	t.Helper()
	var all []string
	for address := range strings.SplitSeq(s.addresses, ",") {
		keys, err := connect(t, address).Keys(t.Context(), s.prefix+"*").Result()
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, keys...)
	}
	return all
}

func allow(tb testing.TB, l limiter.Limiter, key string, n int) limiter.Decision {
	tb.Helper()
	d, err := l.Allow(context.Background(), limiter.Request{Key: key, N: n})
	if err != nil {
		tb.Errorf("Allow(%d): %v", n, err)
	}
	return d
}

func settle(t *testing.T, l limiter.Settler, n int, d limiter.Decision, used int) {
	t.Helper()
	if err := l.Settle(t.Context(), limiter.Request{N: n}, d, used); err != nil {
		t.Fatalf("Settle(%d, %d): %v", n, used, err)
	}
}

// offer asks for single permits from several goroutines and returns how many it got.
func offer(l limiter.Limiter, key string, goroutines, each int) int {
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for range each {
				if d, _ := l.Allow(context.Background(), limiter.Request{Key: key}); d.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(admitted.Load())
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A trips is a hook that counts scripts sent to Redis.
type trips struct{ atomic.Int64 }

func (*trips) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*trips) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h *trips) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" {
			h.Add(1)
		}
		return next(ctx, cmd)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return ln
}

func freeAddress(t *testing.T) string {
	t.Helper()
	ln := listen(t)
	defer ln.Close()
	return ln.Addr().String()
}

// startRedis runs a server of the test's own, and returns what kills it.
func startRedis(t *testing.T, address string, args ...string) (kill func()) {
	t.Helper()
	host, port, _ := net.SplitHostPort(address)
	args = append(args, "--bind", host, "--port", port, "--save", "", "--dir", t.TempDir())
	cmd := exec.CommandContext(t.Context(), env(t, "SEAWALL_TEST_REDIS_SERVER"), args...) //nolint:gosec // the tester names the binary
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(kill)
	c := connect(t, address)
	eventually(t, "Redis starts", func() bool { return c.Ping(t.Context()).Err() == nil })
	return kill
}
