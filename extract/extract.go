// Package extract gets a model's answer as a Go value, or as JSON that fits a schema.
//
// It asks for the schema in a form that providers' strict modes accept, checks the
// answer against the original, and asks again with the fault named. It works over
// any [seawall.Chatter]: a client, a fallback chain or a tool loop.
package extract

import (
	"context"
	"errors"
	"fmt"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/schema"
)

// ErrInvalid means that the reply held no usable value: it did not fit the schema
// after every repair, or it was cut, refused, filtered or canned. A refused or
// filtered reply also matches [seawall.ErrContentFilter], and a canned one the
// failures that led to it.
var ErrInvalid = errors.New("invalid answer")

// Options configure [Chat] and [Schema]. The zero value suits most.
type Options struct {
	// Repairs is how many times to ask again after an answer that does not fit. The
	// default is 1, and [seawall.Off] means never.
	Repairs int
}

// Chat sends req and returns the answer as a T.
//
// The schema is that of the JSON which encoding/json decodes into a T. A field is
// optional if it has the option omitempty or omitzero, and its "jsonschema" tag is
// its description. An error from a type's UnmarshalText or UnmarshalJSON is a fault
// like any other, so such a method can check a value. T may not be recursive.
//
// The schema replaces req.ResponseFormat, whose Name is kept. The response is as
// [Schema] describes. Errors are of type [*seawall.Error]. Beside one, the value is
// zero and the response is the last reply, if there was any.
func Chat[T any](ctx context.Context, c seawall.Chatter, req seawall.ChatRequest, o Options) (T, *seawall.ChatResponse, error) {
	var value T
	s, err := schema.For[T]()
	if err != nil {
		return value, nil, badRequest(err)
	}
	check := func(text []byte) ([]byte, error) {
		_, text, err := schema.Decode[T](s, text)
		return text, err
	}
	e, err := newExtractor(c, s, check, o)
	if err != nil {
		return value, nil, badRequest(err)
	}
	resp, err := e.chat(ctx, req)
	if err != nil {
		return value, resp, err
	}
	value, _, err = schema.Decode[T](s, []byte(resp.Text()))
	if err != nil {
		return value, resp, &seawall.Error{Meta: resp.Meta, Err: fmt.Errorf("%w: %w", ErrInvalid, err)}
	}
	return value, resp, nil
}

// Schema returns c with every answer held to a JSON Schema, of draft 7 or 2020-12.
// It is for a schema that is known only at run time, as in a batch. The result is
// safe for concurrent use.
//
// The text of an answer is JSON that fits the schema, with no code fence or think
// block around it. Its Usage and Meta.Attempts cover the repairs, and its Raw is nil
// unless the provider's body says the same. A stream yields the answer once it has
// been checked. Errors are of type [*seawall.Error].
func Schema(c seawall.Chatter, jsonSchema []byte, o Options) (seawall.Chatter, error) {
	s, err := schema.Parse(jsonSchema)
	if err != nil {
		return nil, fmt.Errorf("extract: %w", err)
	}
	check := func(text []byte) ([]byte, error) { return s.Check(text) }
	e, err := newExtractor(c, s, check, o)
	if err != nil {
		return nil, fmt.Errorf("extract: %w", err)
	}
	return seawall.ChatFunc(func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		resp, err := e.chat(ctx, req)
		if err != nil {
			return nil, err
		}
		return resp, nil
	}), nil
}

func newExtractor(c seawall.Chatter, s *schema.Schema, check func([]byte) ([]byte, error), o Options) (*extractor, error) {
	e := &extractor{chatter: c, format: s.Strict(), check: check, repairs: o.Repairs}
	switch {
	case chatter.IsNil(c):
		return nil, errors.New("the Chatter is nil; give a client")
	case o.Repairs == seawall.Off:
		e.repairs = 0
	case o.Repairs == 0:
		e.repairs = 1
	case o.Repairs < 0:
		return nil, fmt.Errorf("Options.Repairs is %d; use a positive value, zero for the default, or seawall.Off", o.Repairs)
	}
	return e, nil
}

func badRequest(err error) error {
	return &seawall.Error{Err: fmt.Errorf("%w: extract: %w", seawall.ErrBadRequest, err)}
}
