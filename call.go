package seawall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/internal/moment"
	"github.com/seawall-go/seawall/internal/pacer"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/internal/wire"
)

// job is what a front, the typed calls or Transport, asks the engine to carry.
type job struct {
	info    CallInfo
	options CallOptions
	// cost is the estimate in tokens.
	cost pacer.Cost
	// chat is info.Request in the form that the protocols encode.
	chat *wire.Request
	// content or texts are what the request asks, if info.Request does not say. They
	// tell one caller's repeated request from everyone's.
	content []byte
	texts   []string

	// encode returns the request for a target. It is copied for each attempt, with the
	// body from GetBody if it has one. A hedge calls it from another goroutine.
	encode func(*call, *target, wire.Target) (*http.Request, error)
	// mend, unless nil, is shown each failed attempt. If the provider refused an
	// optional part of the request, mend makes encode leave it out and returns true.
	// The request is then sent again at once. It must not return true for ever.
	mend func(*attempt) bool
	// only, unless nil, says which targets can serve the job.
	only func(*target) bool
	// home is the origin of the private state in the request's messages, if any.
	home string

	// once says that the request is not safe to send twice.
	once bool
	// relayed says that the request is someone else's: redirects and error replies
	// are theirs to see.
	relayed bool
	// unbuffered says that the request's Body is its sender's own, to be read once.
	unbuffered bool
	// resource is the Azure deployment or the path that a relayed request is for, where
	// its model does not say which requests fail together.
	resource string
	// direct sends the request past the breaker, the queue and the quota, and keeps
	// its outcome from them.
	direct bool
	// grouped says that the job is part of an operation that has called enterGroup.
	grouped bool
}

// generates reports whether j makes a model work, and so counts against quotas.
func (j *job) generates() bool { return j.info.Operation != "models" && j.info.Operation != "other" }

// costOf returns a request's size as the quotas count it.
func costOf(size wire.Size) pacer.Cost {
	return pacer.Cost{Input: size.Prompt, Output: max(size.Cost()-size.Prompt, 0)}
}

// tokens returns the most that j is expected to use.
func (j *job) tokens() int { return j.cost.Input + j.cost.Output }

// A call carries one job through the defenses. It belongs to one goroutine; a
// hedge reads it, and changes only what is atomic.
type call struct {
	job
	client *Client
	route  *route
	lane   *lane
	hint   step.Hint
	start  time.Time

	ctx    context.Context // ended by the caller, Timeouts.Total or Close
	cancel context.CancelCauseFunc
	waits  context.Context // ctx, and also ended by hint.Stop
	detach []func()

	// These say which of its settings the user left at their defaults.
	defaultRead, defaultAttempts bool

	retryState
	attempts atomic.Int32 // hedges included
	admitted *attempt     // the latest to have sought a permit
	hedge    *attempt     // the latest hedge
	last     *attempt     // the latest to have been sent, or the hedge that beat it

	encoded struct { // the latest request, kept for the next attempt
		target  *target
		to      wire.Target
		request *http.Request
	}
	tried       triedQuirks
	contentHash atomic.Uint64 // zero until it is needed

	spendPlan *ledger.Request // what each attempt reserves, under a Spend
	bill      bill

	response  *ChatResponse // for observers
	delivered bool          // a stream has had output
	over      bool
}

