package seawall

import (
	"encoding/json"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

// MarshalJSON returns r as a chat completion request to a provider that none of the
// messages came from. Equal requests give equal bytes.
func (r ChatRequest) MarshalJSON() ([]byte, error) {
	return chat.Protocol{}.Encode(r.neutral(), wire.Target{Model: modelName(r.Model, r.Extra)})
}

// UnmarshalJSON replaces r by the request that a body in OpenAI's form makes.
// Sending r sends the same parameters, except for "stream" and "stream_options".
func (r *ChatRequest) UnmarshalJSON(data []byte) error {
	w, model, err := chat.UnmarshalRequest(data)
	if w == nil {
		return err
	}
	*r = ChatRequest{
		Model: model, Messages: convert(w.Messages, newMessage),
		MaxTokens: w.MaxTokens, MaxCompletionTokens: w.MaxCompletionTokens,
		Temperature: w.Temperature, TopP: w.TopP, PresencePenalty: w.PresencePenalty, FrequencyPenalty: w.FrequencyPenalty,
		Seed: w.Seed, Stop: w.Stop, N: w.N, ReasoningEffort: w.ReasoningEffort,
		Tools: convert(w.Tools, newTool), ToolChoice: w.ToolChoice, ParallelToolCalls: w.ParallelToolCalls,
		Extra: w.Extra, Options: r.Options,
	}
	if f := w.Format; f != nil {
		r.ResponseFormat = &ResponseFormat{Name: f.Name, Schema: schemaValue(f.Schema), Strict: f.Strict}
	}
	return nil
}

// MarshalJSON returns m in OpenAI's form.
func (m Message) MarshalJSON() ([]byte, error) {
	return chat.MarshalMessage(&neutralMessages(nil, []Message{m})[0])
}

// UnmarshalJSON replaces m by a message in OpenAI's form.
func (m *Message) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	w, err := chat.UnmarshalMessage(data)
	*m = newMessage(w)
	return err
}

// neutral returns r in the form that the protocols take. The two share their strings
// and maps, so r must not change while the result is in use.
func (r *ChatRequest) neutral() *wire.Request {
	// Most requests have a message or two, which then need no allocation of their own.
	both := new(struct {
		request  wire.Request
		messages [2]wire.Message
	})
	both.request = wire.Request{
		Messages:  neutralMessages(both.messages[:0], r.Messages),
		MaxTokens: r.MaxTokens, MaxCompletionTokens: r.MaxCompletionTokens,
		Temperature: r.Temperature, TopP: r.TopP, PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty,
		Seed: r.Seed, Stop: r.Stop, N: r.N, ReasoningEffort: r.ReasoningEffort,
		Tools: convert(r.Tools, neutralTool), ToolChoice: r.ToolChoice, ParallelToolCalls: r.ParallelToolCalls,
		Extra: r.Extra,
	}
	if f := r.ResponseFormat; f != nil {
		both.request.Format = &wire.Format{Name: f.Name, Schema: wire.NewSchema(f.Schema), Strict: f.Strict}
	}
	return &both.request
}

// boundOrigin returns the origin of the latest message that has a signature or
// encrypted reasoning, or "". Those are good only there.
func (r *ChatRequest) boundOrigin() string {
	for i := len(r.Messages) - 1; i >= 0; i-- {
		if p := r.Messages[i].private; p.Binds() {
			return p.Origin
		}
	}
	return ""
}

// neutralMessages converts messages, into room if they fit there.
func neutralMessages(room []wire.Message, messages []Message) []wire.Message {
	if len(messages) > cap(room) {
		room = make([]wire.Message, 0, len(messages))
	}
	count := 0
	for i := range messages {
		count += len(messages[i].ToolCalls)
	}
	calls := make([]wire.ToolCall, 0, count) // one list for all the messages
	for i := range messages {
		m := &messages[i]
		first := len(calls)
		for _, c := range m.ToolCalls {
			calls = append(calls, wire.ToolCall(c))
		}
		room = append(room, wire.Message{
			Role: m.Role, Content: m.Content, Reasoning: m.Reasoning, Refusal: m.Refusal, ToolCallID: m.ToolCallID, Name: m.Name,
			Parts:     convert(m.Parts, func(p Part) wire.Part { return wire.Part(p) }),
			ToolCalls: calls[first:len(calls):len(calls)],
			Private:   m.private, Unknown: m.unknown,
		})
	}
	return room
}

func newMessage(w wire.Message) Message {
	return Message{
		Role: w.Role, Content: w.Content, Reasoning: w.Reasoning, Refusal: w.Refusal, ToolCallID: w.ToolCallID, Name: w.Name,
		Parts:     convert(w.Parts, func(p wire.Part) Part { return Part(p) }),
		ToolCalls: convert(w.ToolCalls, func(c wire.ToolCall) ToolCall { return ToolCall(c) }),
		private:   w.Private, unknown: w.Unknown,
	}
}

func neutralTool(t Tool) wire.Tool {
	return wire.Tool{Name: t.Name, Description: t.Description, Parameters: wire.NewSchema(t.Parameters), Strict: t.Strict}
}

func newTool(w wire.Tool) Tool {
	return Tool{Name: w.Name, Description: w.Description, Parameters: schemaValue(w.Parameters), Strict: w.Strict}
}

// schemaValue returns s as a value for Tool.Parameters.
func schemaValue(s wire.Schema) any {
	if s.Absent() {
		return nil
	}
	return json.RawMessage(s.JSON)
}

// convert applies f to each element. It returns nil for nil.
func convert[From, To any](from []From, f func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}
