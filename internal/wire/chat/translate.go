package chat

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
)

// onlyInChat are the fields that change the answer and that no other protocol has.
var onlyInChat = []string{"logprobs", "logit_bias", "audio", "modalities", "prediction", "web_search_options", "functions", "function_call"}

// Translate prepares r for the named protocol, which is not chat completions. It
// moves the chat fields that are in Extra, as they are in a request read from JSON,
// into the request's own, and refuses what only chat completions can express. Entries
// that are not in chat's form stay, since they may be in the protocol's. It does not
// modify r.
func Translate(r *wire.Request, protocol string) (*wire.Request, error) {
	r = withoutReplaced(r)
	if len(r.Extra) > 0 {
		r.Extra = maps.Clone(r.Extra)
		if err := foldExtra(r, protocol); err != nil {
			return nil, err
		}
	}
	r, err := withKeptCalls(r)
	if err != nil {
		return nil, err
	}
	const leaveOut = "leave it out, or use OpenAIChat"
	switch {
	case r.N > 1:
		return nil, wire.Unsupported(protocol, "N", "make a call for each answer")
	case r.Seed != nil:
		return nil, wire.Unsupported(protocol, "Seed", leaveOut)
	case r.PresencePenalty != nil && *r.PresencePenalty != 0:
		return nil, wire.Unsupported(protocol, "PresencePenalty", leaveOut)
	case r.FrequencyPenalty != nil && *r.FrequencyPenalty != 0:
		return nil, wire.Unsupported(protocol, "FrequencyPenalty", leaveOut)
	}
	for _, name := range onlyInChat {
		if r.Extra[name] != nil {
			return nil, wire.Unsupported(protocol, fmt.Sprintf("Extra[%q]", name), leaveOut)
		}
	}
	return r, nil
}

// withKeptCalls returns r, or a copy in which the tool calls that a message has kept
// as JSON, because they had fields without a name here, are its own.
func withKeptCalls(r *wire.Request) (*wire.Request, error) {
	kept := func(m wire.Message) bool { return len(m.ToolCalls) == 0 && m.Unknown["tool_calls"] != nil }
	if !slices.ContainsFunc(r.Messages, kept) {
		return r, nil
	}
	r = new(*r)
	r.Messages = slices.Clone(r.Messages)
	for i, m := range r.Messages {
		if !kept(m) {
			continue
		}
		var calls []toolCallJSON
		if err := json.Unmarshal(wire.ExtraJSON(m.Unknown["tool_calls"]), &calls, dialect.Lenient); err != nil {
			return nil, fmt.Errorf("the tool_calls of message %d have the %s", i+1, wire.Where(err))
		}
		setToolCalls(&r.Messages[i], calls)
	}
	return r, nil
}

func foldExtra(r *wire.Request, protocol string) error {
	fields := parameters(r)
	delete(r.Extra, "stream_options")
	// In reverse order "tools" comes before "tool_choice", which may narrow them.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(r.Extra))) {
		field := fields[name]
		if field == nil && name != "messages" && !slices.Contains(onlyInChat, name) {
			continue
		}
		var e wire.Encoder
		e.Invalid(name, e.Checked("", wire.Schema{JSON: wire.ExtraJSON(r.Extra[name])}))
		if r.Extra[name] != nil && e.Err != nil {
			return e.Err
		}
		folded, err := fold(r, name, wire.ExtraJSON(r.Extra[name]), field)
		if err != nil {
			return fmt.Errorf("ChatRequest.Extra[%q] for %s: %w", name, protocol, err)
		}
		if folded {
			delete(r.Extra, name)
		}
	}
	return nil
}

