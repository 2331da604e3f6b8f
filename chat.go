package seawall

import (
	"cmp"
	"context"
	"io"
	"iter"
	"net/http"
	"slices"

	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/responses"
)

// Chatter answers chat requests. [*Client] is one, and so is everything in
// package fallback.
type Chatter interface {
	Chat(context.Context, ChatRequest) (*ChatResponse, error)
	ChatStream(context.Context, ChatRequest) iter.Seq2[Chunk, error]
}

// ChatRequest is a request for a chat completion. Zero fields are not sent. A
// call does not modify it, nor use it after returning. Bytes that are not UTF-8
// are sent as U+FFFD.
//
// It converts to and from OpenAI's chat JSON; fields that it has no name for, and
// forms that its own fields cannot hold, go to Extra.
type ChatRequest struct {
	// Model defaults to the one given by [WithModel].
	Model    string
	Messages []Message

	// MaxTokens and MaxCompletionTokens limit the answer. Each is sent under its
	// own name: OpenAI's reasoning models take only the second, and many other
	// providers only the first. The other protocols have one limit, and get the lower.
	MaxTokens, MaxCompletionTokens int
	// Temperature and the other pointers are sent unless nil: new(0.0) is sent.
	Temperature, TopP                 *float64
	PresencePenalty, FrequencyPenalty *float64
	Seed                              *int64
	Stop                              []string
	// N is the number of choices to generate.
	N int
	// ReasoningEffort is a level such as "low" or "high".
	ReasoningEffort string

	Tools []Tool
	// ToolChoice is "auto", "none", "required" or the name of the tool to call.
	ToolChoice        string
	ParallelToolCalls *bool
	ResponseFormat    *ResponseFormat

	// Extra is merged into the body, with values encoded by encoding/json. An
	// entry replaces the field of the same name, and a nil value removes it.
	// "stream" is ignored, since the method decides that. Under another [Protocol],
	// entries in chat completions' form are translated, and the rest sent as they are.
	Extra map[string]any
	// Options are not sent.
	Options CallOptions
}

// ChatResponse is a whole answer. The caller owns it.
type ChatResponse struct {
	ID, Model string
	Choices   []Choice
	Usage     Usage
	Meta      Meta
	// Raw is the provider's body, in its own protocol, for fields that have no name
	// here. It is nil for an answer that was streamed or did not come from a provider.
	Raw []byte
}

// Choice is one of the answers in a response.
type Choice struct {
	Message Message
	// FinishReason is the provider's own, usually "stop", "length", "tool_calls"
	// or "content_filter". Some say "stop" after tool calls, and some nothing. The
	// reasons of the other protocols are given in those four words.
	FinishReason string
}

// Message returns the first choice's message, or the zero Message.
func (r *ChatResponse) Message() Message {
	if r == nil || len(r.Choices) == 0 {
		return Message{}
	}
	return r.Choices[0].Message
}

// Text returns the first choice's content, or "".
func (r *ChatResponse) Text() string { return r.Message().Content }

// Usage counts tokens. It is zero if the provider reported none.
type Usage struct {
	PromptTokens, CompletionTokens, TotalTokens int
	// CachedTokens is a part of PromptTokens, and ReasoningTokens a part of
	// CompletionTokens.
	CachedTokens, ReasoningTokens int
	// CacheWriteTokens is the part of PromptTokens that was written to the prompt
	// cache, which some providers charge more for.
	CacheWriteTokens int
}

// Meta says how an answer or an error came about.
type Meta struct {
	// Attempts counts the requests sent, retries and hedges included.
	Attempts int
	// RequestID is the provider's name for the last request, if it gave one.
	RequestID string
	// Source says who answered: a client gives "host/model", or with endpoints
	// "name/model", and package fallback names its own sources.
	Source string
	// Degraded says that a fallback answered, and Cause says why.
	Degraded bool
	Cause    error
}

// Chat sends req and returns the whole answer. Errors are of type [*Error].
func (c *Client) Chat(ctx context.Context, req ChatRequest) (*ChatResponse, error) {
	k, err := c.beginChat(ctx, &req, false)
	if err != nil {
		return nil, err
	}
	defer k.abandon()
	resp, a, err := run(k, acceptChat)
	if err != nil {
		return nil, k.end(err)
	}
	a.finish(nil)
	resp.Meta = k.meta()
	k.response = resp
	return resp, k.end(nil)
}

