package responses

import (
	"cmp"
	"slices"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

type encoder struct {
	wire.Encoder
	to     wire.Target
	stored bool     // the server keeps its items
	custom []string // the ids of the latest turn's calls to custom tools
	pieces []wire.Piece
}

// Encode implements wire.Protocol.
func (Protocol) Encode(r *wire.Request, to wire.Target) ([]byte, error) {
	r, err := chat.Translate(r, name)
	if err != nil {
		return nil, err
	}
	if len(r.Stop) > 0 {
		return nil, wire.Unsupported(name, "Stop", "leave it out, or use OpenAIChat")
	}
	if !r.Stream && inBackground(r.Extra) {
		return nil, wire.Unsupported(name, `Extra["background"] in a call that waits for the answer`, "use ChatStream")
	}
	given := func(field string) bool {
		_, ok := r.Extra[field]
		return ok
	}
	e := encoder{Encoder: wire.NewEncoder(r), to: to}
	e.stored = given("store") && string(wire.ExtraJSON(r.Extra["store"])) != "false"
	e.OptionalText("model", wire.ModelFor(to, r.Extra))
	if !given("store") {
		e.Bool("store", false)
	}
	if !given("include") && !e.stored && !to.Quirks.Has(wire.NoEncryptedReasoning) {
		e.Raw("include", `["reasoning.encrypted_content"]`)
	}
	if !given("max_output_tokens") {
		e.OptionalInt("max_output_tokens", r.AnswerLimit())
	}
	e.OptionalFloat("temperature", r.Temperature)
	e.OptionalFloat("top_p", r.TopP)
	if r.ParallelToolCalls != nil {
		e.Bool("parallel_tool_calls", *r.ParallelToolCalls)
	}
	e.reasoning(r)
	e.text(r)
	e.tools(r.Tools)
	e.toolChoice(r)
	if !given("input") {
		e.input(r.Messages)
	}
	e.Extra(r.Extra, "reasoning", "text", "verbosity")
	if r.Stream || to.Quirks.Has(wire.SaysNotStreaming) {
		e.Bool("stream", r.Stream)
	}
	e.Close("}")
	return e.Buf, e.Err
}

// LeavesState reports whether a request with the given Extra changes something on
// the server, so that it is not safe to send twice.
func LeavesState(extra map[string]any) bool {
	return extra["conversation"] != nil || inBackground(extra)
}

func inBackground(extra map[string]any) bool {
	return string(wire.ExtraJSON(extra["background"])) == "true"
}

func (e *encoder) reasoning(r *wire.Request) {
	given := e.Given(r.Extra, "reasoning")
	if r.ReasoningEffort == "" && given == nil {
		return
	}
	e.Raw("reasoning", "{")
	e.Members(given)
	if wire.Member(given, "effort") == nil {
		e.OptionalText("effort", r.ReasoningEffort)
	}
	e.Close("}")
}

func (e *encoder) text(r *wire.Request) {
	given := e.Given(r.Extra, "text")
	verbosity := wire.String(wire.ExtraJSON(r.Extra["verbosity"]))
	if r.Format == nil && given == nil && verbosity == "" {
		return
	}
	e.Raw("text", "{")
	e.Members(given)
	if wire.Member(given, "verbosity") == nil {
		e.OptionalText("verbosity", verbosity)
	}
	switch f := r.Format; {
	case f == nil || wire.Member(given, "format") != nil:
	case f.Schema.Absent():
		e.Raw("format", `{"type":"json_object"}`)
	default:
		e.Raw("format", `{"type":"json_schema"`)
		e.Text("name", cmp.Or(f.Name, "response"))
		e.OptionalText("description", f.Description)
		e.Invalid("ResponseFormat.Schema", e.Checked("schema", f.Schema))
		e.Bool("strict", f.Strict)
		e.Close("}")
	}
	e.Close("}")
}

func (e *encoder) tools(tools []wire.Tool) {
	if len(tools) == 0 {
		return
	}
	e.Raw("tools", "[")
	for i := range tools {
		t := &tools[i]
		if t.Native != nil {
			e.nativeTool(t.Native)
			continue
		}
		e.Raw("", `{"type":"function"`)
		e.Text("name", t.Name)
		e.OptionalText("description", t.Description)
		e.Parameters("parameters", t)
		e.Bool("strict", t.Strict) // when it is absent the server may choose strict
		e.Close("}")
	}
	e.Close("]")
}

// nativeTool adds a tool that is no function. Chat's form of a custom tool nests
// the tool, and its grammar, one level deeper.
func (e *encoder) nativeTool(tool []byte) {
	custom := wire.Member(tool, "custom")
	if custom == nil {
		e.Bytes("", tool)
		return
	}
	e.Raw("", `{"type":"custom"`)
	for name, value := range wire.Members(custom) {
		e.Name(name)
		if grammar := wire.Member(value, "grammar"); grammar != nil {
			e.Raw("", `{"type":"grammar"`)
			e.Members(grammar)
			e.Close("}")
		} else {
			e.Bytes("", value)
		}
	}
	e.Close("}")
}

func (e *encoder) toolChoice(r *wire.Request) {
	if !wire.NamesTool(r.ToolChoice) {
		e.OptionalText("tool_choice", r.ToolChoice)
		return
	}
	kind := "function"
	if slices.ContainsFunc(r.Tools, func(t wire.Tool) bool { return t.Native != nil && t.Name == r.ToolChoice }) {
		kind = "custom"
	}
	e.Raw("tool_choice", "{")
	e.Text("type", kind)
	e.Text("name", r.ToolChoice)
	e.Close("}")
}
