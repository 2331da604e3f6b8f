package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
)

// An Encoder appends JSON to a buffer. Prompts are most of a request, and this
// copies each of them once. The first error stays.
//
// A method that takes a name adds a member of that name to the open object, or with
// "" an element to the open list. Names are ASCII and need no escaping.
type Encoder struct {
	Buf []byte
	Err error
}

// NewEncoder returns an encoder with an open object, and room for r.
func NewEncoder(r *Request) Encoder {
	const perRequest, perItem = 256, 96
	size := 0
	for i := range r.Messages {
		m := &r.Messages[i]
		size += perItem + len(m.Content)
		for _, p := range m.Parts {
			size += perItem + len(p.Text) + len(p.ImageURL) + len(p.Raw)
		}
		for _, c := range m.ToolCalls {
			size += perItem + len(c.ID) + len(c.Name) + len(c.Arguments)
		}
	}
	for i := range r.Tools {
		t := &r.Tools[i]
		size += perItem + len(t.Name) + len(t.Description) + len(t.Parameters.JSON)
	}
	escapes := size / 32
	return Encoder{Buf: append(make([]byte, 0, perRequest+size+escapes), '{')}
}

// newTextsEncoder returns an encoder with an open object, and room for texts.
func newTextsEncoder(texts []string) Encoder {
	size := 256
	for _, text := range texts {
		size += len(text) + len(text)/32 + len(`"",`)
	}
	return Encoder{Buf: append(make([]byte, 0, size), '{')}
}

func (e *Encoder) texts(name string, texts []string) {
	e.Raw(name, "[")
	for _, text := range texts {
		e.Text("", text)
	}
	e.Close("]")
}

func (e *Encoder) separate() {
	if n := len(e.Buf); n > 0 && e.Buf[n-1] != '{' && e.Buf[n-1] != '[' && e.Buf[n-1] != ':' {
		e.Buf = append(e.Buf, ',')
	}
}

func (e *Encoder) key(name string) {
	e.separate()
	if name != "" {
		e.Buf = append(e.Buf, '"')
		e.Buf = append(e.Buf, name...)
		e.Buf = append(e.Buf, '"', ':')
	}
}

// Raw adds a value that is JSON already, or the start of one.
func (e *Encoder) Raw(name, text string) {
	e.key(name)
	e.Buf = append(e.Buf, text...)
}

// Bytes adds a value that is known to be valid JSON.
func (e *Encoder) Bytes(name string, value []byte) {
	e.key(name)
	e.Buf = append(e.Buf, value...)
}

// Name starts a member whose name is as [Members] gives it. Its value follows with
// the name "".
func (e *Encoder) Name(name []byte) {
	e.separate()
	e.Buf = append(e.Buf, '"')
	e.Buf = append(e.Buf, name...)
	e.Buf = append(e.Buf, '"', ':')
}

// Members adds the members of a valid JSON object, which may be nil.
func (e *Encoder) Members(object []byte) {
	for name, value := range Members(object) {
		e.Name(name)
		e.Bytes("", value)
	}
}

// object adds text if it is a JSON object, and reports whether it is.
func (e *Encoder) object(name, text string) bool {
	before := len(e.Buf)
	e.Raw(name, text)
	value := jsontext.Value(e.Buf[len(e.Buf)-len(text):])
	if value.Kind() != '{' || !value.IsValid() {
		e.Buf = e.Buf[:before]
		return false
	}
	return true
}

// ArgumentObject adds a call's arguments as an object, whatever the model wrote. Other
// text goes into the object's "input".
func (e *Encoder) ArgumentObject(name, arguments string) {
	if !e.object(name, cmp.Or(arguments, "{}")) {
		e.InputObject(name, arguments)
	}
}

// InputObject adds an object that has text as its "input".
func (e *Encoder) InputObject(name, text string) {
	e.Raw(name, "{")
	e.Text("input", text)
	e.Close("}")
}

// ArgumentText adds a call's arguments as a string.
func (e *Encoder) ArgumentText(name, arguments string, to Target) {
	if to.Quirks.Has(ObjectArguments) {
		var object Encoder
		object.ArgumentObject("", arguments)
		arguments = string(object.Buf)
	}
	e.Text(name, cmp.Or(arguments, "{}"))
}

