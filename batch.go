package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/batch"
)

// ErrBatchStopped marks the results of requests that were left unanswered because
// their [Batch] ended early. Such an error matches the reason too, as [ErrAuth].
var ErrBatchStopped = errors.New("batch stopped")

// BatchOptions configure [Batch].
type BatchOptions struct {
	// Workers is the most calls at once. If the Chatter is itself a [*Client] with a
	// concurrency limit, the default is that limit, or Concurrency.Max if it is
	// adaptive. Otherwise it is 50, also for a chain or a wrapper around a client.
	// It cannot be Off.
	Workers int
	// Ordered yields the results in the order of the requests, and not as they end.
	// A slow request holds up the rest once 16 for each worker wait behind it.
	Ordered bool
	// MaxPause is how long one outage or throttle may last before the batch stops.
	// The default is 10 minutes. With [Off] it never pauses, and runs nothing again.
	MaxPause time.Duration
	// OnPause, unless nil, is called with the cause when a pause begins, and with
	// nil when it ends. It runs on the goroutine that ranges over the results.
	OnPause func(cause error)
}

// BatchResult is the outcome of one request: a Response or an Err. The caller
// owns it.
type BatchResult struct {
	// Index is the request's position, from 0.
	Index    int
	Request  ChatRequest
	Response *ChatResponse
	Err      error
}

// Batch sends reqs to c, several at once, and yields one result for each request
// that it takes. It holds at most 16 for each worker, so reqs may be endless.
// Nothing is sent until the results are ranged over. Leaving the loop cancels the
// calls in flight and waits for them.
//
// A bad request fails alone. One whose error may pass is run again later, and
// fails once it has gone on failing while others succeeded. During an outage or a
// throttle the batch pauses, and tries one request at a time until one is answered.
// A request whose tool loop has run a tool is never run again.
//
// The batch stops early on a wrong key, an empty account, a spend limit, or a wrong
// address or model, unless another step of a fallback chain still works. It also
// stops on a pause past MaxPause, a closed client, a bad option or the end of ctx.
// Calls in flight may finish, unless ctx has ended. The other requests that it has
// taken, at least one if any was left, get an error that matches [ErrBatchStopped],
// and the rest of reqs is not read.
//
// reqs runs on another goroutine, which has ended when the loop does; so a reqs
// that can block must also watch for the caller's reasons to leave. It may reuse
// a request's Messages and Extra, but not what they point to.
func Batch(ctx context.Context, c Chatter, reqs iter.Seq[ChatRequest], o BatchOptions) iter.Seq[BatchResult] {
	call := func(ctx context.Context, req ChatRequest) (*ChatResponse, error) {
		resp, err := c.Chat(ctx, req)
		if resp == nil && err == nil {
			err = &Error{Err: fmt.Errorf("%w: the Chatter returned neither a response nor an error", ErrProtocol)}
		}
		return resp, err
	}
	copies := func(yield func(ChatRequest) bool) {
		for req := range reqs {
			req.Messages = slices.Clone(req.Messages)
			req.Extra = maps.Clone(req.Extra)
			if !yield(req) {
				return
			}
		}
	}
	return func(yield func(BatchResult) bool) {
		options, err := o.resolve(c)
		if err != nil {
			for req := range copies {
				yield(BatchResult{Request: req, Err: batchErrors{}.Stopped(fmt.Errorf("%w: %w", ErrBadRequest, err))})
				break
			}
			return
		}
		for r := range batch.Run(ctx, call, copies, options) {
			if !yield(BatchResult(r)) {
				return
			}
		}
	}
}

// resolve checks o and fills in its defaults.
func (o BatchOptions) resolve(c Chatter) (batch.Options, error) {
	if o.Workers < 0 {
		return batch.Options{}, fmt.Errorf("BatchOptions.Workers is %d; use a positive value, or zero for the default", o.Workers)
	}
	if o.MaxPause < 0 && o.MaxPause != Off {
		return batch.Options{}, fmt.Errorf("BatchOptions.MaxPause is %v; use a positive value, zero for the default, or Off", o.MaxPause)
	}
	return batch.Options{
		Workers:  cmp.Or(o.Workers, defaultWorkers(c)),
		Ordered:  o.Ordered,
		MaxPause: cmp.Or(o.MaxPause, batch.DefaultMaxPause),
		OnPause:  o.OnPause,
		Errors:   batchErrors{},
	}, nil
}

func defaultWorkers(chatter any) int {
	if client, ok := chatter.(*Client); ok && client.cfg.concurrency.Limit != Off {
		return client.cfg.concurrency.most()
	}
	return 50
}

// The jobs of package batchfile and of the command use package batch directly.
func init() {
	batch.Client.Errors = batchErrors{}
	batch.Client.Workers = defaultWorkers
}
