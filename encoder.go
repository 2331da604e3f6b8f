package seawall

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// encoder appends JSON to a buffer. Prompts are most of a request, and this
// copies each of them once. The first error stays.
type encoder struct {
	buf []byte
	err error
}

// key starts a field, or with "" an element of a list.
func (e *encoder) key(name string) {
	if n := len(e.buf); n > 0 && e.buf[n-1] != '{' && e.buf[n-1] != '[' {
		e.buf = append(e.buf, ',')
	}
	if name != "" {
		e.quote(name)
		e.buf = append(e.buf, ':')
	}
}

func (e *encoder) quote(s string) {
	e.buf, _ = jsontext.AppendQuote(e.buf, s) // it replaces invalid UTF-8, and says so
}

// raw adds a field whose value is JSON already, or the start of it.
func (e *encoder) raw(name, text string) {
	e.key(name)
	e.buf = append(e.buf, text...)
}

func (e *encoder) close(brackets string) { e.buf = append(e.buf, brackets...) }

func (e *encoder) text(name, s string) {
	e.key(name)
	e.quote(s)
}

// The optional fields are left out when they are zero.

func (e *encoder) optionalText(name, s string) {
	if s != "" {
		e.text(name, s)
	}
}

func (e *encoder) optionalInt(name string, n int) {
	if n != 0 {
		e.key(name)
		e.buf = strconv.AppendInt(e.buf, int64(n), 10)
	}
}

func (e *encoder) optionalFloat(name string, f *float64) {
	if f == nil {
		return
	}
	if math.IsNaN(*f) || math.IsInf(*f, 0) {
		e.fail(name, errors.New("it is not a finite number"))
	}
	e.key(name)
	e.buf = strconv.AppendFloat(e.buf, *f, 'g', -1, 64)
}

func (e *encoder) value(name string, v any) {
	text, err := json.Marshal(v)
	e.fail(name, err)
	e.raw(name, string(text))
}

func (e *encoder) schema(name, owner string, v any) {
	text, err := schemaJSON(v)
	e.fail(owner, err)
	e.raw(name, string(text))
}

// extra adds the entries of m that are not nil, in a fixed order.
func (e *encoder) extra(m map[string]any) {
	if len(m) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if m[name] != nil && name != "stream" && name != "" {
			e.value(name, m[name])
		}
	}
}

func (e *encoder) fail(what string, err error) {
	if e.err == nil && err != nil {
		e.err = fmt.Errorf("%s cannot be sent as JSON: %w", what, err)
	}
}

// schemaJSON encodes a value that is given like Tool.Parameters.
func schemaJSON(v any) ([]byte, error) {
	switch text := v.(type) {
	case string:
		v = json.RawMessage(text)
	case []byte:
		v = json.RawMessage(text)
	case jsontext.Value:
		v = json.RawMessage(text)
	}
	return json.Marshal(v)
}
