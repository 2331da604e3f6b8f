package dialect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// envelope has the fields, common to all endpoints, in which a reply with a
// good status may report an error.
type envelope struct {
	Error    present `json:"error"`
	Detail   present `json:"detail"`
	Object   string  `json:"object"`
	BaseResp struct {
		StatusCode float64 `json:"status_code"`
	} `json:"base_resp"`
	XGroq struct {
		Error present    `json:"error"`
		Usage *wireUsage `json:"usage"`
	} `json:"x_groq"`
	Usage *wireUsage `json:"usage"`
}

func (e *envelope) failed() bool {
	return bool(e.Error || e.Detail || e.XGroq.Error) || e.Object == "error" || e.BaseResp.StatusCode != 0
}

// present is true for a field that holds more than null or empty values. Relays
// written in Go put an error of empty fields in every reply.
type present bool

func (p *present) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	v, err := d.ReadValue()
	if err != nil || v.Kind() == 'n' {
		return err
	}
	var decoded any
	err = json.Unmarshal(v, &decoded, Lenient)
	*p = present(!blank(decoded))
	return err
}

// blank reports whether decoded JSON holds nothing but zero values.
func blank(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return blank(slices.Collect(maps.Values(v)))
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !blank(item) })
	}
	return v == nil || v == false || v == "" || v == 0.0
}

// decode reads a whole reply into v, which embeds an envelope.
func decode(body []byte, v interface{ failed() bool }) error {
	text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(text) == 0 {
		return fmt.Errorf("%w: it had no content", ErrIncomplete)
	}
	err := json.Unmarshal(text, v, Lenient)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: its JSON is cut short", ErrIncomplete)
	case v.failed() || err != nil && wrappedInArray(text):
		return ParseFailure(text)
	case err == nil:
		return nil
	case text[0] != '{':
		return fmt.Errorf("%w: it is not a JSON object; check that the base URL is the API's, which usually ends in /v1", ErrMalformed)
	}
	return fmt.Errorf("%w: %s", ErrMalformed, where(err))
}

func wrappedInArray(text []byte) bool {
	var all []envelope
	return json.Unmarshal(text, &all, Lenient) == nil && len(all) > 0 && all[0].failed()
}

// where describes a JSON error without quoting the reply, which may be private.
func where(err error) string {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Sprintf("wrong JSON type at %q", e.JSONPointer)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("invalid JSON at byte %d", e.ByteOffset)
	}
	return "invalid JSON"
}

// missing explains a reply that lacks its main field.
func missing(body []byte, field string) error {
	if f := ParseFailure(body); f.Message != "" {
		return f
	}
	return fmt.Errorf("%w: it has no %s", ErrMalformed, field)
}

// Usage counts tokens.
type Usage struct {
	PromptTokens, CompletionTokens, TotalTokens int
	CachedTokens, ReasoningTokens               int
}

type wireUsage struct {
	Prompt            tokens       `json:"prompt_tokens"`
	Input             tokens       `json:"input_tokens"`
	Completion        tokens       `json:"completion_tokens"`
	Output            tokens       `json:"output_tokens"`
	Total             tokens       `json:"total_tokens"`
	CacheHit          tokens       `json:"prompt_cache_hit_tokens"` // DeepSeek
	Cached            tokens       `json:"cached_tokens"`           // Moonshot
	PromptDetails     tokenDetails `json:"prompt_tokens_details"`
	InputDetails      tokenDetails `json:"input_tokens_details"`
	CompletionDetails tokenDetails `json:"completion_tokens_details"`
	OutputDetails     tokenDetails `json:"output_tokens_details"`
}

type tokenDetails struct {
	Cached    tokens `json:"cached_tokens"`
	Reasoning tokens `json:"reasoning_tokens"`
}

// tokens is a float because some relays write counts as 12.0.
type tokens float64

func (t tokens) int() int { return int(min(max(t, 0), 1<<29)) }

// into overwrites u, unless w is absent or counts nothing.
func (w *wireUsage) into(u *Usage) {
	if w == nil {
		return
	}
	got := Usage{
		PromptTokens:     cmp.Or(w.Prompt, w.Input).int(),
		CompletionTokens: cmp.Or(w.Completion, w.Output).int(),
		CachedTokens:     cmp.Or(w.PromptDetails.Cached, w.InputDetails.Cached, w.CacheHit, w.Cached).int(),
		ReasoningTokens:  cmp.Or(w.CompletionDetails.Reasoning, w.OutputDetails.Reasoning).int(),
	}
	if got.TotalTokens = cmp.Or(w.Total.int(), got.PromptTokens+got.CompletionTokens); got.TotalTokens > 0 {
		*u = got
	}
}

// Inspect checks a whole reply of any endpoint for an error, and returns its usage.
func Inspect(body []byte) (Usage, error) {
	var r struct {
		envelope
		Status  any `json:"status"`
		Choices []struct {
			Error        present `json:"error"`
			FinishReason string  `json:"finish_reason"`
		} `json:"choices"`
	}
	var u Usage
	if err := decode(body, &r); err != nil {
		return u, err
	}
	if r.Status == "failed" {
		return u, ParseFailure(body)
	}
	for _, c := range r.Choices {
		if err := choiceFailure(body, c.Error, c.FinishReason); err != nil {
			return u, err
		}
	}
	r.Usage.into(&u)
	return u, nil
}

func choiceFailure(body []byte, reported present, finish string) error {
	if !bool(reported) && !slices.Contains(failedFinishes, finish) {
		return nil
	}
	f := ParseFailure(body)
	if f.Message == "" {
		f.Code, f.Message = finish, "the answer broke off with finish_reason "+finish
	}
	return f
}

// Model is one entry of a model list.
type Model struct {
	ID      string `json:"id"`
	OwnedBy string `json:"owned_by"`
}

// Models reads a model list.
func Models(body []byte) ([]Model, error) {
	var r struct {
		envelope
		Data []Model `json:"data"`
	}
	if json.Unmarshal(body, &r.Data, Lenient) == nil && len(r.Data) > 0 && r.Data[0].ID != "" {
		return r.Data, nil // Together sends the bare list
	}
	r.Data = nil
	if err := decode(body, &r); err != nil {
		return nil, err
	}
	if r.Data == nil && r.Object != "list" {
		return nil, missing(body, "list of models")
	}
	return r.Data, nil
}
