package fallback

import (
	"context"
	"fmt"
	"iter"
	"reflect"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// Hold returns c with every stream kept back until it is whole. It sets
// CallOptions.Restart itself, so a stream that breaks is retried or goes to the
// next step of a chain, and the consumer never sees a Reset or part of a broken
// answer. The price is the wait for the first chunk. Plain calls pass unchanged.
//
// A stream of over 64 MiB ends with [seawall.ErrProtocol]. Past 16 MiB, chunks that
// carry output are held without their Raw.
func Hold(c seawall.Chatter) seawall.Chatter {
	if chatter.IsNil(c) {
		return invalid("Hold was given a nil Chatter; give it a client")
	}
	return held{c}
}

type held struct{ seawall.Chatter }

func (h held) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	req.Options.Restart = true
	return func(yield func(seawall.Chunk, error) bool) {
		chunks, err := h.collect(ctx, req)
		if err != nil {
			yield(seawall.Chunk{}, chatter.Typed(explain(ctx, err)))
			return
		}
		for _, c := range chunks {
			if !yield(c, nil) {
				return
			}
		}
	}
}

// collect returns the chunks since the last Reset.
func (h held) collect(ctx context.Context, req seawall.ChatRequest) ([]seawall.Chunk, error) {
	var chunks []seawall.Chunk
	var size streamSize
	for c, err := range h.Chatter.ChatStream(ctx, req) {
		if err != nil {
			return nil, err
		}
		if c.Reset {
			chunks = nil
			size = 0
			continue
		}
		kept, err := size.add(c)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, kept)
	}
	return chunks, size.end(ctx)
}

const (
	// maxStreamBytes bounds the chunks of one stream that are kept in memory.
	maxStreamBytes = 64 << 20
	// maxBytesWithRaw is the size after which pieces of output lose their Raw. An event
	// is a hundred times its token, so an answer of 128,000 would not fit otherwise.
	maxBytesWithRaw = maxStreamBytes / 4
)

var errStreamTooLarge = fmt.Errorf("%w: the stream is over the %d MiB that package fallback holds; set MaxTokens",
	seawall.ErrProtocol, maxStreamBytes>>20)

// streamSize counts the bytes of a stream that is kept in memory.
type streamSize int

// add counts c, and returns it as it is to be kept.
func (s *streamSize) add(c seawall.Chunk) (seawall.Chunk, error) {
	isOutput := c.Text != "" || c.Reasoning != "" || len(c.ToolCalls) > 0
	if isOutput && *s > maxBytesWithRaw {
		c.Raw = nil
	}
	// What every chunk repeats is held once.
	counted := c
	counted.ID = ""
	counted.Model = ""
	*s += streamSize(footprint(reflect.ValueOf(&counted)))
	if *s > maxStreamBytes {
		return seawall.Chunk{}, errStreamTooLarge
	}
	return c, nil
}

// end returns an error if a stream that ended without one cannot be taken as whole.
func (s *streamSize) end(ctx context.Context) error {
	switch {
	case ctx.Err() != nil: // a stream that is not a client's may end quietly
		return ctx.Err()
	case *s == 0:
		return chatter.ErrNoAnswer
	}
	return nil
}
