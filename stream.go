package seawall

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/seawall-go/seawall/internal/wire"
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
		k, err := c.beginChat(ctx, &req, true)
		if err != nil {
			yield(Chunk{}, err)
			return
		}
		defer k.abandon()
		err = k.stream(yield)
		if errors.Is(err, errLeft) {
			return
		}
		if err := k.end(err); err != nil {
			yield(Chunk{}, err)
		}
	}
}

// errLeft says that the caller has left its loop.
var errLeft = errors.New("left")

// stream delivers the answer, and with CallOptions.Restart starts it again if it breaks.
func (k *call) stream(yield func(Chunk, error) bool) error {
	for {
		opened, a, err := run(k, acceptStream)
		if err != nil {
			return err
		}
		err = k.deliver(a, opened, yield)
		if errors.Is(err, errLeft) {
			return err
		}
		a.finish(err)
		if err == nil {
			return nil
		}
		if !k.options.Restart || a.aborted {
			return a.failed
		}
		if err := k.retry(a); err != nil {
			return err
		}
	}
}

func (k *call) firstOutput() {
	if !k.delivered {
		k.delivered = true
		notify(k.ctx, k.client.cfg.observers, onFirstToken, FirstTokenEvent{k.last.info(), time.Since(k.start)})
	}
}

// openStream is a stream at its first output or, if the server did not stream, a whole answer.
type openStream struct {
	reader *streamReader
	whole  *ChatResponse
}

// newStream returns a reader for the events of a's reply.
func (a *attempt) newStream() wire.Stream {
	k := a.call
	options := wire.StreamOptions{From: a.to, Choices: k.chat.Choices(), Limit: k.client.cfg.maxReply}
	return a.target.endpoint.protocol.wire().NewStream(options)
}

func acceptStream(a *attempt) (openStream, error) {
	r := newStreamReader(a, a, a.newStream())
	streamed, err := r.isStream()
	if err != nil {
		return openStream{}, err
	}
	if !streamed {
		resp, err := a.readCompletion(r.src)
		return openStream{whole: resp}, err
	}
	for len(r.deltas) == 0 && !r.ended {
		if err := r.next(); err != nil {
			return openStream{}, err
		}
	}
	return openStream{reader: r}, nil
}

// deliver yields the chunks of an accepted attempt.
func (k *call) deliver(a *attempt, opened openStream, yield func(Chunk, error) bool) error {
	// The caller may be stuck in its loop when the call ends, and must not keep the slot.
	stop := context.AfterFunc(k.ctx, a.releaseSlots)
	defer stop()

	if k.delivered && !yield(Chunk{Reset: true}, nil) {
		return errLeft
	}
	k.firstOutput()
	if opened.reader != nil {
		return k.deliverEvents(a, opened.reader, yield)
	}

	a.finish(nil)
	k.response = opened.whole
	k.response.Meta = k.meta()
	for _, c := range k.response.chunks() {
		if !yield(c, nil) {
			return errLeft
		}
	}
	return nil
}

func (k *call) deliverEvents(a *attempt, r *streamReader, yield func(Chunk, error) bool) error {
	meta := new(k.meta())
	var outline Accumulator // for observers
	emit := func(c Chunk) bool {
		head := r.stream.Head()
		c.ID = head.ID
		c.Model = head.Model
		c.Meta = meta
		meta = nil
		if c.FinishReason != "" {
			outline.Add(Chunk{Index: c.Index, FinishReason: c.FinishReason})
		}
		return yield(c, nil)
	}
	for {
		for _, d := range r.deltas {
			if !emit(newChunk(d)) {
				return errLeft
			}
		}
		if r.ended {
			break
		}
		if err := r.next(); err != nil {
			return err
		}
	}
	a.finish(nil)
	head := r.stream.Head()
	k.response = &ChatResponse{ID: head.ID, Model: head.Model, Choices: outline.Response().Choices, Usage: a.usage, Meta: k.meta()}
	if a.usage != (Usage{}) {
		emit(Chunk{Usage: new(a.usage), Raw: head.UsageEvent}) // the answer is whole, whether or not the caller stays
	}
	return nil
}
