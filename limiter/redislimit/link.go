package redislimit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/limiter"
)

// errAway means that Redis gave no decision. It never reaches a caller.
var errAway = errors.New("redislimit: Redis is away")

// connectTrips is how many timeouts a command may go on for after its caller has
// stopped waiting. A new connection takes up to that many round trips (TCP, TLS,
// HELLO, a cluster's map, loading the script). If it were cut short with the
// decision, a distant Redis would never be reached.
const connectTrips = 16

// A link runs commands within the timeout, and stops trying while Redis is away.
type link struct {
	client  redis.Scripter
	options Options
	invalid error // about the client or the options

	state    atomic.Pointer[state]
	changing sync.Mutex   // keeps calls of OnChange in order
	probes   atomic.Int32 // the callers that are finding out whether Redis is back
}

// A state is replaced, never changed, so a straggler from before an outage cannot
// start another one.
type state struct {
	cause error // nil while Redis answers
	// probe goes to the key that failed. In a cluster, a key on a healthy node
	// would end an outage that is not over.
	probe   command
	nextTry time.Time
}

func newLink(c redis.UniversalClient, o Options) *link {
	k := &link{client: c}
	k.state.Store(new(state))
	k.options, k.invalid = o.withDefaults()
	single, ok := c.(*redis.Client)
	if c == nil || (ok && single == nil) {
		k.invalid = fmt.Errorf("%w: redislimit needs a Redis client", limiter.ErrInvalid)
	} else if ok {
		// By default go-redis reads on past a context's deadline. The copy shares the
		// client's connections.
		k.client = single.WithTimeout(k.options.Timeout)
	}
	return k
}

// run returns the reply, the context's error, [ErrFormat] or errAway.
func (k *link) run(ctx context.Context, c command) ([]int64, error) {
	s, err := k.ready(ctx)
	if err != nil {
		return nil, err
	}
	return k.send(ctx, s, c)
}

// ready returns the state in which to send a command, or errAway or the context's
// error. After a pause, it makes one caller probe Redis.
func (k *link) ready(ctx context.Context) (*state, error) {
	s := k.state.Load()
	if s.cause == nil {
		return s, nil
	}
	if time.Now().Before(s.nextTry) {
		return nil, errAway
	}
	k.probes.Add(1)
	defer k.probes.Add(-1)
	// Whoever moves the next try on makes this one.
	trying := &state{s.cause, s.probe, time.Now().Add(k.options.Timeout).Add(k.options.Pause)}
	if !k.state.CompareAndSwap(s, trying) {
		return nil, errAway
	}
	if _, err := k.send(ctx, trying, s.probe); err != nil && !errors.Is(err, ErrFormat) {
		return nil, err
	}
	s = k.state.Load()
	if s.cause != nil {
		return nil, errAway
	}
	return s, nil
}

// send runs c on a goroutine of its own, since go-redis cannot be interrupted in a
// read. The command does not end with ctx: an outage must be noticed even if every
// caller's deadline is shorter than the timeout.
func (k *link) send(ctx context.Context, s *state, c command) ([]int64, error) {
	type result struct {
		reply []int64
		err   error
	}
	done := make(chan result)
	left := make(chan struct{})
	defer close(left)
	late := make(chan struct{})
	timeout := time.AfterFunc(k.options.Timeout, func() {
		defer close(late)
		_ = k.report(s, c, context.DeadlineExceeded)
	})
	go func() {
		lifetime := connectTrips * min(k.options.Timeout, math.MaxInt64/connectTrips)
		lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), lifetime)
		defer cancel()
		reply, err := c.run(lasting, k.client, late)
		if timeout.Stop() {
			select {
			case done <- result{reply, k.report(s, c, err)}:
				return
			case <-left:
			}
		}
		if len(reply) > 0 && c.undo != nil {
			if u, needed := c.undo(reply); needed {
				_, _ = u.run(lasting, k.client, nil) // if it fails, the charge expires
			}
		}
	}()
	select {
	case r := <-done:
		return r.reply, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-late:
		return nil, errAway
	}
}

// foreign reports whether a script failed because of what its key holds.
func foreign(err error) bool {
	if err == nil {
		return false
	}
	return redis.HasErrorPrefix(err, "SEAWALL") || redis.HasErrorPrefix(err, "WRONGTYPE") || strings.Contains(err.Error(), " WRONGTYPE ")
}

// report notes how a command that began in state s ended, and returns its error as
// run does.
func (k *link) report(s *state, c command, err error) error {
	if foreign(err) {
		err = fmt.Errorf("%w: %w; upgrade this program or change Options.Prefix", ErrFormat, err)
	} else if err != nil {
		if s.cause == nil {
			k.change(s, &state{k.explain(err), c.probe(), time.Now().Add(k.options.Pause)})
		}
		return errAway
	}
	if s.cause != nil {
		k.change(s, new(state))
	}
	return err
}

// mayBeBack reports whether an errAway may be out of date, or soon will be.
func (k *link) mayBeBack() bool { return k.probes.Load() > 0 || k.state.Load().cause == nil }

// untilNextTry returns how long Redis is still left alone.
func (k *link) untilNextTry() time.Duration {
	return max(time.Until(k.state.Load().nextTry), time.Millisecond)
}

func (k *link) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("redislimit: no answer from Redis within %v: %w", k.options.Timeout, err)
	}
	return fmt.Errorf("redislimit: Redis failed: %w", err)
}

func (k *link) change(from, to *state) {
	k.changing.Lock()
	defer k.changing.Unlock()
	if k.state.CompareAndSwap(from, to) && k.options.OnChange != nil {
		k.options.OnChange(to.cause)
	}
}
