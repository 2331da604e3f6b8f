package redislimit_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// A network is what lies between a client and Redis.
type network struct {
	roundTrip time.Duration
	// lose, while set, breaks the next connection that sends it, once Redis has
	// answered. The client never sees that reply.
	lose atomic.Pointer[string]
}

func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	time.Sleep(n.roundTrip)
	conn, err := new(net.Dialer).DialContext(ctx, kind, address)
	if err != nil {
		return nil, err
	}
	return &networkConn{Conn: conn, network: n}, nil
}

// over returns the site with a client that goes through n.
func (n *network) over(t *testing.T, s site, o redis.UniversalOptions) site {
	o.Addrs = addressList(s.addresses)
	o.Dialer = n.dial
	s.client = redis.NewUniversalClient(&o)
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

type networkConn struct {
	net.Conn
	*network
	doomed bool
}

func (c *networkConn) Write(p []byte) (int, error) {
	time.Sleep(c.roundTrip)
	if text := c.lose.Load(); text != nil && bytes.Contains(p, []byte(*text)) {
		c.doomed = c.lose.CompareAndSwap(text, nil)
	}
	return c.Conn.Write(p)
}

func (c *networkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.doomed {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

// One round trip fits in the timeout, and the several of a new connection do not.
func TestADistantRedisIsReached(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, s site) {
		t.Parallel()
		far := (&network{roundTrip: 100 * time.Millisecond}).over(t, s, redis.UniversalOptions{ContextTimeoutEnabled: true})
		l := far.limiter(t, perDay(1000), redislimit.Options{Replicas: 2, Pause: 50 * time.Millisecond, OnChange: func(error) {}})
		eventually(t, "Redis decides", func() bool { return allow(t, l, "", 1).Limit == 1000 })
	})
}

func TestAResentRefundFreesNobodyElsesPermits(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		n := new(network)
		l := n.over(t, s, redis.UniversalOptions{}).limiter(t, perDay(100), redislimit.Options{})
		allow(t, l, "", 50)
		d := allow(t, l, "", 40)
		n.lose.Store(new("settle"))
		settle(t, l, 40, d, 10)
		if d := allow(t, l, "", 100); d.Remaining != 40 || n.lose.Load() != nil {
			t.Errorf("%d remain, want 40 after a lost reply", d.Remaining)
		}
	})
}

func TestAResentRefundFreesNoOtherPartOfABlock(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		n := new(network)
		l := n.over(t, s, redis.UniversalOptions{}).limiter(t, perDay(1000), redislimit.Options{Lease: 50})
		var decisions []limiter.Decision
		for range 11 { // one alone, and two whole blocks
			decisions = append(decisions, allow(t, l, "", 10))
		}
		n.lose.Store(new("amend"))
		settle(t, l, 10, decisions[2], 0)
		if d := allow(t, l, "", 1000); d.Remaining != 900 || n.lose.Load() != nil {
			t.Errorf("%d remain, want 900 after a lost reply", d.Remaining)
		}
	})
}

func TestTheDocumentedACLSuffices(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/limiters.md")
	if err != nil {
		t.Fatal(err)
	}
	var setUser []any
	for _, word := range bytes.Fields(regexp.MustCompile(`ACL SETUSER .*`).Find(page)) {
		setUser = append(setUser, word)
	}
	address := freeAddress(t)
	startRedis(t, address)
	if err := connect(t, address).Do(t.Context(), setUser...).Err(); err != nil {
		t.Fatal(err)
	}
	user := redis.NewClient(&redis.Options{Addr: address, Username: "seawall", Password: "PASSWORD"})
	defer user.Close()
	for algorithm := range algorithms {
		l := site{algorithm, address, "seawall:", user}.limiter(t, perDay(10), redislimit.Options{})
		settle(t, l, 8, allow(t, l, "", 8), 3)
		if got := offer(l, "", 1, 10); got != 7 {
			t.Errorf("%s: admitted %d, want 7", algorithm, got)
		}
	}
	if sum, _ := spendAll(t, site{"", address, "seawall:", user}.ledger(t, redislimit.Options{}), "", 50); sum != 50 {
		t.Errorf("spent %d of 50", sum)
	}
}
