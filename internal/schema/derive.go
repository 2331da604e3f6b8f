package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// derived holds a *Schema for each reflect.Type, of which a program has a fixed number.
var derived sync.Map

// For returns the schema of the JSON that encoding/json decodes into a T. The
// top value is never null, even if T is a pointer, a slice or a map.
func For[T any]() (*Schema, error) {
	t := reflect.TypeFor[T]()
	if known, ok := derived.Load(t); ok {
		return known.(*Schema), nil
	}
	s, err := derive(t)
	if err != nil {
		return nil, fmt.Errorf("%v has no JSON Schema: %w", t, err)
	}
	derived.Store(t, s)
	return s, nil
}

func derive(t reflect.Type) (*Schema, error) {
	special := specialTypes{}
	if err := special.find(t); err != nil {
		return nil, err
	}
	for t, s := range special {
		if s == nil {
			delete(special, t)
		}
	}
	inferred, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: special})
	if err != nil {
		return nil, err
	}
	if len(inferred.Types) == 2 && inferred.Types[0] == "null" {
		inferred.Type = inferred.Types[1]
		inferred.Types = nil
	}
	if inferred.Type == "object" && inferred.Properties == nil && t.Kind() != reflect.Map {
		inferred.Properties = map[string]*jsonschema.Schema{} // some providers require it
	}
	text, err := json.Marshal(inferred)
	if err != nil {
		return nil, err
	}
	if string(text) == "true" {
		text = []byte("{}")
	}
	return Parse(text)
}

// specialTypes maps each type that has been seen to its schema, or to nil if the
// library's own inference, which goes by kind, is right for it.
type specialTypes map[reflect.Type]*jsonschema.Schema

func (seen specialTypes) find(t reflect.Type) error {
	if _, ok := seen[t]; ok {
		return nil
	}
	seen[t] = specialSchema(t)
	if seen[t] != nil {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return seen.find(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			tag := field.Tag.Get("json")
			if tag == "-" || (!field.IsExported() && !field.Anonymous) {
				continue
			}
			if err := checkField(field, tag); err != nil {
				return err
			}
			if err := seen.find(field.Type); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

// checkField refuses the tags that encoding/json obeys and the inference does
// not. The model would be asked for one shape, and another would be decoded.
func checkField(field reflect.StructField, tag string) error {
	name, options, _ := strings.Cut(tag, ",")
	switch {
	case field.Anonymous && name != "":
		return fmt.Errorf("the embedded field %s has a JSON name; make it an ordinary field", field.Name)
	case slices.Contains(strings.Split(options, ","), "string"):
		return fmt.Errorf(`the field %s has the JSON option "string"; remove it`, field.Name)
	}
	return nil
}

// specialSchema returns the schema of a type that is not decoded by its kind, or nil.
func specialSchema(t reflect.Type) *jsonschema.Schema {
	pointer := reflect.PointerTo(t)
	switch {
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}
	case t == reflect.TypeFor[big.Int]():
		return &jsonschema.Schema{Type: "integer"}
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		// Only its own method knows what it takes.
		return &jsonschema.Schema{Types: []string{"string", "number", "boolean", "object", "array", "null"}}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	}
	return nil
}

// Decode checks text against s, which is the schema of T, and decodes it. It also
// returns the text as [Schema.Check] corrected it.
func Decode[T any](s *Schema, text []byte) (T, json.RawMessage, error) {
	var value, zero T
	text, err := s.Check(text)
	if err != nil {
		return zero, nil, err
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return zero, nil, Fault(err)
	}
	return value, text, nil
}
