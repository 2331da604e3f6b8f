package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// An object is a JSON object that keeps the order of its members. A model writes
// properties in the schema's order, so "reason" before "verdict" matters.
//
// The other nodes of a tree are []any, string, json.Number, bool and nil.
type object struct {
	names  []string
	values map[string]any
}

// get returns a member, or nil. A nil object has no members.
func (o *object) get(name string) any {
	if o == nil {
		return nil
	}
	return o.values[name]
}

func (o *object) has(name string) bool {
	if o == nil {
		return false
	}
	_, ok := o.values[name]
	return ok
}

func (o *object) object(name string) *object {
	member, _ := o.get(name).(*object)
	return member
}

func (o *object) list(name string) []any {
	member, _ := o.get(name).([]any)
	return member
}

func (o *object) keys() []string {
	if o == nil {
		return nil
	}
	return o.names
}

// set adds or replaces a member, and returns o.
func (o *object) set(name string, value any) *object {
	if o.values == nil {
		o.values = map[string]any{}
	}
	if !o.has(name) {
		o.names = append(o.names, name)
	}
	o.values[name] = value
	return o
}

// without returns a shallow copy of o that lacks the named members.
func (o *object) without(names ...string) *object {
	rest := new(object)
	for _, name := range o.keys() {
		if !slices.Contains(names, name) {
			rest.set(name, o.get(name))
		}
	}
	return rest
}

// parseTree reads exactly one JSON value. A name that comes twice is an error.
func parseTree(text []byte) (any, error) {
	d := jsontext.NewDecoder(bytes.NewReader(text))
	tree, err := readNode(d)
	if err != nil {
		return nil, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more text after the value")
	}
	return tree, nil
}

func readNode(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return readObject(d)
	case '[':
		return readList(d)
	case '"':
		return token.String(), nil
	case '0':
		number := json.Number(token.String())
		if _, err := number.Float64(); err != nil {
			return nil, fmt.Errorf("the number %s is out of range", number)
		}
		return number, nil
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

func readObject(d *jsontext.Decoder) (any, error) {
	o := new(object)
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		value, err := readNode(d)
		if err != nil {
			return nil, err
		}
		o.set(name, value)
	}
	_, err := d.ReadToken()
	return o, err
}

func readList(d *jsontext.Decoder) (any, error) {
	list := []any{}
	for d.PeekKind() != ']' {
		value, err := readNode(d)
		if err != nil {
			return nil, err
		}
		list = append(list, value)
	}
	_, err := d.ReadToken()
	return list, err
}

func encodeTree(tree any) []byte { return appendNode(nil, tree) }

func appendNode(out []byte, node any) []byte {
	switch node := node.(type) {
	case *object:
		out = append(out, '{')
		for i, name := range node.keys() {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendNode(out, name), ':')
			out = appendNode(out, node.get(name))
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, item := range node {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendNode(out, item)
		}
		return append(out, ']')
	case string:
		out, _ = jsontext.AppendQuote(out, node) // it was valid UTF-8 when it was read
		return out
	default:
		text, _ := json.Marshal(node) // a number, a bool or nil
		return append(out, text...)
	}
}

// plainTree returns tree in the types that the validator takes. Numbers become
// float64, as those of the schema are: compared exactly, 0.1 is below a minimum of 0.1.
func plainTree(tree any) any {
	switch node := tree.(type) {
	case *object:
		m := make(map[string]any, len(node.names))
		for name, value := range node.values {
			m[name] = plainTree(value)
		}
		return m
	case []any:
		list := make([]any, len(node))
		for i, item := range node {
			list[i] = plainTree(item)
		}
		return list
	case json.Number:
		f, _ := node.Float64() // parseTree has checked it
		return f
	default:
		return node
	}
}