func (c *Client) beginChat(ctx context.Context, req *ChatRequest, stream bool) (*call, error) {
	req.Model = modelName(cmp.Or(req.Model, c.cfg.model), req.Extra)
	r := req.neutral()
	r.Stream = stream
	return c.begin(ctx, job{
		info:    CallInfo{Operation: "chat", Model: req.Model, Stream: stream, Request: req},
		options: req.Options,
		cost:    costOf(wire.Estimator(c.cfg.estimate).Request(r)),
		chat:    r,
		encode:  encodeChat,
		mend:    mendQuirks,
		home:    req.boundOrigin(),
		once:    c.cfg.leavesState(req),
	})
}

// leavesState reports whether the provider may keep something of req that makes a
// second one harmful, as Responses does for a conversation or work in the background.
func (c *config) leavesState(req *ChatRequest) bool {
	speaksResponses := func(e *endpoint) bool { return e.protocol == OpenAIResponses }
	return responses.LeavesState(req.Extra) && slices.ContainsFunc(c.endpoints, speaksResponses)
}

// modelName returns the model that the body will name.
func modelName(field string, extra map[string]any) string {
	if name, ok := extra["model"].(string); ok {
		return name
	}
	return field
}

func encodeChat(k *call, t *target, to wire.Target) (*http.Request, error) {
	body, err := t.endpoint.protocol.wire().Encode(k.chat, to)
	if err != nil {
		return nil, err
	}
	return t.endpoint.request(t.endpoint.chatURL, body), nil
}

func acceptChat(a *attempt) (*ChatResponse, error) { return a.readCompletion(a) }

// readCompletion reads a whole answer from r, which is a or a buffer over it.
func (a *attempt) readCompletion(r io.Reader) (*ChatResponse, error) {
	body, err := a.readAll(r)
	if err != nil {
		return nil, err
	}
	if sse.Begins(body) {
		return a.readUnaskedStream(body)
	}
	reply, err := a.target.endpoint.protocol.wire().Decode(body, a.to)
	if err != nil {
		a.noteUnusable(body)
		return nil, err
	}
	resp := newChatResponse(reply, body)
	a.noteAnswer(resp)
	return resp, nil
}

// noteUnusable records the usage of a reply that is no answer, since it may be billed
// all the same.
func (a *attempt) noteUnusable(body []byte) {
	usage, _ := a.target.endpoint.protocol.wire().Inspect(body) // the caller has the error
	a.usage = Usage(usage)
}

// readUnaskedStream reads the answer of a gateway that streams unless it is told not
// to. Later calls tell it, since such a stream has no usage.
func (a *attempt) readUnaskedStream(body []byte) (*ChatResponse, error) {
	s := a.newStream()
	var whole Accumulator
	err := wire.ReadStream(s, body, func(d wire.Delta) { whole.Add(newChunk(d)) })
	a.usage = Usage(s.Usage())
	if err != nil {
		return nil, err
	}
	a.target.quirks.Or(uint32(wire.SaysNotStreaming))
	whole.Add(Chunk{ID: s.Head().ID, Model: s.Head().Model, Usage: &a.usage})
	resp := whole.Response()
	a.noteAnswer(resp)
	return resp, nil
}

// ChatFunc makes a [Chatter] of a function, for tests and custom fallbacks.
type ChatFunc func(context.Context, ChatRequest) (*ChatResponse, error)

// Chat calls f.
func (f ChatFunc) Chat(ctx context.Context, req ChatRequest) (*ChatResponse, error) {
	return f(ctx, req)
}

// ChatStream calls f when it is ranged over, and yields each choice as one chunk.
func (f ChatFunc) ChatStream(ctx context.Context, req ChatRequest) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		resp, err := f(ctx, req)
		if err != nil {
			yield(Chunk{}, err)
			return
		}
		for _, c := range resp.chunks() {
			if !yield(c, nil) {
				return
			}
		}
	}
}
