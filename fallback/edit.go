package fallback

import (
	"context"
	"iter"
	"net/http"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// Model returns c with every request's model replaced by name. A client keeps a
// breaker and a quota for each model, so this one can answer while another is
// down. In a chain it also gives a second provider the model name that it knows.
func Model(c seawall.Chatter, name string) seawall.Chatter {
	switch {
	case chatter.IsNil(c):
		return invalid("Model was given a nil Chatter; give it a client")
	case name == "":
		return invalid("Model was given an empty name; give one, or use the client as it is")
	}
	return &edited{inner: c, edit: func(req seawall.ChatRequest) seawall.ChatRequest {
		req.Model = name
		chatter.DropExtra(&req, "model")
		return req
	}}
}

// Edit returns c with every request changed by edit, as when one step of a chain
// refuses a parameter that the others take.
//
// edit gets a deep copy, so neither the caller nor another step sees the change.
// The copy's Extra and Options.Header are never nil. In Extra and in schemas, a
// struct, map or slice other than map[string]any, []any and []byte has become its
// json.RawMessage. edit must be safe for concurrent use.
func Edit(c seawall.Chatter, edit func(*seawall.ChatRequest)) seawall.Chatter {
	switch {
	case chatter.IsNil(c):
		return invalid("Edit was given a nil Chatter; give it a client")
	case edit == nil:
		return invalid("Edit was given a nil function; give one, or use the client as it is")
	}
	return &edited{inner: c, edit: func(req seawall.ChatRequest) seawall.ChatRequest {
		req = copyRequest(req)
		if req.Extra == nil {
			req.Extra = map[string]any{}
		}
		if req.Options.Header == nil {
			req.Options.Header = http.Header{}
		}
		edit(&req)
		return req
	}}
}

type edited struct {
	inner seawall.Chatter
	edit  func(seawall.ChatRequest) seawall.ChatRequest
}

func (e *edited) Chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	return e.inner.Chat(ctx, e.edit(req))
}

func (e *edited) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		e.inner.ChatStream(ctx, e.edit(req))(yield)
	}
}
