// Package tools lets a model call Go functions.
//
// [Func] makes a tool of a function, and a [Loop] runs the model's calls until it
// has an answer. A Loop is a [seawall.Chatter] over another, so it can be served,
// batched or chained.
//
// Within one run a tool is called at most once for each of the model's calls,
// whatever retries, hedges, fallbacks or stream restarts happen around it. Once a
// tool has run, an error is final: no chain starts another step, and
// [seawall.Batch] does not run the row again.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/schema"
)

// A Tool is a function that a model may call. Make one with [Func]. Any number of
// loops may share it.
type Tool struct {
	spec seawall.Tool
	// bind checks the model's arguments, and returns the call that they make.
	bind func(arguments string) (invocation, error)
	err  error // for New to report
}

// An invocation calls a tool's function, and returns its result as text.
type invocation func(context.Context) (string, error)

// validName is what all providers accept.
var validName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// Func returns a tool that calls f. The description tells the model when to use it.
//
// The schema of the arguments is that of the JSON which encoding/json decodes into
// an In, usually a struct; use struct{} for none. A field is optional if it has the
// option omitempty or omitzero, and its "jsonschema" tag is its description. f is
// called only with arguments that fit.
//
// A string result goes to the model as it is, and any other as JSON. So does the
// text of an error, which should therefore hold no secret. f must obey its context
// and be safe for concurrent use. A bad name or type is an error of [New].
func Func[In, Out any](name, description string, f func(context.Context, In) (Out, error)) Tool {
	t := Tool{spec: seawall.Tool{Name: name, Description: description}}
	s, err := schema.For[In]()
	switch {
	case !validName.MatchString(name):
		t.err = errors.New("a name must be 1 to 64 of a-z, A-Z, 0-9, _ and -")
	case f == nil:
		t.err = errors.New("its function is nil")
	default:
		t.err = err
	}
	if t.err != nil {
		return t
	}

	format := s.Loose()
	t.spec.Parameters = format.Schema
	t.bind = func(arguments string) (invocation, error) {
		in, _, err := schema.Decode[In](s, format.Unwrap([]byte(emptyAsObject(arguments))))
		if err != nil {
			return nil, fmt.Errorf("the arguments do not fit the tool's schema: %w", err)
		}
		return func(ctx context.Context) (string, error) {
			out, err := f(ctx, in)
			if err != nil {
				return "", err
			}
			return resultText(out)
		}, nil
	}
	return t
}

func resultText(out any) (string, error) {
	if v := reflect.ValueOf(out); v.Kind() == reflect.String {
		return v.String(), nil
	}
	var text strings.Builder
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	if err := e.Encode(out); err != nil {
		return "", fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	return strings.TrimSuffix(text.String(), "\n"), nil
}