// begin starts a call, which the front must end unless begin fails.
func (c *Client) begin(ctx context.Context, j job) (*call, error) {
	k := &call{job: j, client: c, hint: step.From(ctx), start: time.Now()}
	if j.info.Request == nil {
		// A chain's steps are chats, so this is a call that one of them makes on the side.
		k.hint = step.Hint{Stop: k.hint.Stop, Owner: k.hint.Owner}
	}
	k.options = j.options.over(CallOptionsFrom(ctx))
	if k.info.Host == "" && !c.cfg.pooled {
		k.info.Host = c.cfg.endpoints[0].host
		k.info.Port = c.cfg.endpoints[0].port
	}
	if !j.relayed {
		k.info.API = apiName(c.cfg.endpoints[0].protocol.wire())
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

	k.defaultRead = k.options.Timeouts.Read == 0 && !c.cfg.explicit.read
	k.defaultAttempts = k.options.MaxAttempts == 0 && !c.cfg.explicit.attempts
	k.cost.MayProbe = k.throttlesAreFree()
	if err := k.options.resolve(c.cfg); err != nil {
		return nil, k.end(badRequest("%w", err))
	}
	k.options.Header = k.hint.Owner.Filter(c.cfg.endpoints[0].origin, k.options.Header)
	k.bound()
	if err := c.enter(k); err != nil {
		return nil, k.end(err)
	}
	k.earnForCall()
	return k, nil
}

func (k *call) routeKey() routeKey {
	return routeKey{k.info.Host, k.info.Port, k.info.Model, k.resource}
}

// bound derives the contexts that limit the call and its waits.
func (k *call) bound() {
	if total := k.options.Timeouts.Total; total > 0 {
		ctx, cancel := withTotal(k.ctx, total)
		k.ctx = ctx
		k.detach = append(k.detach, cancel)
	}
	k.waits = k.ctx
	if stop := k.hint.Stop; stop != nil {
		ctx, cancel := context.WithCancel(k.ctx)
		release := context.AfterFunc(stop, cancel)
		k.waits = ctx
		k.detach = append(k.detach, cancel, func() { release() })
	}
}

// deadline returns when the call stops being of use, or zero.
func (k *call) deadline() time.Time {
	d, _ := k.ctx.Deadline()
	if k.delivered {
		return d
	}
	return moment.Earliest(d, k.hint.By)
}

// requestFor returns the request for t. Only the call's own goroutine may use it.
func (k *call) requestFor(t *target) (*http.Request, error) {
	if to := k.wireTarget(t); k.encoded.target != t || k.encoded.to != to {
		r, err := k.encode(k, t, to)
		if err != nil {
			return nil, badRequest("%w", err)
		}
		k.encoded.target = t
		k.encoded.to = to
		k.encoded.request = r
	}
	return k.encoded.request, nil
}

func (k *call) meta() Meta {
	m := Meta{Attempts: int(k.attempts.Load())}
	if k.last != nil {
		m.Source = k.last.target.source
		m.RequestID = k.last.requestID
	} else if k.lane != nil {
		m.Source = k.lane.targets[0].source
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
		err = e
		if !errors.Is(err, context.Canceled) {
			c.counts.failures.Add(1)
		}
	}
	if k.route != nil {
		defer c.leave(k) // last, so that Shutdown waits for the observers too
	}
	defer k.release()
	if len(c.cfg.observers) > 0 {
		e := CallEvent{CallInfo: k.info, Meta: k.meta(), Duration: time.Since(k.start), Response: k.response, Err: err}
		e.Cost, e.CostEstimated = k.bill.total()
		if k.last != nil {
			e.CallInfo = k.last.info()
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
	// These are deferred, since an observer that has panicked may do so again.
	defer func() { _ = k.end(errFinished) }() // nobody is left to tell
	for _, a := range [...]*attempt{k.admitted, k.hedge} {
		if a != nil {
			defer a.release()
		}
	}
	if k.last != nil && k.last.answered {
		k.last.finish(errFinished)
	}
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

// ended explains why ctx is done. A cause says only why someone cancelled it: that
// their database timed out does not make this call a timeout.
func ended(ctx context.Context) *failure {
	cause := context.Cause(ctx)
	if f, ok := cause.(*failure); ok { //nolint:errorlint // one that someone has wrapped is not ours
		return f
	}
	if step.TimedOut(ctx) {
		return &failure{kind: ErrTimeout, also: context.DeadlineExceeded, cause: cause, retry: true}
	}
	if cause == context.Canceled { //nolint:errorlint // any other cause has more to say
		return &failure{kind: cause}
	}
	return &failure{kind: context.Canceled, cause: &foreignCause{cause}}
}

// because adds the last real cause, that of a, to an error that stopped the call.
func because(err error, a *attempt) error {
	if a == nil || a.failed == nil {
		return err
	}
	return fmt.Errorf("%w, after: %w", err, a.failed)
}

// fetch makes a whole call whose reply parse reads.
func fetch[T any](ctx context.Context, c *Client, j job, parse func(*attempt, []byte) (T, error)) (T, Meta, error) {
	var none T
	k, err := c.begin(ctx, j)
	if err != nil {
		return none, Meta{}, err
	}
	defer k.abandon()
	result, a, err := run(k, func(a *attempt) (T, error) {
		body, err := a.readAll(a)
		if err != nil {
			return none, err
		}
		return parse(a, body)
	})
	if err == nil {
		a.finish(nil)
	}
	return result, k.meta(), k.end(err)
}
