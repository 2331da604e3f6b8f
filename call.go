package seawall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/internal/step"
)

// job is what a front, the typed calls or Transport, asks the engine to carry.
type job struct {
	info    CallInfo
	options CallOptions
	// request is copied for each attempt, with the body from GetBody if it has one.
	request *http.Request
	// cost is the estimate in tokens.
	cost int
	// accept reads a good reply, or a stream's first output, inside the attempt, so
	// that a failure found there is retried like any other.
	accept func(*attempt) error
	// once says that the request is not safe to send twice.
	once bool
	// relayed says that the request is someone else's: redirects and error replies
	// are theirs to see.
	relayed bool
	// direct sends the request past the breaker, the queue and the quota, and keeps
	// its outcome from them.
	direct bool
}

// generates reports whether j makes a model work, and so counts against quotas.
func (j *job) generates() bool { return j.info.Operation != "models" && j.info.Operation != "other" }

// A call carries one job through the defenses. It belongs to one goroutine; a
// hedge reads it, and changes only what is atomic.
type call struct {
	job
	client *Client
	model  *model
	hint   step.Hint
	start  time.Time

	ctx    context.Context // ended by the caller, Timeouts.Total or Close
	cancel context.CancelCauseFunc
	waits  context.Context // ctx, and also ended by hint.Stop
	detach []func()

	attempts atomic.Int32 // hedges included
	tries    int          // hedges excluded
	delays   *backoff.ExponentialBackOff
	admitted *attempt // the latest to have sought a permit
	last     *attempt // the latest to have been sent, or the hedge that beat it

	response  *ChatResponse // for observers
	delivered bool          // a stream has had output
	over      bool
}

// begin starts a call, which the front must end unless begin fails.
func (c *Client) begin(ctx context.Context, j job) (*call, error) {
	k := &call{job: j, client: c, hint: step.From(ctx), start: time.Now()}
	k.options = j.options.over(CallOptionsFrom(ctx))
	if k.info.Host == "" {
		k.info.Host = c.cfg.host
	}
	c.counts.calls.Add(1)
	for i := range c.cfg.observers {
		if start := c.cfg.observers[i].CallStart; start != nil {
			if next := start(ctx, k.info); next != nil {
				ctx = next //nolint:fatcontext // each observer adds to what the others gave
			}
		}
	}
	k.ctx, k.cancel = context.WithCancelCause(ctx)
	if err := k.options.resolve(c.cfg); err != nil {
		return nil, k.end(badRequest("%w", err))
	}
	k.options.Header = k.hint.Owner.Filter(c.cfg.origin, k.options.Header)
	k.bound()
	if err := c.enter(k); err != nil {
		return nil, k.end(err)
	}
	k.model.retries.earn(c.cfg.retry.Budget, k.model.active.Load())
	k.model.hedges.earn(c.cfg.hedge)
	return k, nil
}

// bound derives the contexts that limit the call and its waits.
func (k *call) bound() {
	if total := k.options.Timeouts.Total; total > 0 {
		ctx, cancel := withTotal(k.ctx, total)
		k.ctx, k.detach = ctx, append(k.detach, cancel)
	}
	k.waits = k.ctx
	if stop := k.hint.Stop; stop != nil {
		ctx, cancel := context.WithCancel(k.ctx)
		release := context.AfterFunc(stop, cancel)
		k.waits, k.detach = ctx, append(k.detach, cancel, func() { release() })
	}
}

// run returns the first attempt that is accepted, which the caller must finish.
func (k *call) run() (*attempt, error) {
	for {
		a, err := k.admit()
		if err != nil {
			return nil, because(err, k.last)
		}
		k.tries++
		earlier := k.last
		if k.last = k.race(a); k.last.failed == nil {
			return k.last, nil
		}
		if k.last.aborted {
			return nil, because(k.last.failed, earlier)
		}
		if err := k.pause(k.last); err != nil {
			return nil, err
		}
	}
}

// complete is run for a reply that accept reads whole.
func (k *call) complete() (*attempt, error) {
	a, err := k.run()
	if err == nil {
		a.finish(nil)
	}
	return a, err
}

// because adds the last real cause, that of a, to an error that stopped the call.
func because(err error, a *attempt) error {
	if a == nil || a.failed == nil {
		return err
	}
	return fmt.Errorf("%w, after: %w", err, a.failed)
}

// deadline returns when the call stops being of use, or zero.
func (k *call) deadline() time.Time {
	d, _ := k.ctx.Deadline()
	if by := k.hint.By; !by.IsZero() && (d.IsZero() || by.Before(d)) && !k.delivered {
		return by
	}
	return d
}

func (k *call) meta() Meta {
	m := Meta{Attempts: int(k.attempts.Load())}
	if k.model != nil {
		m.Source = k.model.source
	}
	if k.last != nil {
		m.RequestID = k.last.requestID
	}
	return m
}

// end reports and releases the call, and returns err as the caller will see it.
func (k *call) end(err error) error {
	c := k.client
	k.over = true
	if err != nil {
		e := &Error{Meta: k.meta(), Err: err}
		if f, ok := errors.AsType[*failure](err); ok {
			e.RetryAfter = f.wait
		}
		if err = e; !errors.Is(err, context.Canceled) {
			c.counts.failures.Add(1)
		}
	}
	if k.model != nil {
		c.leave(k)
	}
	defer k.release()
	if len(c.cfg.observers) > 0 {
		e := CallEvent{CallInfo: k.info, Meta: k.meta(), Duration: time.Since(k.start), Response: k.response, Err: err}
		if k.last != nil {
			e.Usage = k.last.usage
		}
		notify(k.ctx, c.cfg.observers, onCallDone, e)
	}
	return err
}

// abandon ends a call that its caller has left, or that a panic has cut short.
// After end it does nothing.
func (k *call) abandon() {
	if k.over {
		return
	}
	if k.last != nil && k.last.answered {
		k.last.finish(errFinished)
	}
	if k.admitted != nil {
		k.admitted.release()
	}
	_ = k.end(errFinished) // nobody is left to tell
}

func (k *call) release() {
	k.cancel(errFinished)
	for _, f := range k.detach {
		f()
	}
}

// errFinished ends what is no longer wanted: a stream that its reader has left,
// or the loser of a hedge.
var errFinished = &failure{kind: context.Canceled}

// ended explains why ctx is done.
func ended(ctx context.Context) *failure {
	cause := context.Cause(ctx)
	if f, ok := cause.(*failure); ok { //nolint:errorlint // one that someone has wrapped is not ours
		return f
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(cause, context.DeadlineExceeded) {
		return &failure{kind: ErrTimeout, also: context.DeadlineExceeded, cause: cause, retry: true}
	}
	if errors.Is(cause, context.Canceled) {
		return &failure{kind: cause}
	}
	return &failure{kind: context.Canceled, cause: cause}
}

// fetch makes a whole call whose reply parse reads.
func fetch[T any](ctx context.Context, c *Client, j job, parse func(*attempt, []byte) (T, error)) (result T, _ Meta, _ error) {
	j.accept = func(a *attempt) error {
		body, err := a.readAll(a)
		if err != nil {
			return err
		}
		a.result, err = parse(a, body)
		return err
	}
	k, err := c.begin(ctx, j)
	if err != nil {
		return result, Meta{}, err
	}
	defer k.abandon()
	a, err := k.complete()
	if err == nil {
		result = a.result.(T)
	}
	return result, k.meta(), k.end(err)
}
