package fallback

import (
	"context"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// Static answers every request at once with text, as one choice. The answer is
// degraded, and its Meta.Source is "static".
func Static(text string) seawall.Chatter {
	return ready{canned: true, ChatFunc: func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return &seawall.ChatResponse{
			Choices: []seawall.Choice{{Message: seawall.Assistant(text), FinishReason: "stop"}},
			Meta:    seawall.Meta{Source: chatter.SourceStatic, Degraded: true},
		}, nil
	}}
}

// ready is a step that has its answer at hand, canned or cached, and so needs no time.
type ready struct {
	seawall.ChatFunc
	canned bool // no model wrote the answer
}

// asReady reports whether c needs no time.
func asReady(c seawall.Chatter) (ready, bool) {
	if c, ok := core(c).(*chain); ok {
		return asReady(c.steps[0].Chatter)
	}
	r, ok := core(c).(ready)
	return r, ok
}

// findReady returns the first canned or cached answer anywhere inside c that may
// be served after err, without asking any provider.
func findReady(ctx context.Context, c seawall.Chatter, req seawall.ChatRequest, err error) (ready, bool) {
	switch c := c.(type) {
	case ready:
		return c, true
	case *edited:
		return findReady(ctx, c.inner, c.edit(req), err)
	case held:
		return findReady(ctx, c.Chatter, req, err)
	case *cache:
		if key, ok := c.key(ctx, &req); ok && c.servesAfter(err) {
			if old, ok := c.old(key); ok {
				return old, true
			}
		}
		return findReady(ctx, c.inner, req, err)
	case *chain:
		if c.when(err) {
			return firstReady(ctx, c.steps, req, err)
		}
	}
	return ready{}, false
}

func firstReady(ctx context.Context, steps []link, req seawall.ChatRequest, err error) (ready, bool) {
	for _, l := range steps {
		if r, ok := findReady(ctx, l.Chatter, req, err); ok {
			return r, true
		}
	}
	return ready{}, false
}
