package seawall

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

// ChatStream returns the answer to req in chunks. Nothing is sent until the
// sequence is ranged over, and each range is a new call. Leaving the loop frees
// everything. An error, of type [*Error], is the last element; a stream that ends
// without one was whole.
//
// Until the first chunk, failures are retried as for Chat. After it they are the
// caller's, unless CallOptions.Restart is set.
func (c *Client) ChatStream(ctx context.Context, req ChatRequest) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		req := req
		k, err := c.beginChat(ctx, &req, true, acceptStream)
		if err != nil {
			yield(Chunk{}, err)
			return
		}
		defer k.abandon()
		if err := k.stream(yield); !errors.Is(err, errLeft) {
			if err = k.end(err); err != nil {
				yield(Chunk{}, err)
			}
		}
	}
}

// errLeft says that the caller has left its loop.
var errLeft = errors.New("left")

func (k *call) stream(yield func(Chunk, error) bool) error {
	a, err := k.openStream()
	for err == nil {
		if k.delivered && !yield(Chunk{Reset: true}, nil) {
			return errLeft
		}
		k.firstOutput()
		err = k.deliver(a, yield)
		if errors.Is(err, errLeft) {
			return err
		}
		if a.finish(err); err == nil {
			return nil
		}
		if !k.options.Restart || a.aborted {
			return a.failed
		}
		if err = k.pause(a); err == nil {
			a, err = k.run()
		}
	}
	return err
}

// openStream asks for usage, and asks again without if that is what the provider
// objects to.
func (k *call) openStream() (*attempt, error) {
	_, given := k.info.Request.Extra["stream_options"]
	usage := !given && !k.model.refusesUsage.Load()
	if err := k.setChatBody(usage); err != nil {
		return nil, err
	}
	a, err := k.run()
	api, _ := errors.AsType[*APIError](err)
	if !usage || api == nil || !errors.Is(err, ErrBadRequest) || !wire.QuirksIn(api.Code, api.Message).Has(wire.NoStreamOptions) {
		return a, err
	}
	k.tries--
	if err := k.setChatBody(false); err != nil {
		return nil, err
	}
	if a, err = k.run(); err == nil {
		k.model.refusesUsage.Store(true)
	}
	return a, err
}

func (k *call) firstOutput() {
	if !k.delivered {
		k.delivered = true
		notify(k.ctx, k.client.cfg.observers, onFirstToken, FirstTokenEvent{k.info, time.Since(k.start)})
	}
}

// acceptStream leaves in a.result the *events, at the first output, or a whole
// *ChatResponse if the server did not stream.
func acceptStream(a *attempt) error {
	k := a.call
	e := newEvents(a, a, chat.Protocol{}.NewStream(wire.StreamOptions{
		From: wire.Target{Origin: k.client.cfg.origin}, Choices: k.info.Request.neutral().Choices(), Limit: k.client.cfg.maxReply,
	}))
	if ok, err := e.isStream(); err != nil {
		return err
	} else if !ok {
		return a.acceptCompletion(e.src)
	}
	a.result = e
	for len(e.deltas) == 0 && !e.ended {
		if err := e.next(); err != nil {
			return err
		}
	}
	return nil
}

// deliver yields the chunks of an accepted attempt.
func (k *call) deliver(a *attempt, yield func(Chunk, error) bool) error {
	if resp, ok := a.result.(*ChatResponse); ok {
		resp.Meta, k.response = k.meta(), resp
		for _, c := range resp.chunks() {
			if !yield(c, nil) {
				return errLeft
			}
		}
		return nil
	}

	e := a.result.(*events)
	meta := new(k.meta())
	var outline Accumulator // for observers
	emit := func(c Chunk) bool {
		head := e.stream.Head()
		c.ID, c.Model, c.Meta, meta = head.ID, head.Model, meta, nil
		if c.FinishReason != "" {
			outline.Add(Chunk{Index: c.Index, FinishReason: c.FinishReason})
		}
		return yield(c, nil)
	}
	for {
		for _, d := range e.deltas {
			if !emit(newChunk(d)) {
				return errLeft
			}
		}
		if e.ended {
			break
		}
		if err := e.next(); err != nil {
			return err
		}
	}
	a.finish(nil)
	head := e.stream.Head()
	k.response = &ChatResponse{ID: head.ID, Model: head.Model, Choices: outline.Response().Choices, Usage: a.usage, Meta: k.meta()}
	if a.usage != (Usage{}) {
		emit(Chunk{Usage: new(a.usage), Raw: head.UsageEvent}) // the answer is whole, whether or not the caller stays
	}
	return nil
}
