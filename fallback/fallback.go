// Package fallback finds an answer when a provider gives none.
//
// A [Chain] tries its steps in order: another provider, a cheaper or larger
// [Model], a [Static] reply. A [Cache] serves the last good answer and merges
// identical calls. Each is a [seawall.Chatter], for plain calls and streams, so
// they nest, and each is safe for concurrent use.
//
// An answer's [seawall.Meta] says who gave it, whether it is degraded, and why.
// Its Source is "static" for a canned reply and "cache" for an old one, however
// deeply they are nested.
//
// Nothing here returns an error when it is made. A bad argument, such as a nil
// step, fails every call with a [seawall.ErrBadRequest] that names it.
package fallback

import (
	"context"
	"fmt"
	"iter"
	"maps"

	"github.com/seawall-go/seawall"
)

// The values of Meta.Source that this package gives.
const (
	sourceStatic = "static"
	sourceCache  = "cache"
)

// Model returns c with every request's model replaced by name. A client keeps a
// breaker and a quota for each model, so this one can answer while another is
// down. In a chain it also gives a second provider the model name that it knows.
func Model(c seawall.Chatter, name string) seawall.Chatter {
	switch {
	case isNil(c):
		return invalid("Model was given a nil Chatter; give it a client")
	case name == "":
		return invalid("Model was given an empty name; give one, or use the client as it is")
	}
	return model{c, name}
}

type model struct {
	inner seawall.Chatter
	name  string
}

func (m model) Chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	return m.inner.Chat(ctx, m.rename(req))
}

func (m model) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return m.inner.ChatStream(ctx, m.rename(req))
}

func (m model) rename(req seawall.ChatRequest) seawall.ChatRequest {
	req.Model = m.name
	if _, ok := req.Extra["model"]; ok { // it would replace the field
		req.Extra = maps.Clone(req.Extra)
		delete(req.Extra, "model")
	}
	return req
}

// Static answers every request at once with text, as one choice. The answer is
// degraded, and its Meta.Source is "static".
func Static(text string) seawall.Chatter {
	return ready{canned: true, ChatFunc: func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return &seawall.ChatResponse{
			Choices: []seawall.Choice{{Message: seawall.Assistant(text), FinishReason: "stop"}},
			Meta:    seawall.Meta{Source: sourceStatic, Degraded: true},
		}, nil
	}}
}

// ready is a step that has its answer at hand, and so needs no time.
type ready struct {
	seawall.ChatFunc
	canned bool // no model wrote the answer
}

// core returns c without any Model or Cache around it.
func core(c seawall.Chatter) seawall.Chatter {
	switch c := c.(type) {
	case model:
		return core(c.inner)
	case *cache:
		return core(c.inner)
	}
	return c
}

// asReady reports whether c needs no time.
func asReady(c seawall.Chatter) (ready, bool) {
	if c, ok := core(c).(*chain); ok {
		return asReady(c.steps[0].Chatter)
	}
	r, ok := core(c).(ready)
	return r, ok
}

// isNil also catches the client that a failed seawall.New returns.
func isNil(c seawall.Chatter) bool { return c == nil || c == (*seawall.Client)(nil) }

// invalid stands for something that was made with a bad argument.
func invalid(format string, args ...any) seawall.Chatter {
	err := fmt.Errorf("%w: fallback.%s", seawall.ErrBadRequest, fmt.Sprintf(format, args...))
	return seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return nil, &seawall.Error{Err: err}
	})
}

const settingAdvice = "use a positive value, zero for the default, or seawall.Off"

// callOptions returns the options that a client would find for req.
func callOptions(ctx context.Context, req *seawall.ChatRequest) seawall.CallOptions {
	return seawall.CallOptionsFrom(seawall.WithCallOptions(ctx, req.Options))
}
