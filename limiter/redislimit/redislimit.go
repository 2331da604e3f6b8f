// Package redislimit shares a rate limit among processes through Redis, on a
// single server or a cluster. It needs Redis 6.2 or later.
//
// Each decision is one atomic script on one key, timed by the server's clock, and
// every key expires once its limit is free again. When Redis is slow or away,
// callers get no error and are not held up: each process keeps to its share of
// the limit until Redis is back. Set Options.Replicas to size that share, and
// Options.OnChange to hear of it.
//
// [NewLedger] shares spend caps in the same way.
package redislimit

import (
	"cmp"
	"context"
	_ "embed" // the scripts
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/limiter"
)

// ErrFormat means that a Redis key was written by a newer release of this package
// or by another program. The key is left as it is.
var ErrFormat = errors.New("redislimit: cannot read a key")

var (
	//go:embed prelude.lua
	prelude string
	//go:embed rate.lua
	rateSource string
	//go:embed log.lua
	logSource string
	//go:embed bucket.lua
	bucketSource string

	logScript    = redis.NewScript(prelude + rateSource + logSource)
	bucketScript = redis.NewScript(prelude + rateSource + bucketSource)
)

const (
	// maxPermits keeps sums exact in Lua, whose numbers are float64.
	maxPermits int64 = 1e15

	// A receipt is a stamp from Redis unless one of these bits says otherwise.
	fromShare uint64 = 1 << 63
	fromLease uint64 = 1 << 62
)

// A Limiter is a [limiter.Settler] and [limiter.Forecaster] whose counts are in
// Redis. It is safe for concurrent use and needs no closing; the client remains
// the caller's to close.
//
// Nothing runs in the background. A command that a caller has stopped waiting for
// may go on for 16 times Options.Timeout, so that a slow connection is still made.
// On a cluster or ring client that does not set ContextTimeoutEnabled, its last read
// ends with that client's ReadTimeout.
type Limiter struct {
	link     *link
	script   *redis.Script
	prefix   string
	rate     limiter.Rate
	limit    int // the largest request: a log's N or a bucket's burst
	block    int // the permits in a lease; below two, there are no leases
	whenAway Policy
	share    *share
	notes    notes
}

// NewSlidingLog returns a limiter that admits at most r.N permits in any interval
// of length r.Per, like [limiter.SlidingLog]. It does not contact Redis. Errors
// match [limiter.ErrInvalid].
func NewSlidingLog(c redis.UniversalClient, r limiter.Rate, o Options) (*Limiter, error) {
	return newLimiter(newLink(c, o), logScript, r)
}

// NewTokenBucket returns a limiter that admits Options.Burst permits at once and
// then r on average, like [limiter.TokenBucket]. It does not contact Redis. Errors
// match [limiter.ErrInvalid].
func NewTokenBucket(c redis.UniversalClient, r limiter.Rate, o Options) (*Limiter, error) {
	return newLimiter(newLink(c, o), bucketScript, r)
}

// Factory returns a maker of sliding logs, for a client's Quota. They go away from
// Redis and return to it together, so an outage costs one timeout and one call of
// Options.OnChange. Bad options are reported when the factory is used.
func Factory(c redis.UniversalClient, o Options) limiter.Factory {
	shared := newLink(c, o)
	return func(r limiter.Rate) (limiter.Settler, error) {
		l, err := newLimiter(shared, logScript, r)
		if err != nil {
			return nil, err
		}
		return l, nil
	}
}

