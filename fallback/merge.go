package fallback

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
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
	err := m.share(ctx, &req, false, func(w *caller) (bool, error) {
		select {
		case <-w.done:
		case <-ctx.Done():
			return false, w.giveUp(ctx)
		}
		if err := w.outcome(); err != nil {
			return false, err
		}
		if err := w.judge(ctx, &w.resp.Meta); err != nil {
			return false, err
		}
		resp = copyResponse(w.resp)
		return true, nil
	})
	return resp, err
}

func (m merged) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		if err := m.share(ctx, &req, true, func(w *caller) (bool, error) { return w.replay(ctx, yield) }); err != nil {
			yield(seawall.Chunk{}, err)
		}
	}
}

// share joins a flight, and has take read it. A caller who gets nothing from it because another
// was in a hurry joins a second one.
func (m merged) share(ctx context.Context, req *seawall.ChatRequest, stream bool, take func(*caller) (delivered bool, err error)) error {
	o := callOptions(ctx, req)
	h := step.From(ctx)
	key := flightKey{
		request: m.key, stream: stream, restart: o.Restart, timeouts: o.Timeouts,
		maxAttempts: o.MaxAttempts, priority: o.Priority, affinity: o.Affinity,
		alternative: h.Alternative, hurry: h.Hurry,
	}
	if h.Stop != nil {
		key.stop = h.Stop.Done()
	}
	once := func() (again bool, err error) {
		if ctx.Err() != nil {
			return false, chatter.Typed(chatter.Ended(ctx))
		}
		w := &caller{merged: m}
		w.flight = m.flights.join(ctx, w, key, o.Header, m.work(copyRequest(*req)))
		defer w.leave(ctx)
		delivered, err := take(w)
		if err != nil && m.flights.isCommitted(w.flight) {
			return false, chatter.Final(err) // also for a caller who left before the flight ended
		}
		if err == nil || delivered || step.IsFinal(err) || !w.outlasts(ctx) {
			return false, err
		}
		return errors.Is(err, errCanned) || (worthAnother(err) && !blamesRequest(err)), err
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
			return chatter.ErrNoAnswer
		}
		f.resp = copyResponse(resp) // without the spare capacity of the buffer it was read into
		m.remember(m.key, f.resp)
		return nil
	}
}

// A caller is one of those who wait for a flight.
type caller struct {
	merged
	*flight
	left bool
}

func (w *caller) leave(ctx context.Context) (last bool) {
	if w.left {
		return false
	}
	w.left = true
	return w.flights.leave(ctx, w, w.flight)
}

// giveUp leaves because ctx is done. The last to leave gets the call's own error,
// which keeps its last real cause.
func (w *caller) giveUp(ctx context.Context) error {
	why := chatter.Ended(ctx)
	if w.leave(ctx) {
		err := w.outcome()
		for _, kind := range []error{context.Canceled, context.DeadlineExceeded} {
			if errors.Is(err, kind) && errors.Is(why, kind) {
				return err
			}
		}
	}
	return chatter.Typed(why)
}

// outlasts reports whether the caller still has more time than the flight had in
// all, so that a call of its own might do better.
func (w *caller) outlasts(ctx context.Context) bool {
	if w.due.IsZero() || w.flight.key.again || ctx.Err() != nil {
		return false
	}
	due := dueOf(ctx, step.From(ctx))
	allowed := w.due.Sub(w.began)
	return due.IsZero() || time.Until(due) > allowed+reserve(allowed)
}

// judge turns a canned reply into an error if the caller can do better.
func (w *caller) judge(ctx context.Context, m *seawall.Meta) error {
	if m == nil || m.Source != chatter.SourceStatic || (!w.refuseCanned && !w.outlasts(ctx)) {
		return nil
	}
	if w.flights.isCommitted(w.flight) {
		return nil // a tool has run, so nothing may take this reply's place
	}
	if m.Cause == nil {
		return chatter.Typed(errCanned)
	}
	return causes{chatter.Typed(m.Cause), chatter.Typed(errCanned)}.join()
}

func (w *caller) replay(ctx context.Context, yield func(seawall.Chunk, error) bool) (delivered bool, err error) {
	for i := 0; ; i++ {
		c, ok := w.chunk(ctx, i)
		switch {
		case !ok && ctx.Err() != nil:
			return i > 0, w.giveUp(ctx)
		case !ok:
			return i > 0, w.outcome()
		}
		if i == 0 || w.refuseCanned {
			if err := w.judge(ctx, c.Meta); err != nil {
				return i > 0, err
			}
		}
		if !yield(c, nil) {
			return true, nil
		}
	}
}
