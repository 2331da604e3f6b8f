package rag

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
)

// maxAnswer bounds, in bytes, what one stream holds of a model's reply.
const maxAnswer = 16 << 20

// An Event is one element of [Pipeline.Stream]. Exactly one field is set.
type Event struct {
	// Sources is non-nil, though it may be empty, in the first event.
	Sources []Hit
	// Text is the next piece of the answer.
	Text string
	// Reset says to drop the text so far, because generation broke midway.
	Reset bool
	// Answer is the last event, with the outcome and the whole text.
	Answer *Answer
}

// Stream is [Pipeline.Query], piece by piece: the sources, then text, then the
// Answer. Whatever the outcome, the text since the last Reset is Answer.Text.
// GenerateTimeout covers the whole reply, but a slow consumer does not hold the
// model back: pieces are joined while they wait.
//
// Nothing happens until the result is ranged over, and leaving the loop cancels
// the model's call. An error, in the same cases as Query's, is the last element.
func (p *Pipeline) Stream(ctx context.Context, req Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		r := &relay{wake: make(chan struct{}, 1)}
		var wg sync.WaitGroup
		defer func() {
			cancel()
			wg.Wait() // prompt, since the stages walk away from calls that linger
		}()
		// The stages run beside the consumer, so that only the model's own time
		// counts against it.
		wg.Go(func() {
			r.finish(p.answer(ctx, req, r.found, func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
				return guarded(ctx, &p.generating, func() (*seawall.ChatResponse, error) {
					return r.follow(ctx, p.model.ChatStream(ctx, req))
				})
			}))
		})
		for range r.wake {
			events, done, err := r.take()
			for _, e := range events {
				if !yield(e, nil) {
					return
				}
			}
			if err != nil {
				yield(Event{}, err)
			}
			if done {
				return
			}
		}
	}
}

// A relay holds what the stages have produced and the consumer has not taken.
type relay struct {
	wake chan struct{}

	mu      sync.Mutex
	sources []Hit
	reset   bool            // due before text
	text    strings.Builder // waiting
	shown   bool            // the consumer has text that no Reset has dropped
	done    bool
	answer  *Answer
	err     error
}

// update runs f under the lock, unless the stream is over and the caller is a
// model that was abandoned.
func (r *relay) update(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done {
		return
	}
	f()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *relay) found(sources []Hit) {
	r.update(func() { r.sources = append([]Hit{}, sources...) })
}

// drop withdraws all text so far. The lock must be held.
func (r *relay) drop() {
	r.reset = r.reset || r.shown
	r.shown = false
	r.text.Reset()
}

// follow passes on the first choice's text, less a leading <think> block, and returns the whole reply.
func (r *relay) follow(ctx context.Context, chunks iter.Seq2[seawall.Chunk, error]) (*seawall.ChatResponse, error) {
	var reply seawall.Accumulator
	var think answer.ThinkFilter
	size := 0
	for c, err := range chunks {
		if err == nil && c.Meta != nil {
			err = canned(*c.Meta)
		}
		if err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			break
		}
		for _, call := range c.ToolCalls {
			size += len(call.Arguments)
		}
		size += len(c.Text) + len(c.Reasoning) + len(c.Refusal)
		if size > maxAnswer {
			return nil, fmt.Errorf("%w: the reply is over 16 MiB; set Options.Chat.MaxTokens", seawall.ErrProtocol)
		}
		reply.Add(c)
		if c.Reset {
			think = answer.ThinkFilter{}
			r.update(r.drop)
		}
		if c.Index == 0 {
			r.show(think.Next(c.Text))
		}
	}
	r.show(think.End())
	// A model may end its stream quietly at the deadline, with half an answer.
	return reply.Response(), expired(ctx)
}

func (r *relay) show(text string) {
	if text != "" {
		r.update(func() { r.text.WriteString(text) })
	}
}

func (r *relay) finish(a *Answer, err error) {
	r.update(func() {
		r.done = true
		r.answer = a
		r.err = err
		if a != nil && a.Response == nil {
			r.drop()
			r.text.WriteString(a.Text)
		}
	})
}

// take returns the events that are due, and whether they are the last.
func (r *relay) take() (events []Event, done bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sources != nil {
		events = append(events, Event{Sources: r.sources})
	}
	if r.reset {
		events = append(events, Event{Reset: true})
	}
	if r.text.Len() > 0 {
		events = append(events, Event{Text: r.text.String()})
		r.shown = true
	}
	if r.answer != nil {
		events = append(events, Event{Answer: r.answer})
	}
	r.sources = nil
	r.reset = false
	r.text.Reset()
	return events, r.done, r.err
}
