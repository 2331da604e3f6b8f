package redislimit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/limiter"
)

// errAway means that Redis gave no decision. It never reaches a caller.
var errAway = errors.New("redislimit: Redis is away")

// A command is one run of a script.
type command struct {
	script *redis.Script
	key    string
	args   []any // as in prelude.lua
	// undo, if set, gives what takes back a reply that came after its caller left.
	undo func(reply []int64) (command, bool)
}

// probe returns a take of nothing from the same key.
func (c command) probe() command {
	return command{script: c.script, key: c.key, args: append(c.args[:3:3], "take", 0, 0)}
}

// A link runs commands within the timeout, and stops trying while Redis is away.
type link struct {
	client  redis.Scripter
	options Options
	invalid error // about the client or the options

	state    atomic.Pointer[state]
	changing sync.Mutex // keeps calls of OnChange in order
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
	if c == nil || ok && single == nil {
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
	s := k.state.Load()
	if s.cause != nil {
		if time.Now().Before(s.nextTry) {
			return nil, errAway
		}
		// Whoever moves the next try on makes this one.
		trying := &state{s.cause, s.probe, time.Now().Add(k.options.Timeout).Add(k.options.Pause)}
		if !k.state.CompareAndSwap(s, trying) {
			return nil, errAway
		}
		if _, err := k.send(ctx, trying, s.probe); err != nil && !errors.Is(err, ErrFormat) {
			return nil, err
		}
		if s = k.state.Load(); s.cause != nil {
			return nil, errAway
		}
	}
	return k.send(ctx, s, c)
}

// send runs c on a goroutine of its own, since go-redis cannot be interrupted in a
// read. The command does not end with ctx: an outage must be noticed even if every
// caller's deadline is shorter than the timeout.
func (k *link) send(ctx context.Context, s *state, c command) ([]int64, error) {
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), k.options.Timeout)
	type result struct {
		reply []int64
		err   error
	}
	done, left := make(chan result), make(chan struct{})
	defer close(left)
	go func() {
		defer cancel()
		reply, err := c.script.Run(limited, k.client, []string{c.key}, c.args...).Int64Slice()
		err = k.report(s, c, err)
		select {
		case done <- result{reply, err}:
		case <-left:
			if err == nil && c.undo != nil {
				if u, needed := c.undo(reply); needed {
					u.script.Run(limited, k.client, []string{u.key}, u.args...) // if it fails, the charge expires
				}
			}
		}
	}()
	select {
	case r := <-done:
		return r.reply, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-limited.Done():
		return nil, k.report(s, c, limited.Err())
	}
}

// report notes how a command that began in state s ended, and returns its error as
// run does.
func (k *link) report(s *state, c command, err error) error {
	if redis.HasErrorPrefix(err, "SEAWALL") || redis.HasErrorPrefix(err, "WRONGTYPE") || err != nil && strings.Contains(err.Error(), " WRONGTYPE ") {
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
