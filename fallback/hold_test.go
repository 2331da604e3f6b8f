package fallback_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

// concatenated reads a stream as a consumer that knows nothing of Reset does.
func concatenated(t *testing.T, c seawall.Chatter) (text string, meta seawall.Meta, last error) {
	t.Helper()
	for chunk, err := range c.ChatStream(deadline(t, time.Minute), ask("hi")) {
		if chunk.Reset {
			t.Error("got a Reset")
		}
		if chunk.Meta != nil {
			meta = *chunk.Meta
		}
		text += chunk.Text
		last = err
	}
	return text, meta, last
}

func TestHoldRescuesAStreamWithoutAReset(t *testing.T) {
	for shape, build := range map[string]func(a, b seawall.Chatter) seawall.Chatter{
		"around the chain": func(a, b seawall.Chatter) seawall.Chatter { return fallback.Hold(chain(a, b)) },
		"around a step":    func(a, b seawall.Chatter) seawall.Chatter { return chain(fallback.Hold(a), b) },
	} {
		for _, how := range []seawalltest.Break{seawalltest.Cut, seawalltest.Garble, seawalltest.StallMidway} {
			inBubble(t, shape, func(t *testing.T) {
				a := healthy(t, "a", 0)
				a.srv.Script(breaks(how))
				if text, meta, err := concatenated(t, build(a, healthy(t, "b", 0))); text != "from b" || !meta.Degraded || err != nil {
					t.Errorf("break %v: got %q with %+v, %v", how, text, meta, err)
				}
			})
		}
	}
	inBubble(t, "by retry", func(t *testing.T) {
		a := newProvider(t, "a", seawalltest.Options{})
		a.srv.Script(breaks(seawalltest.Cut))
		if text, meta, err := concatenated(t, fallback.Hold(a)); text != "from a" || meta.Attempts != 2 || err != nil {
			t.Errorf("got %q with %+v, %v", text, meta, err)
		}
	})
}

func TestHoldDeliversNothingOfAFailedStream(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		a := healthy(t, "a", 0)
		a.srv.Script(breaks(seawalltest.Cut))
		for c, kind := range map[*seawall.Chatter]error{new(fallback.Hold(a)): seawall.ErrInterrupted, new(fallback.Hold(endless{})): seawall.ErrProtocol} {
			text, _, err := concatenated(t, *c)
			if wantKind(t, err, kind); text != "" {
				t.Errorf("got %d bytes before the error", len(text))
			}
		}
	})
}

// longAnswer streams a token in each chunk, with an event as large as Azure's, and
// then a chunk that has only its event.
type longAnswer struct {
	seawall.ChatFunc
	tokens int
}

func (a longAnswer) ChatStream(context.Context, seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		token := seawall.Chunk{Text: "word", Raw: make([]byte, 600)}
		for range a.tokens {
			if !yield(token, nil) {
				return
			}
		}
		yield(seawall.Chunk{Raw: []byte("citations")}, nil)
	}
}

func TestTheLongestAnswersFitInMemory(t *testing.T) {
	long := longAnswer{tokens: 128_000}
	for name, c := range map[string]seawall.Chatter{"Hold": fallback.Hold(long), "Cache": cache(long)} {
		var tokens, withRaw int
		var last seawall.Chunk
		for chunk, err := range c.ChatStream(t.Context(), ask("hi")) {
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			tokens += len(chunk.Text) / len("word")
			withRaw += min(len(chunk.Raw), 1)
			last = chunk
		}
		if tokens != long.tokens || withRaw < 20_000 || string(last.Raw) != "citations" {
			t.Errorf("%s: got %d tokens, %d events and at last %q", name, tokens, withRaw, last.Raw)
		}
	}
}
