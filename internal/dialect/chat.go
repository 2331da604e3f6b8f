package dialect

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// chatReply is a whole completion or one chunk of a stream.
type chatReply struct {
	envelope
	ID      string       `json:"id"`
	Model   string       `json:"model"`
	Choices []wireChoice `json:"choices"`

	// Of a flat error.
	Message present `json:"message"`
	Msg     present `json:"msg"`
}

type wireChoice struct {
	Index        int          `json:"index"`
	Delta        wireMessage  `json:"delta"`
	Message      *wireMessage `json:"message"`
	FinishReason string       `json:"finish_reason"`
	Error        present      `json:"error"`
	Usage        *wireUsage   `json:"usage"` // Moonshot
}

// finish returns the finish reason. DashScope has spelled its absence "null".
func (c *wireChoice) finish() string {
	if c.FinishReason == "null" {
		return ""
	}
	return c.FinishReason
}

type wireMessage struct {
	Content          content          `json:"content"`
	Refusal          string           `json:"refusal"`
	ReasoningContent optional         `json:"reasoning_content"`
	Reasoning        optional         `json:"reasoning"`
	ReasoningDetails []map[string]any `json:"reasoning_details"`
	ToolCalls        []wireToolCall   `json:"tool_calls"`
	Extra            jsontext.Value   `json:"extra_content"`

	// Output that the typed calls do not ask for, but that Transport carries.
	Audio        present `json:"audio"`
	Images       present `json:"images"`
	FunctionCall present `json:"function_call"`
}

func (m *wireMessage) other() bool { return bool(m.Audio || m.Images || m.FunctionCall) }

// answers reports whether m has more than a role and reasoning.
func (m *wireMessage) answers() bool {
	return m.Content.text != "" || m.Refusal != "" || len(m.ToolCalls) > 0 || m.other()
}

type wireToolCall struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string    `json:"name"`
		Arguments Arguments `json:"arguments"`
	} `json:"function"`
	Extra jsontext.Value `json:"extra_content"`
}

// Arguments is a tool call's JSON, sent as a string or as the object itself.
type Arguments string

// UnmarshalJSONFrom accepts both forms.
func (a *Arguments) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if k := d.PeekKind(); k == '"' || k == 'n' {
		return json.UnmarshalDecode(d, (*string)(a))
	}
	v, err := d.ReadValue()
	*a = Arguments(v)
	return err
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
		o.text, o.set = t.String(), true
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
	c.text, c.thinking = text.String(), thinking.String()
	return nil
}

// Delta is a piece of one choice, or the whole of it.
type Delta struct {
	Index                                  int
	Text, Reasoning, Refusal, FinishReason string
	ToolCalls                              []ToolDelta
	// Echo replaces any earlier one of the choice.
	Echo *Echo
}

// read converts the parts of m that need no memory of earlier chunks.
func (m *wireMessage) read(index int, finish string) Delta {
	return Delta{
		Index:        index,
		Text:         m.Content.text,
		Reasoning:    cmp.Or(m.ReasoningContent.text, m.Reasoning.text, m.Content.thinking),
		Refusal:      m.Refusal,
		FinishReason: finish,
	}
}

// Completion is the reply to a plain chat request.
type Completion struct {
	ID, Model string
	Choices   []Delta
	Usage     Usage
}

// ParseCompletion reads a whole chat reply.
func ParseCompletion(body []byte) (Completion, error) {
	var r chatReply
	if err := decode(body, &r); err != nil {
		return Completion{}, err
	}
	if len(r.Choices) == 0 {
		return Completion{}, missing(body, "choices")
	}
	out := Completion{ID: r.ID, Model: r.Model, Choices: make([]Delta, len(r.Choices))}
	for i := range r.Choices {
		c := &r.Choices[i]
		if err := choiceFailure(body, c.Error, c.FinishReason); err != nil {
			return Completion{}, err
		}
		if c.Message == nil {
			if c.FinishReason != "content_filter" {
				return Completion{}, fmt.Errorf("%w: choice %d has no message", ErrMalformed, i)
			}
			c.Message = new(wireMessage)
		}
		d := c.Message.read(i, c.finish())
		var t turn
		t.note(c.Message)
		for _, call := range c.Message.ToolCalls {
			d.ToolCalls = append(d.ToolCalls, t.extend(t.open(call), call))
		}
		if t.close(&d); d.FinishReason == "" && !t.whole() {
			return Completion{}, errCutToolCall
		}
		out.Choices[i] = d
		c.Usage.into(&out.Usage)
	}
	r.XGroq.Usage.into(&out.Usage)
	r.Usage.into(&out.Usage)
	return out, nil
}
