package httpchat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
)

// maxTokensOfJSON bounds what a body can make the decoder allocate, before anyone has
// checked who sent it. A message of three bytes, "{},", takes hundreds in memory.
const maxTokensOfJSON = 500_000

// body holds all that the handler takes from a request. It is not decoded into a
// seawall.ChatRequest, which keeps what it cannot read in Extra, where it would
// replace what Prepare sets.
type body struct {
	Model               string         `json:"model"`
	Messages            []message      `json:"messages"`
	MaxTokens           *int           `json:"max_tokens"`
	MaxCompletionTokens *int           `json:"max_completion_tokens"`
	N                   int            `json:"n"`
	Temperature         *float64       `json:"temperature"`
	TopP                *float64       `json:"top_p"`
	PresencePenalty     *float64       `json:"presence_penalty"`
	FrequencyPenalty    *float64       `json:"frequency_penalty"`
	Seed                *int64         `json:"seed"`
	Stop                jsontext.Value `json:"stop"`
	ReasoningEffort     string         `json:"reasoning_effort"`
	Tools               []tool         `json:"tools"`
	ToolChoice          jsontext.Value `json:"tool_choice"`
	ParallelToolCalls   *bool          `json:"parallel_tool_calls"`
	ResponseFormat      *format        `json:"response_format"`
	Stream              bool           `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// tool is a tool, or the choice of one.
type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string         `json:"name"`
		Description string         `json:"description"`
		Parameters  jsontext.Value `json:"parameters"`
		Strict      bool           `json:"strict"`
	} `json:"function"`
}

type format struct {
	Type string `json:"type"`
	Spec struct {
		Name   string         `json:"name"`
		Schema jsontext.Value `json:"schema"`
		Strict bool           `json:"strict"`
	} `json:"json_schema"`
}

// lenient takes half of a surrogate pair, which a script that cuts a string leaves.
var lenient = jsontext.AllowInvalidUTF8(true)

func readBody(w http.ResponseWriter, r *http.Request, limit int) (*body, *problem) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, invalid(http.StatusMethodNotAllowed, "Use POST.")
	}
	var src io.Reader = r.Body
	if limit != seawall.Off {
		src = http.MaxBytesReader(w, r.Body, int64(limit))
	}
	data, err := io.ReadAll(src)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, invalid(http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is over %d bytes. Send less.", tooLarge.Limit))
	}
	if err != nil {
		return nil, invalid(http.StatusBadRequest, "The body could not be read.")
	}
	if hasTooManyTokens(data) {
		return nil, invalid(http.StatusRequestEntityTooLarge, fmt.Sprintf("The body has over %d JSON tokens. Send fewer messages.", maxTokensOfJSON))
	}

	b := new(body)
	err = jsonv2.Unmarshal(data, b, lenient)
	if wrong, ok := errors.AsType[*jsonv2.SemanticError](err); ok && wrong.JSONPointer != "" {
		param := strings.ReplaceAll(string(wrong.JSONPointer[1:]), "/", ".")
		return nil, malformed(param, "has the wrong type, or is out of range")
	}
	if err != nil {
		return nil, invalid(http.StatusBadRequest, "The body must be one JSON object, in which no name comes twice.")
	}
	return b, nil
}

func hasTooManyTokens(data []byte) bool {
	if len(data) <= maxTokensOfJSON {
		return false
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(data), lenient)
	for range maxTokensOfJSON + 1 {
		if _, err := d.ReadToken(); err != nil {
			return false // the end, or a fault that decoding will report
		}
	}
	return true
}

// chatRequest returns the request that b makes, which has no Extra.
func (b *body) chatRequest() (seawall.ChatRequest, *problem) {
	req := seawall.ChatRequest{
		Model: b.Model, Temperature: b.Temperature, TopP: b.TopP, Seed: b.Seed,
		PresencePenalty: b.PresencePenalty, FrequencyPenalty: b.FrequencyPenalty,
		ReasoningEffort: b.ReasoningEffort, ParallelToolCalls: b.ParallelToolCalls,
	}
	for _, read := range []func(*seawall.ChatRequest) *problem{
		b.readMessages, b.readLimits, b.readStop, b.readTools, b.readToolChoice, b.readFormat,
	} {
		if refusal := read(&req); refusal != nil {
			return req, refusal
		}
	}
	return req, nil
}

func (b *body) readLimits(req *seawall.ChatRequest) *problem {
	if b.N < 0 || b.N > 1 {
		return malformed("n", "must be 1")
	}
	if b.MaxTokens != nil {
		req.MaxTokens = *b.MaxTokens
		if req.MaxTokens < 1 {
			return malformed("max_tokens", "must be at least 1")
		}
	}
	if b.MaxCompletionTokens != nil {
		req.MaxCompletionTokens = *b.MaxCompletionTokens
		if req.MaxCompletionTokens < 1 {
			return malformed("max_completion_tokens", "must be at least 1")
		}
	}
	return nil
}

func absent(v jsontext.Value) bool { return len(v) == 0 || v.Kind() == 'n' }

// decodes reports whether v could be decoded into out.
func decodes(v jsontext.Value, out any) bool { return jsonv2.Unmarshal(v, out, lenient) == nil }

func (b *body) readStop(req *seawall.ChatRequest) *problem {
	var one string
	switch {
	case absent(b.Stop):
	case decodes(b.Stop, &one):
		req.Stop = []string{one}
	case !decodes(b.Stop, &req.Stop):
		return malformed("stop", "must be a string or a list of strings")
	}
	return nil
}

func (b *body) readTools(req *seawall.ChatRequest) *problem {
	for i, t := range b.Tools {
		f := t.Function
		if t.Type != "function" || f.Name == "" {
			return malformed(fmt.Sprint("tools.", i), `must have the type "function" and a name`)
		}
		spec := seawall.Tool{Name: f.Name, Description: f.Description, Strict: f.Strict}
		switch {
		case absent(f.Parameters):
		case f.Parameters.Kind() == '{':
			spec.Parameters = json.RawMessage(f.Parameters)
		default:
			return malformed(fmt.Sprint("tools.", i, ".function.parameters"), "must be a JSON Schema object")
		}
		req.Tools = append(req.Tools, spec)
	}
	return nil
}

func (b *body) readToolChoice(req *seawall.ChatRequest) *problem {
	isMode := func(s string) bool { return s == "auto" || s == "none" || s == "required" }
	var mode string
	var named tool
	switch {
	case absent(b.ToolChoice):
	case decodes(b.ToolChoice, &mode) && isMode(mode):
		req.ToolChoice = mode
	case decodes(b.ToolChoice, &named) && named.Type == "function" && named.Function.Name != "" && !isMode(named.Function.Name):
		req.ToolChoice = named.Function.Name
	default:
		return malformed("tool_choice", `must be "auto", "none", "required" or a function`)
	}
	return nil
}

func (b *body) readFormat(req *seawall.ChatRequest) *problem {
	switch f := b.ResponseFormat; {
	case f == nil || f.Type == "text":
	case f.Type == "json_object":
		req.ResponseFormat = &seawall.ResponseFormat{}
	case f.Type == "json_schema" && f.Spec.Schema.Kind() == '{':
		req.ResponseFormat = &seawall.ResponseFormat{Name: f.Spec.Name, Schema: json.RawMessage(f.Spec.Schema), Strict: f.Spec.Strict}
	default:
		return malformed("response_format", `must have the type "text", "json_object", or "json_schema" with a schema`)
	}
	return nil
}
