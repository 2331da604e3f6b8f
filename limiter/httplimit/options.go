package httplimit

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// minSecret is the length below which a secret could be guessed from its tickets.
const minSecret = 16

// Options configures a [Middleware]. A zero field means the default, -1 turns off
// what can be turned off, and any other negative is an error. The functions must
// be safe for concurrent use.
type Options struct {
	// Key says whose limit a request counts against. If it is nil or returns "",
	// the key is the client's IPv4 address or the /64 of its IPv6 address.
	Key func(*http.Request) string
	// TrustedProxies are the peers whose ForwardedHeader is believed. By default
	// there are none, and the client is whoever made the connection. A peer without
	// an address, as on a Unix socket, counts as 127.0.0.1.
	TrustedProxies []netip.Prefix
	// ForwardedHeader is the one header that those proxies set or append to: a list
	// of addresses, or "Forwarded" in its own syntax. The default is X-Forwarded-For.
	ForwardedHeader string

	// Cost returns the permits that a request takes, at least and by default one.
	// A request that can never fit gets 413.
	Cost func(*http.Request) int
	// Priority returns a request's tier; the default is Normal. Do not take it from
	// anything that a client can choose.
	Priority func(*http.Request) limiter.Priority

	// Reserve is the part of the limit that Low requests must leave to the others.
	// The default is 0.2, or none for a [limiter.LeakyBucket], which stores nothing up.
	Reserve float64
	// Degraded, if set, answers the Normal requests that are over the limit, with
	// cached or default data. The headers of a 429 are set already.
	Degraded http.Handler
	// MaxWait is the longest that a Critical request waits; the default is a second.
	MaxWait time.Duration
	// QueueSize bounds the Critical requests that wait for one key. The default is
	// 100, and a hundred times as many may wait for all keys together.
	QueueSize int
	// Secret signs tickets, and must have at least 16 bytes. Give replicas the same
	// one so that they honour each other's tickets. The default is random.
	Secret []byte

	// OnError answers a request for which the limiter failed. By default that is a
	// 503 which does not disclose the error.
	OnError func(http.ResponseWriter, *http.Request, error)
}

func (o Options) withDefaults(l limiter.Limiter) (Options, error) {
	var problem string
	switch {
	case slices.ContainsFunc(o.TrustedProxies, func(p netip.Prefix) bool { return !p.IsValid() || p.Addr().Is4In6() }):
		problem = "TrustedProxies must be prefixes such as 10.0.0.0/8 or fd00::/8"
	case o.ForwardedHeader != "" && len(o.TrustedProxies) == 0:
		problem = "ForwardedHeader is believed only from TrustedProxies; list them"
	case o.Reserve != -1 && !(o.Reserve >= 0 && o.Reserve < 1):
		problem = "Reserve must be at least 0 and below 1, or -1 for none"
	case o.MaxWait < -1 || o.QueueSize < -1:
		problem = "MaxWait and QueueSize must be positive, zero, or -1 for no queue"
	case o.Secret != nil && len(o.Secret) < minSecret:
		problem = "Secret must have at least 16 bytes, or be nil for a random one"
	}
	if problem != "" {
		return o, fmt.Errorf("%w: httplimit.Options.%s", limiter.ErrInvalid, problem)
	}
	if _, leaky := l.(*limiter.LeakyBucket); !leaky {
		o.Reserve = cmp.Or(o.Reserve, 0.2)
	}
	o.Reserve = max(o.Reserve, 0)
	if o.MaxWait == -1 || o.QueueSize == -1 {
		o.MaxWait = time.Nanosecond // every wait is then too long
		o.QueueSize = 1
	}
	o.MaxWait = cmp.Or(o.MaxWait, time.Second)
	o.QueueSize = cmp.Or(o.QueueSize, 100)
	o.ForwardedHeader = http.CanonicalHeaderKey(cmp.Or(o.ForwardedHeader, "X-Forwarded-For"))
	o.TrustedProxies = slices.Clone(o.TrustedProxies)
	o.Secret = slices.Clone(o.Secret)
	if o.Secret == nil {
		o.Secret = []byte(rand.Text())
	}
	if o.OnError == nil {
		o.OnError = func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The rate limiter is unavailable.", http.StatusServiceUnavailable)
		}
	}
	return o, nil
}