// Given returns the object that Extra gives for a field, or nil. The caller merges
// it with the members that the request's own fields make.
func (e *Encoder) Given(extra map[string]any, name string) []byte {
	if extra[name] == nil {
		return nil
	}
	value := ExtraJSON(extra[name])
	if value.Kind() != '{' {
		e.Invalid(name, errors.New("it must be an object"))
		return nil
	}
	return value
}

// Close ends objects and lists.
func (e *Encoder) Close(brackets string) { e.Buf = append(e.Buf, brackets...) }

// Text adds a string.
func (e *Encoder) Text(name, s string) {
	e.key(name)
	e.Buf = appendQuoted(e.Buf, s)
}

// OptionalText adds a string unless it is empty.
func (e *Encoder) OptionalText(name, s string) {
	if s != "" {
		e.Text(name, s)
	}
}

// Int adds a number.
func (e *Encoder) Int(name string, n int64) {
	e.key(name)
	e.Buf = strconv.AppendInt(e.Buf, n, 10)
}

// OptionalInt adds a number unless it is zero.
func (e *Encoder) OptionalInt(name string, n int) {
	if n != 0 {
		e.Int(name, int64(n))
	}
}

// OptionalFloat adds a number unless it is nil.
func (e *Encoder) OptionalFloat(name string, f *float64) {
	if f == nil {
		return
	}
	if math.IsNaN(*f) || math.IsInf(*f, 0) {
		e.Invalid(name, errors.New("it is not a finite number"))
	}
	e.key(name)
	e.Buf = strconv.AppendFloat(e.Buf, *f, 'g', -1, 64)
}

// Bool adds true or false.
func (e *Encoder) Bool(name string, b bool) { e.Raw(name, strconv.FormatBool(b)) }

// Value adds v as encoding/json encodes it.
func (e *Encoder) Value(name string, v any) {
	text, err := json.Marshal(v)
	e.Invalid(name, err)
	e.Bytes(name, text)
}

// compact makes JSON text into what encoding/json would send for it.
var compact = jsonv2.JoinOptions(dialect.Lenient, jsontext.PreserveRawStrings(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))

// Checked adds JSON text that the caller gave, or returns why it is not valid.
func (e *Encoder) Checked(name string, s Schema) error {
	if s.Err != nil {
		return s.Err
	}
	e.key(name)
	var err error
	e.Buf, err = jsontext.AppendFormat(e.Buf, s.JSON, compact)
	if err != nil {
		return errors.New(Where(err))
	}
	return nil
}

// Parameters adds the schema of t.
func (e *Encoder) Parameters(name string, t *Tool) {
	if err := e.Checked(name, t.Parameters.OrEmpty()); err != nil {
		e.Invalid("Tool.Parameters of "+t.Name, err)
	}
}

// Extra adds a request's Extra. It leaves out "stream", which the call decides, a
// model's name (see [ModelFor]) and the given names.
func (e *Encoder) Extra(extra map[string]any, except ...string) {
	if len(extra) == 0 {
		return
	}
	except = append(slices.Clip(except), "stream")
	if _, isName := extra["model"].(string); isName {
		except = append(except, "model")
	}
	e.Fields(extra, except...)
}

// Fields adds the entries of m that are not nil, in a fixed order, except those of
// the given names.
func (e *Encoder) Fields(m map[string]any, except ...string) {
	if len(m) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if m[name] == nil || name == "" || slices.Contains(except, name) {
			continue
		}
		text, err := json.Marshal(m[name])
		e.Invalid(name, err)
		e.Text("", name)
		e.Buf = append(e.Buf, ':')
		e.Buf = append(e.Buf, text...)
	}
}

// Invalid records that the named field cannot be encoded, unless err is nil.
func (e *Encoder) Invalid(field string, err error) {
	if err != nil {
		e.Fail(fmt.Errorf("%s cannot be sent as JSON: %w", field, err))
	}
}

// Fail records err, unless there has been an error already.
func (e *Encoder) Fail(err error) {
	if e.Err == nil {
		e.Err = err
	}
}

// ModelFor returns the model to name in a body, or "" for none. A name in Extra has
// become the request's model, which the target may call something else. Any other
// value there replaces the model.
func ModelFor(to Target, extra map[string]any) string {
	v, replaced := extra["model"]
	if _, isName := v.(string); replaced && !isName {
		return ""
	}
	return to.Model
}
