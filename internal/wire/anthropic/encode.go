package anthropic

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

// defaultMaxTokens is sent when a request sets no limit, since the protocol
// requires one. A budget for thinking comes on top of it.
const defaultMaxTokens = 8192

// notSent are the entries of Extra that Encode reads itself, or that only tell
// OpenAI how to keep and cache a request.
var notSent = []string{"output_config", "metadata", "user", "safety_identifier", "store", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}

// onlyAtOpenAI are the fields that change the answer and that Responses shares with
// chat completions.
var onlyAtOpenAI = []string{"verbosity", "top_logprobs"}

type encoder struct {
	wire.Encoder
	to     wire.Target
	role   string // of the turn that is open
	pieces []wire.Piece
}

// Encode implements wire.Protocol.
func (Protocol) Encode(r *wire.Request, to wire.Target) ([]byte, error) {
	r, err := chat.Translate(r, name)
	if err != nil {
		return nil, err
	}
	for _, field := range onlyAtOpenAI {
		if r.Extra[field] != nil {
			return nil, wire.Unsupported(name, fmt.Sprintf("Extra[%q]", field), "leave it out")
		}
	}
	to.PromptCache = to.PromptCache && !placesCacheMarks(r)
	e := encoder{Encoder: wire.NewEncoder(r), to: to}
	e.OptionalText("model", wire.ModelFor(to, r.Extra))
	e.OptionalInt("max_tokens", maxTokens(r))
	e.OptionalFloat("temperature", r.Temperature)
	e.OptionalFloat("top_p", r.TopP)
	if _, replaced := r.Extra["stop_sequences"]; !replaced && len(r.Stop) > 0 {
		e.Value("stop_sequences", r.Stop)
	}
	e.outputConfig(r)
	e.metadata(r.Extra)
	e.tools(r.Tools)
	e.toolChoice(r)
	if _, replaced := r.Extra["system"]; !replaced {
		e.system(r.Messages)
	}
	e.turns(r.Messages)
	if to.Quirks.Has(wire.NoThinking) {
		e.Extra(r.Extra, append(slices.Clip(notSent), "thinking")...)
	} else {
		e.Extra(r.Extra, notSent...)
	}
	if r.Stream || to.Quirks.Has(wire.SaysNotStreaming) {
		e.Bool("stream", r.Stream)
	}
	e.Close("}")
	return e.Buf, e.Err
}

func maxTokens(r *wire.Request) int {
	if limit := r.AnswerLimit(); limit != 0 {
		return limit
	}
	return defaultMaxTokens + wire.Number(wire.Member(wire.ExtraJSON(r.Extra["thinking"]), "budget_tokens"))
}

// placesCacheMarks reports whether the caller has said what to cache. A request may
// have only four marks, so none is then added.
func placesCacheMarks(r *wire.Request) bool {
	mark := []byte(`"cache_control"`)
	for i := range r.Messages {
		for _, p := range r.Messages[i].Parts {
			if bytes.Contains(p.Raw, mark) {
				return true
			}
		}
	}
	for i := range r.Tools {
		if bytes.Contains(r.Tools[i].Native, mark) {
			return true
		}
	}
	return r.Extra["cache_control"] != nil || bytes.Contains(wire.ExtraJSON(r.Extra["system"]), mark)
}

// markCached asks to cache everything up to the end of the object just added.
func (e *encoder) markCached() {
	if e.to.PromptCache && bytes.HasSuffix(e.Buf, []byte("}")) {
		e.Buf = e.Buf[:len(e.Buf)-1]
		e.Raw("cache_control", `{"type":"ephemeral"}}`)
	}
}

func (e *encoder) outputConfig(r *wire.Request) {
	effort := r.ReasoningEffort
	if effort == "none" || effort == "minimal" {
		effort = "low" // the lowest that the protocol has
	}
	given := e.Given(r.Extra, "output_config")
	if effort == "" && r.Format == nil && given == nil {
		return
	}
	e.Raw("output_config", "{")
	e.Members(given)
	if wire.Member(given, "effort") == nil {
		e.OptionalText("effort", effort)
	}
	if f := r.Format; f != nil && wire.Member(given, "format") == nil {
		if f.Schema.Absent() {
			e.Fail(wire.Unsupported(name, "a ResponseFormat without a Schema", "give the answer's schema"))
		}
		e.Raw("format", `{"type":"json_schema"`)
		e.Invalid("ResponseFormat.Schema", e.Checked("schema", e.enforceable(f.Schema)))
		e.Close("}")
	}
	e.Close("}")
}

// metadata sends the one entry that the protocol takes, under any of its names.
func (e *encoder) metadata(extra map[string]any) {
	user := cmp.Or(
		wire.String(wire.Member(wire.ExtraJSON(extra["metadata"]), "user_id")),
		wire.String(wire.ExtraJSON(extra["safety_identifier"])),
		wire.String(wire.ExtraJSON(extra["user"])),
	)
	if user != "" {
		e.Raw("metadata", "{")
		e.Text("user_id", user)
		e.Close("}")
	}
}

func (e *encoder) tools(tools []wire.Tool) {
	if len(tools) == 0 {
		return
	}
	e.Raw("tools", "[")
	for _, t := range tools {
		if t.Native != nil {
			if wire.Member(t.Native, "custom") != nil {
				e.Fail(wire.Unsupported(name, "the custom tool "+t.Name, "make it a function with a schema"))
			}
			e.Bytes("", t.Native)
			continue
		}
		e.Raw("", "{")
		e.Text("name", t.Name)
		e.OptionalText("description", t.Description)
		t.Parameters = objectSchema(t.Parameters)
		if t.Strict {
			e.Bool("strict", true)
			t.Parameters = e.enforceable(t.Parameters)
		}
		e.Parameters("input_schema", &t)
		e.Close("}")
	}
	e.markCached()
	e.Close("]")
}

func (e *encoder) toolChoice(r *wire.Request) {
	serial := r.ParallelToolCalls != nil && !*r.ParallelToolCalls
	optional := r.ToolChoice == "" || r.ToolChoice == "auto" || r.ToolChoice == "none"
	if r.Extra["tool_choice"] != nil || (optional && len(r.Tools) == 0) || (r.ToolChoice == "" && !serial) {
		return
	}
	e.Raw("tool_choice", "{")
	switch r.ToolChoice {
	case "", "auto":
		e.Text("type", "auto")
	case "none":
		e.Text("type", "none")
		serial = false
	case "required":
		e.Text("type", "any")
	default:
		e.Text("type", "tool")
		e.Text("name", r.ToolChoice)
	}
	if serial {
		e.Bool("disable_parallel_tool_use", true)
	}
	e.Close("}")
}
