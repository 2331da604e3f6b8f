package anthropic

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/wire"
)

type messageJSON struct {
	wire.Envelope
	stopJSON
	ID      string         `json:"id"`
	Model   string         `json:"model"`
	Content jsontext.Value `json:"content"`
	Usage   usageJSON      `json:"usage"`
}

type stopJSON struct {
	StopReason  string `json:"stop_reason"`
	StopDetails struct {
		Explanation string `json:"explanation"`
	} `json:"stop_details"`
}

// finish sets the finish reason of d, in chat's words, and the refusal.
func (s *stopJSON) finish(d *wire.Delta, hasCalls bool) {
	switch s.StopReason {
	case "end_turn", "stop_sequence", "tool_use":
		d.FinishReason = "stop"
		if hasCalls {
			d.FinishReason = "tool_calls"
		}
	case "max_tokens", "model_context_window_exceeded":
		d.FinishReason = "length"
	case "refusal":
		d.FinishReason = "content_filter"
		d.Refusal = s.StopDetails.Explanation
	default:
		d.FinishReason = s.StopReason
	}
}

// failure returns the error for a turn that failed, or that is empty although
// nothing stopped it.
func (s *stopJSON) failure(body []byte, hasOutput bool, usage *usageJSON) error {
	switch class := answer.Classify(s.StopReason); {
	case class == answer.Failed:
		return wire.BrokeOff(body, s.StopReason)
	case class == answer.Finished && !hasOutput && usage.Output.Set && usage.Output.Tokens == 0:
		return wire.ErrEmptyAnswer
	}
	return nil
}

type usageJSON struct {
	Input         wire.Count `json:"input_tokens"`
	CacheRead     wire.Count `json:"cache_read_input_tokens"`
	CacheWrite    wire.Count `json:"cache_creation_input_tokens"`
	Output        wire.Count `json:"output_tokens"`
	OutputDetails struct {
		Thinking wire.Count `json:"thinking_tokens"`
	} `json:"output_tokens_details"`
}

// update replaces the counts that later gives. A count never falls to zero: some
// relays write zero for what they do not repeat.
func (u *usageJSON) update(later *usageJSON) {
	replace := func(c *wire.Count, with wire.Count) {
		if with.Tokens > 0 || !c.Set {
			*c = with
		}
	}
	replace(&u.Input, later.Input)
	replace(&u.CacheRead, later.CacheRead)
	replace(&u.CacheWrite, later.CacheWrite)
	replace(&u.Output, later.Output)
	replace(&u.OutputDetails.Thinking, later.OutputDetails.Thinking)
}

// sums adds the cached tokens to the prompt, since input_tokens leaves them out.
func (u *usageJSON) sums() wire.Usage {
	out := wire.Usage{
		CompletionTokens: u.Output.Tokens.Int(),
		ReasoningTokens:  u.OutputDetails.Thinking.Tokens.Int(),
		CachedTokens:     u.CacheRead.Tokens.Int(),
		CacheWriteTokens: u.CacheWrite.Tokens.Int(),
	}
	out.PromptTokens = u.Input.Tokens.Int() + out.CachedTokens + out.CacheWriteTokens
	out.TotalTokens = out.PromptTokens + out.CompletionTokens
	return out
}

// blockJSON is a content block. Its fields are slices of the JSON that it was read
// from, since a block of an unknown type may use their names for anything.
type blockJSON struct {
	kind                                                  string
	text, thinking, signature, id, name, input, citations []byte
}

func readBlock(raw []byte) blockJSON {
	var b blockJSON
	for name, value := range wire.Members(raw) {
		switch string(name) {
		case "type":
			b.kind = wire.String(value)
		case "text":
			b.text = value
		case "thinking":
			b.thinking = value
		case "signature":
			b.signature = value
		case "id":
			b.id = value
		case "name":
			b.name = value
		case "input":
			b.input = value
		case "citations":
			b.citations = value
		}
	}
	return b
}

// arguments returns the input of a tool call. Some relays send it as a string.
func (b *blockJSON) arguments() string {
	if bytes.HasPrefix(b.input, []byte("{")) {
		return strings.ToValidUTF8(string(b.input), "\ufffd")
	}
	return cmp.Or(wire.String(b.input), "{}")
}

// citationFields returns the fields of a text block that has the given list of
// citations, or nil if that is empty.
func citationFields(list []byte) wire.JSON {
	for range wire.Elements(list) {
		return append(append([]byte(`{"citations":`), list...), '}')
	}
	return nil
}

// callerFields returns the fields of a call that the server's own code made, or nil.
func callerFields(block []byte) wire.JSON {
	caller := wire.Member(block, "caller")
	if kind := wire.String(wire.Member(caller, "type")); kind == "" || kind == "direct" {
		return nil
	}
	return append(append([]byte(`{"caller":`), caller...), '}')
}

// Decode implements wire.Protocol.
func (Protocol) Decode(body []byte, from wire.Target) (wire.Reply, error) {
	var r messageJSON
	if err := wire.DecodeBody(body, &r); err != nil {
		return wire.Reply{}, err
	}
	if r.Content.Kind() != '[' && r.StopReason == "" {
		return wire.Reply{}, wire.Missing(body, "content")
	}
	d, layout, err := readContent(r.Content)
	if err != nil {
		return wire.Reply{}, err
	}
	if err := r.failure(body, d.HasOutput(), &r.Usage); err != nil {
		return wire.Reply{}, err
	}
	r.finish(&d, layout.HasCalls())
	d.Private = layout.Private(storedName, from)
	return wire.Reply{ID: r.ID, Model: r.Model, Choices: []wire.Delta{d}, Usage: r.Usage.sums()}, nil
}

func readContent(content jsontext.Value) (d wire.Delta, layout wire.Layout, err error) {
	if k := content.Kind(); k == '"' || k == '{' {
		return d, layout, wire.Malformed("its content is not a list of blocks")
	}
	var texts, thoughts []string
	for raw := range wire.Elements(content) {
		if len(layout.Blocks) == wire.MaxBlocks {
			return d, layout, wire.ErrTooManyBlocks
		}
		var kept wire.Block
		switch b := readBlock(raw); b.kind {
		case "text":
			text := wire.String(b.text)
			texts = append(texts, text)
			kept = wire.Block{Text: len(text), Fields: citationFields(b.citations)}
		case "tool_use":
			call := layout.AddCall(wire.String(b.id), wire.String(b.name))
			call.Arguments = b.arguments()
			d.ToolCalls = append(d.ToolCalls, call)
			kept = wire.Block{Call: call.ID, Fields: callerFields(raw)}
		default:
			thoughts = append(thoughts, wire.String(b.thinking))
			kept = wire.Block{Native: bytes.Clone(raw)}
		}
		layout.Blocks = append(layout.Blocks, kept)
	}
	d.Text = strings.Join(texts, "")
	d.Reasoning = strings.Join(thoughts, "")
	return d, layout, nil
}

// Inspect implements wire.Checker.
func (Protocol) Inspect(body []byte) (wire.Usage, error) {
	var r messageJSON
	if err := wire.DecodeBody(body, &r); err != nil {
		return r.Usage.sums(), err
	}
	if answer.Classify(r.StopReason) == answer.Failed {
		return r.Usage.sums(), wire.BrokeOff(body, r.StopReason)
	}
	return r.Usage.sums(), nil
}
