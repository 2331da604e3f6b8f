package chat

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
)

// replyJSON is a whole completion or one chunk of a stream.
type replyJSON struct {
	wire.Envelope
	ID      string            `json:"id"`
	Model   string            `json:"model"`
	Choices []choiceJSON      `json:"choices"`
	Usage   *wire.OpenAIUsage `json:"usage"`

	// Of a flat error.
	Message wire.Present `json:"message"`
	Msg     wire.Present `json:"msg"`
}

type choiceJSON struct {
	Index        int               `json:"index"`
	Delta        messageJSON       `json:"delta"`
	Message      *messageJSON      `json:"message"`
	FinishReason string            `json:"finish_reason"`
	Error        wire.Present      `json:"error"`
	Usage        *wire.OpenAIUsage `json:"usage"` // Moonshot
}

// finish returns the finish reason. DashScope has spelled its absence "null".
func (c *choiceJSON) finish() string {
	if c.FinishReason == "null" {
		return ""
	}
	return c.FinishReason
}

// choiceFailure returns the error that a choice of body reports, if any.
func choiceFailure(body []byte, reported wire.Present, finish string) error {
	if bool(reported) || (finish != "" && answer.Classify(finish) == answer.Failed) {
		return wire.BrokeOff(body, finish)
	}
	return nil
}

type messageJSON struct {
	Content          content          `json:"content"`
	Refusal          string           `json:"refusal"`
	ReasoningContent optional         `json:"reasoning_content"`
	Reasoning        optional         `json:"reasoning"`
	ReasoningDetails []map[string]any `json:"reasoning_details"`
	ToolCalls        []toolCallJSON   `json:"tool_calls"`
	Extra            jsontext.Value   `json:"extra_content"`

	// Output that has no field in a message.
	Audio        wire.Present `json:"audio"`
	Images       wire.Present `json:"images"`
	FunctionCall wire.Present `json:"function_call"`
}

func (m *messageJSON) hasOther() bool { return bool(m.Audio || m.Images || m.FunctionCall) }

// answers reports whether m has more than a role and reasoning.
func (m *messageJSON) answers() bool {
	return m.Content.text != "" || m.Refusal != "" || len(m.ToolCalls) > 0 || m.hasOther()
}

// reasoning returns the reasoning under whichever name it came.
func (m *messageJSON) reasoning() string {
	text := cmp.Or(m.ReasoningContent.text, m.Reasoning.text, m.Content.thinking)
	if text != "" || len(m.ReasoningDetails) == 0 {
		return text
	}
	var all strings.Builder
	for _, fields := range m.ReasoningDetails {
		all.WriteString(detailText(fields))
	}
	return all.String()
}

// delta converts the parts of m that need no memory of earlier chunks.
func (m *messageJSON) delta(index int, finish string) wire.Delta {
	return wire.Delta{Index: index, Text: m.Content.text, Reasoning: m.reasoning(), Refusal: m.Refusal, FinishReason: finish}
}

type toolCallJSON struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string         `json:"name"`
		Arguments wire.Arguments `json:"arguments"`
	} `json:"function"`
	Custom *struct {
		Name  string   `json:"name"`
		Input optional `json:"input"`
	} `json:"custom"`
	Extra jsontext.Value `json:"extra_content"`
}

// custom reports whether c calls a custom tool. Relays written in Go give every
// call an empty "custom".
func (c *toolCallJSON) custom() bool {
	return c.Custom != nil && (c.Custom.Name != "" || c.Custom.Input.text != "")
}

func (c *toolCallJSON) name() string {
	if c.custom() {
		return c.Custom.Name
	}
	return c.Function.Name
}

func (c *toolCallJSON) arguments() string {
	if c.custom() {
		return c.Custom.Input.text
	}
	return string(c.Function.Arguments)
}

// optional is a string that may be absent, which differs from empty.
type optional struct {
	text string
	set  bool
}

func (o *optional) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return d.SkipValue()
	}
	t, err := d.ReadToken()
	if err == nil {
		*o = optional{text: t.String(), set: true}
	}
	return err
}

// content is a string, or a list of text and thinking parts (Mistral).
type content struct{ text, thinking string }

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '[' {
		return json.UnmarshalDecode(d, &c.text)
	}
	var parts []struct {
		Text     string  `json:"text"`
		Thinking content `json:"thinking"`
	}
	if err := json.UnmarshalDecode(d, &parts); err != nil {
		return err
	}
	var text, thinking strings.Builder
	for _, p := range parts {
		text.WriteString(p.Text)
		thinking.WriteString(p.Thinking.text)
	}
	*c = content{text: text.String(), thinking: thinking.String()}
	return nil
}

// Decode implements wire.Protocol.
func (Protocol) Decode(body []byte, from wire.Target) (wire.Reply, error) {
	var r replyJSON
	if err := wire.DecodeBody(body, &r); err != nil {
		return wire.Reply{}, err
	}
	if len(r.Choices) == 0 {
		return wire.Reply{}, wire.Missing(body, "choices")
	}
	out := wire.Reply{ID: r.ID, Model: r.Model, Choices: make([]wire.Delta, len(r.Choices))}
	empty := true
	for i := range r.Choices {
		c := &r.Choices[i]
		d, err := wholeChoice(body, c, i, from)
		if err != nil {
			return wire.Reply{}, err
		}
		out.Choices[i] = d
		empty = empty && !d.HasOutput() && !c.Message.hasOther() && answer.Classify(d.FinishReason) == answer.Finished
		c.Usage.Into(&out.Usage)
	}
	if empty && r.Usage.SaysNoOutput() {
		return wire.Reply{}, wire.ErrEmptyAnswer
	}
	r.XGroq.Usage.Into(&out.Usage)
	r.Usage.Into(&out.Usage)
	return out, nil
}

func wholeChoice(body []byte, c *choiceJSON, index int, from wire.Target) (wire.Delta, error) {
	if err := choiceFailure(body, c.Error, c.FinishReason); err != nil {
		return wire.Delta{}, err
	}
	if c.Message == nil {
		if answer.Classify(c.FinishReason) == answer.Finished {
			return wire.Delta{}, fmt.Errorf("%w: choice %d has no message", dialect.ErrMalformed, index)
		}
		c.Message = new(messageJSON)
	}
	if len(c.Message.ToolCalls) > wire.MaxToolCalls {
		return wire.Delta{}, wire.ErrTooManyCalls
	}
	d := c.Message.delta(index, c.finish())
	var t turn
	t.note(c.Message)
	for i := range c.Message.ToolCalls {
		call := &c.Message.ToolCalls[i]
		d.ToolCalls = append(d.ToolCalls, t.extend(t.open(call), call))
	}
	t.close(&d, from)
	if d.FinishReason == "" && !t.whole() {
		return wire.Delta{}, errCutToolCall
	}
	return d, nil
}

// Inspect implements wire.Checker. It serves the replies to embedding requests too.
func (Protocol) Inspect(body []byte) (wire.Usage, error) {
	var r struct {
		wire.Envelope
		Usage   *wire.OpenAIUsage `json:"usage"`
		Choices []struct {
			Error        wire.Present `json:"error"`
			FinishReason string       `json:"finish_reason"`
		} `json:"choices"`
	}
	var u wire.Usage
	err := wire.DecodeBody(body, &r)
	r.XGroq.Usage.Into(&u)
	r.Usage.Into(&u)
	if err != nil {
		return u, err
	}
	for _, c := range r.Choices {
		if err := choiceFailure(body, c.Error, c.FinishReason); err != nil {
			return u, err
		}
	}
	return u, nil
}
