package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
)

// An Envelope has the fields, common to all protocols, in which a reply with a
// good status may report an error. The types of replies and events embed it.
type Envelope struct {
	Error    Present `json:"error"`
	Detail   Present `json:"detail"`
	Object   string  `json:"object"`
	BaseResp struct {
		StatusCode float64 `json:"status_code"`
	} `json:"base_resp"`
	XGroq struct {
		Error Present      `json:"error"`
		Usage *OpenAIUsage `json:"usage"`
	} `json:"x_groq"`
}

// Failed reports whether the reply is an error.
func (e *Envelope) Failed() bool {
	return bool(e.Error || e.Detail || e.XGroq.Error) || e.Object == "error" || e.BaseResp.StatusCode != 0
}

// Enveloped is a pointer to a type that embeds an [Envelope].
type Enveloped interface{ Failed() bool }

// Present is true for a field that holds more than null or empty values. Relays
// written in Go put an error of empty fields in every reply.
type Present bool

// UnmarshalJSONFrom accepts any value.
func (p *Present) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	v, err := d.ReadValue()
	if err != nil || v.Kind() == 'n' {
		return err
	}
	*p = Present(!dialect.Blank(v))
	return nil
}

// A Count is a number of tokens that may be absent, which differs from zero.
type Count struct {
	Tokens Tokens
	Set    bool
}

// UnmarshalJSONFrom accepts a number or null.
func (c *Count) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	c.Set = d.PeekKind() == '0'
	return json.UnmarshalDecode(d, &c.Tokens)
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

// DecodeBody reads a whole reply into v, or returns the error that it holds.
func DecodeBody(body []byte, v Enveloped) error {
	text := trim(body)
	if len(text) == 0 {
		return fmt.Errorf("%w: it had no content", dialect.ErrIncomplete)
	}
	err := json.Unmarshal(text, v, dialect.Lenient)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: its JSON is cut short", dialect.ErrIncomplete)
	case v.Failed() || (err != nil && wrappedInArray(text)):
		return dialect.ParseFailure(text)
	case err == nil:
		return nil
	case text[0] != '{':
		return fmt.Errorf("%w: it is not a JSON object; check that the base URL is the API's, which usually ends in /v1", dialect.ErrMalformed)
	}
	return fmt.Errorf("%w: %s", dialect.ErrMalformed, Where(err))
}

// DecodeEvent reads an event into v, or returns the error that it holds.
func DecodeEvent(e sse.Event, v Enveloped) error {
	if e.Error {
		return dialect.ParseFailure(e.Data)
	}
	err := json.Unmarshal(e.Data, v, dialect.Lenient)
	switch {
	case v.Failed() || (err != nil && wrappedInArray(e.Data)):
		return dialect.ParseFailure(e.Data)
	case err == nil:
		return nil
	case e.Unterminated:
		return fmt.Errorf("%w: its last event is cut short", dialect.ErrIncomplete)
	}
	return fmt.Errorf("%w: %s", dialect.ErrGarbled, Where(err))
}

// IsDone reports whether e is the [DONE] that closes a chat stream. Relays add it
// to the other protocols too.
func IsDone(e sse.Event) bool { return !e.Error && bytes.Equal(e.Data, []byte("[DONE]")) }

func trim(body []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))) }

func wrappedInArray(text []byte) bool {
	var all []Envelope
	return json.Unmarshal(text, &all, dialect.Lenient) == nil && len(all) > 0 && all[0].Failed()
}

// Where describes a JSON error without quoting the text, which may be private.
func Where(err error) string {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		if errors.Is(err, json.ErrUnknownName) {
			return fmt.Sprintf("unknown field at %q", e.JSONPointer)
		}
		return fmt.Sprintf("wrong JSON type at %q", e.JSONPointer)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("invalid JSON at byte %d", e.ByteOffset)
	}
	return "invalid JSON"
}

// Missing explains a reply that lacks its main field.
func Missing(body []byte, field string) error {
	if f := dialect.ParseFailure(body); f.Message != "" {
		return f
	}
	return fmt.Errorf("%w: it has no %s", dialect.ErrMalformed, field)
}

// BrokeOff returns the error for an answer whose finish reason stands for a failure.
func BrokeOff(body []byte, reason string) error {
	f := dialect.ParseFailure(body)
	if f.Message == "" {
		f.Code = reason
		f.Message = "the answer broke off with finish_reason " + reason
	}
	return f
}

// Malformed returns the error for a reply that is wrong in the given way.
func Malformed(how string) error { return fmt.Errorf("%w: %s", dialect.ErrMalformed, how) }