func newLimiter(k *link, script *redis.Script, r limiter.Rate) (*Limiter, error) {
	if err := cmp.Or(k.invalid, r.Validate()); err != nil {
		return nil, err
	}
	o := k.options
	l := &Limiter{link: k, script: script, rate: r, limit: cmp.Or(o.Burst, r.N), whenAway: o.WhenAway}
	l.block = min(o.Lease, min(r.N, l.limit)/o.Replicas/10)
	switch {
	case int64(max(r.N, l.limit)) > maxPermits:
		return nil, fmt.Errorf("%w: Redis counts to 10^15; lower Rate.N or Options.Burst", limiter.ErrInvalid)
	case script == bucketScript:
		l.prefix = fmt.Sprintf("%sbucket:%d/%d/%d", o.Prefix, r.N, l.micros(), l.limit)
	case o.Burst != 0:
		return nil, fmt.Errorf("%w: redislimit.Options.Burst is for NewTokenBucket only", limiter.ErrInvalid)
	default:
		l.prefix = fmt.Sprintf("%slog:%d/%d", o.Prefix, r.N, l.micros())
	}
	var err error
	l.share, err = newShare(l, o.Replicas)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// micros returns the period in the unit of Redis's clock, rounded up.
func (l *Limiter) micros() int64 { return (l.rate.Per + time.Microsecond - 1).Microseconds() }

// Allow charges the request's permits to its key if they fit. If Redis does not
// answer within Options.Timeout, Options.WhenAway decides. The error is the
// context's, or matches [limiter.ErrTooLarge], [limiter.ErrInvalid] or [ErrFormat].
func (l *Limiter) Allow(ctx context.Context, r limiter.Request) (limiter.Decision, error) {
	n := max(r.N, 1)
	switch {
	case r.N < 0:
		return limiter.Decision{}, fmt.Errorf("%w: Request.N is %d; use Settle to give permits back", limiter.ErrInvalid, r.N)
	case n > l.limit:
		return limiter.Decision{Limit: l.limit}, fmt.Errorf("%w: it asks for %d permits and the limit is %d", limiter.ErrTooLarge, n, l.limit)
	case ctx.Err() != nil:
		return limiter.Decision{}, ctx.Err()
	}
	var d limiter.Decision
	var err error
	if n < l.block {
		d, err = l.lease(ctx, r.Key, n)
	} else {
		d, _, err = l.take(ctx, r.Key, n, n)
	}
	if errors.Is(err, errAway) {
		return l.decideAway(ctx, r.Key, n)
	}
	if d.Allowed && l.whenAway == KeepShare {
		l.share.record(ctx, r.Key, n, d.Receipt)
	}
	return d, err
}

// take asks Redis for as many permits as fit, from least to most.
func (l *Limiter) take(ctx context.Context, key string, least, most int) (d limiter.Decision, granted int, err error) {
	c := l.command(key, "take", least, most)
	c.undo = func(reply []int64) (command, bool) {
		return l.settlement(key, "settle", uint64(reply[4]), reply[0], 0), reply[0] > 0
	}
	asked := time.Now()
	reply, err := l.link.run(ctx, c)
	if err != nil {
		return d, 0, err
	}
	d = limiter.Decision{
		Allowed: reply[0] > 0, Limit: l.limit, Remaining: int(reply[1]),
		RetryAfter: time.Duration(reply[2]) * time.Microsecond,
		ResetAfter: time.Duration(reply[3]) * time.Microsecond,
		Receipt:    uint64(reply[4]),
	}
	if !d.Allowed {
		l.notes.deny(key, least, asked, d)
	}
	return d, int(reply[0]), nil
}

// Settle replaces the charge that d recorded for r by used; see [limiter.Settler].
// While Redis is away, only this process's share is corrected. The error is the
// context's, or matches [limiter.ErrInvalid] or [ErrFormat].
func (l *Limiter) Settle(ctx context.Context, r limiter.Request, d limiter.Decision, used int) error {
	n := max(r.N, 1)
	switch {
	case r.N < 0 || used < 0:
		return fmt.Errorf("%w: Request.N is %d and used is %d; neither may be negative", limiter.ErrInvalid, r.N, used)
	case !d.Allowed || used == n:
		return nil
	case d.Receipt&fromShare != 0:
		d.Receipt &^= fromShare
		return l.share.Settle(ctx, r, d, used)
	case l.whenAway == KeepShare:
		l.share.amend(ctx, r.Key, n, d.Receipt, used)
	}
	op := "settle"
	stamp := d.Receipt &^ fromLease
	if d.Receipt&fromLease != 0 {
		if l.notes.amendLease(r.Key, stamp, used-n, l.rate.Per) {
			return nil
		}
		op = "amend"
	}
	_, err := l.link.run(ctx, l.settlement(r.Key, op, stamp, int64(n), min(int64(used), maxPermits)))
	if used < n {
		l.notes.forgetDenial(r.Key)
	}
	if errors.Is(err, errAway) {
		return nil
	}
	return err
}

// MinWait returns a lower bound on the time that it takes to admit n permits for
// key; see [limiter.Forecaster]. It does not ask Redis, and goes by the rate and by
// the last denial that this process saw.
func (l *Limiter) MinWait(key string, n int) time.Duration {
	away := l.Err() != nil
	if n <= 0 || (away && l.whenAway == AllowAll) {
		return 0
	}
	held, denied, wait := l.notes.outlook(key)
	n -= held
	least := l.refillTime(n - l.limit)
	if l.script == logScript && n > l.limit {
		least = l.refillTime(n - 1)
	}
	if !away && wait > 0 && n >= denied {
		least = max(least, wait+l.refillTime(n-denied))
	}
	return least
}

// refillTime returns the least time between a permit that had to be waited for
// and the nth after it.
func (l *Limiter) refillTime(n int) time.Duration {
	periods := float64(n) / float64(l.rate.N)
	if l.script == logScript {
		periods = float64(n / l.rate.N)
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(max(periods, 0)*float64(l.rate.Per), float64(century)))
}

// Err returns why Redis is taken to be away, or nil if it is not. Only decisions
// find that out: Err does not contact Redis.
func (l *Limiter) Err() error { return l.link.state.Load().cause }

func (l *Limiter) command(key, op string, operands ...any) command {
	settings := []any{l.rate.N, l.micros(), l.limit}
	return command{script: l.script, key: keyName(l.prefix, key), op: op, settings: settings, operands: operands}
}

// settlement returns the command that replaces a charge. A log sets a whole charge
// to what was used, which is safe to repeat. Any other refund is subtracted, and a
// second time would free the permits of other callers.
func (l *Limiter) settlement(key, op string, stamp uint64, charged, used int64) command {
	c := l.command(key, op, stamp, charged, used)
	repeatable := l.script == logScript && op == "settle"
	c.once = used < charged && !repeatable
	return c
}