// fold stores one entry of Extra in r, or reports that it is not in chat's form.
// value is nil for an entry that removes the field.
func fold(r *wire.Request, name string, value []byte, field any) (folded bool, err error) {
	if value == nil || isNull(value) {
		return true, nil
	}
	switch name {
	case "messages":
		r.Messages, err = UnmarshalMessages(value)
		return true, err
	case "modalities":
		return string(value) == `["text"]`, nil
	case "tools":
		return foldTools(r, value), nil
	case "tool_choice":
		return foldToolChoice(r, value), nil
	case "response_format":
		return foldFormat(r, value), nil
	case "stop":
		if value[0] == '"' {
			r.Stop = []string{wire.String(value)}
			return true, nil
		}
	}
	switch field := field.(type) {
	case nil:
		return dialect.Blank(value), nil
	case *int:
		var n float64 // some programs write 100.0
		err = json.Unmarshal(value, &n)
		*field = wire.Tokens(n).Int()
	default:
		err = json.Unmarshal(value, field, dialect.Lenient)
	}
	if err != nil {
		return false, fmt.Errorf("it has the %s", wire.Where(err))
	}
	return true, nil
}

func foldTools(r *wire.Request, list []byte) bool {
	for tool := range wire.Elements(list) {
		f := wire.Member(tool, "function")
		if f == nil {
			r.Tools = append(r.Tools, wire.Tool{Name: toolName(tool), Native: tool})
			continue
		}
		r.Tools = append(r.Tools, wire.Tool{
			Name: toolName(tool), Description: wire.String(wire.Member(f, "description")),
			Parameters: schemaIn(f, "parameters"), Strict: string(wire.Member(f, "strict")) == "true",
		})
	}
	return list[0] == '['
}

// toolName returns the name in a tool, or a choice of one, that is in chat's form.
func toolName(tool []byte) string {
	kind := wire.String(wire.Member(tool, "type"))
	if kind != "custom" {
		kind = "function"
	}
	return wire.String(wire.Member(wire.Member(tool, kind), "name"))
}

func schemaIn(object []byte, name string) wire.Schema {
	if value := wire.Member(object, name); !isNull(value) {
		return wire.Schema{JSON: value}
	}
	return wire.Schema{}
}

func foldToolChoice(r *wire.Request, choice []byte) bool {
	if allowed := wire.Member(choice, "allowed_tools"); allowed != nil {
		var names []string
		for tool := range wire.Elements(wire.Member(allowed, "tools")) {
			names = append(names, toolName(tool))
		}
		r.Tools = slices.DeleteFunc(slices.Clone(r.Tools), func(t wire.Tool) bool { return !slices.Contains(names, t.Name) })
		choice = wire.Member(allowed, "mode")
	}
	switch mode := wire.String(choice); mode {
	case "":
		r.ToolChoice = toolName(choice)
	case "any": // Mistral's word
		r.ToolChoice = "required"
	case "auto", "none", "required":
		r.ToolChoice = mode
	}
	return r.ToolChoice != ""
}

func foldFormat(r *wire.Request, format []byte) bool {
	spec := wire.Member(format, "json_schema")
	switch wire.String(wire.Member(format, "type")) {
	case "text":
	case "json_object":
		r.Format = &wire.Format{}
	case "json_schema":
		r.Format = &wire.Format{
			Name: wire.String(wire.Member(spec, "name")), Description: wire.String(wire.Member(spec, "description")),
			Schema: schemaIn(spec, "schema"), Strict: string(wire.Member(spec, "strict")) == "true",
		}
	default:
		return false
	}
	return true
}

// A RawPart is what a Part.Raw holds, if that is in chat's form. Otherwise only Type
// is set.
type RawPart struct {
	Type    string `json:"type"`
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
	Image   struct {
		URL    string `json:"url"`
		Detail string `json:"detail"`
	} `json:"image_url"`
	File struct {
		Data string `json:"file_data"`
		ID   string `json:"file_id"`
		Name string `json:"filename"`
	} `json:"file"`
}

// ReadRawPart reads a Part.Raw.
func ReadRawPart(raw []byte) RawPart {
	var p RawPart
	if json.Unmarshal(raw, &p, dialect.Lenient) != nil {
		return RawPart{} // it is sent as it is, or refused if it is not JSON
	}
	return p
}
