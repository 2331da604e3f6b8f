package fallback

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/step"
)

var errCanned = errors.New("the only reply was a canned one")

// merged makes one caller's call through the flight that identical calls share.
type merged struct {
	*cache
	key          digest
	refuseCanned bool // there is an old answer, which is better
}

func (m merged) Chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	var resp *seawall.ChatResponse
	err := m.ride(ctx, &req, false, func(r *rider) (bool, error) {
		select {
		case <-r.done:
		case <-ctx.Done():
			return false, r.giveUp(ctx)
		}
		if err := r.outcome(); err != nil {
			return false, err
		}
		if err := r.judge(ctx, &r.resp.Meta); err != nil {
			return false, err
		}
		resp = copyResponse(r.resp)
		return true, nil
	})
	return resp, err
}

func (m merged) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		if err := m.ride(ctx, &req, true, func(r *rider) (bool, error) { return r.replay(ctx, yield) }); err != nil {
			yield(seawall.Chunk{}, err)
		}
	}
}

// ride has take read a flight. A caller who gets nothing from it because another
// was in a hurry takes a second one.
func (m merged) ride(ctx context.Context, req *seawall.ChatRequest, stream bool, take func(*rider) (delivered bool, err error)) error {
	o, h := callOptions(ctx, req), step.From(ctx)
	key := flightKey{
		request: m.key, stream: stream, restart: o.Restart, timeouts: o.Timeouts,
		maxAttempts: o.MaxAttempts, priority: o.Priority, alternative: h.Alternative, hurry: h.Hurry,
	}
	if h.Stop != nil {
		key.stop = h.Stop.Done()
	}
	once := func() (again bool, err error) {
		if ctx.Err() != nil {
			return false, typed(ended(ctx))
		}
		r := rider{merged: m, flight: m.flights.join(ctx, key, m.work(copyRequest(*req)))}
		defer r.leave(ctx)
		delivered, err := take(&r)
		return err != nil && !delivered && r.outlasts(ctx) && (errors.Is(err, errCanned) || worthAnother(err)), err
	}
	again, err := once()
	if again {
		key.again = true
		_, err = once()
	}
	return err
}

// work returns what a flight does.
func (m merged) work(req seawall.ChatRequest) func(context.Context, *flight) error {
	return func(ctx context.Context, f *flight) (err error) {
		var resp *seawall.ChatResponse
		if f.key.stream {
			resp, err = f.record(ctx, m.inner, req)
		} else {
			resp, err = m.inner.Chat(ctx, req)
		}
		switch {
		case err != nil:
			return err
		case resp == nil:
			return errNoAnswer
		}
		f.resp = copyResponse(resp) // without the spare capacity of the buffer it was read into
		m.remember(m.key, f.resp)
		return nil
	}
}

// A rider is one caller on a flight.
type rider struct {
	merged
	*flight
	left bool
}

func (r *rider) leave(ctx context.Context) (last bool) {
	if r.left {
		return false
	}
	r.left = true
	return r.flights.leave(ctx, r.flight)
}

// giveUp leaves because ctx is done. The last to leave gets the call's own error,
// which keeps its last real cause.
func (r *rider) giveUp(ctx context.Context) error {
	why := ended(ctx)
	if r.leave(ctx) {
		if err := r.outcome(); errors.Is(err, context.Canceled) && errors.Is(why, context.Canceled) ||
			errors.Is(err, context.DeadlineExceeded) && errors.Is(why, context.DeadlineExceeded) {
			return err
		}
	}
	return typed(why)
}

// outlasts reports whether the caller still has more time than the flight had in
// all, so that a call of its own might do better.
func (r *rider) outlasts(ctx context.Context) bool {
	if r.due.IsZero() || r.flight.key.again || ctx.Err() != nil {
		return false
	}
	due := dueOf(ctx)
	allowed := r.due.Sub(r.began)
	return due.IsZero() || time.Until(due) > allowed+reserve(allowed)
}

// judge turns a canned reply into an error if the caller can do better.
func (r *rider) judge(ctx context.Context, m *seawall.Meta) error {
	if m == nil || m.Source != sourceStatic || !r.refuseCanned && !r.outlasts(ctx) {
		return nil
	}
	if m.Cause == nil {
		return typed(errCanned)
	}
	return causes{typed(m.Cause), typed(errCanned)}.join()
}

func (r *rider) replay(ctx context.Context, yield func(seawall.Chunk, error) bool) (delivered bool, err error) {
	for i := 0; ; i++ {
		c, ok := r.chunk(ctx, i)
		switch {
		case !ok && ctx.Err() != nil:
			return i > 0, r.giveUp(ctx)
		case !ok:
			return i > 0, r.outcome()
		}
		if i == 0 || r.refuseCanned {
			if err := r.judge(ctx, c.Meta); err != nil {
				return i > 0, err
			}
		}
		if !yield(c, nil) {
			return true, nil
		}
	}
}
