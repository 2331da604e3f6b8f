package anthropic

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
)

// maxSchemaDepth bounds the rewriting of a schema. What is deeper is sent as it is.
const maxSchemaDepth = 32

// unenforced are the keywords that Anthropic refuses in a schema that it enforces.
var unenforced = []string{
	"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
	"minLength", "maxLength", "maxItems", "uniqueItems", "minProperties", "maxProperties",
}

// objectSchema returns a tool's schema with the type that the protocol requires, and
// that OpenAI lets a tool leave out.
func objectSchema(s wire.Schema) wire.Schema {
	text := jsontext.Value(s.JSON)
	switch {
	case s.Absent() || string(text) == "null":
		return wire.Schema{}.OrEmpty()
	case wire.Member(text, "type") != nil || text.Kind() != '{' || !text.IsValid(dialect.Lenient):
		return s
	}
	var e wire.Encoder
	e.Raw("", `{"type":"object"`)
	e.Members(text)
	e.Close("}")
	return wire.Schema{JSON: e.Buf}
}

// enforceable returns s within the subset of JSON Schema that the server enforces,
// if it is known to need that. Objects are closed, oneOf becomes anyOf, and bounds
// move into the description, where the model still reads them.
func (e *encoder) enforceable(s wire.Schema) wire.Schema {
	if !e.to.Quirks.Has(wire.SchemaSubset) || !jsontext.Value(s.JSON).IsValid(dialect.Lenient) {
		return s
	}
	var out wire.Encoder
	rewriteSchema(&out, "", s.JSON, maxSchemaDepth)
	return wire.Schema{JSON: out.Buf}
}

func rewriteSchema(e *wire.Encoder, name string, schema []byte, depth int) {
	if depth == 0 || jsontext.Value(schema).Kind() != '{' {
		e.Bytes(name, schema)
		return
	}
	e.Raw(name, "{")
	var notes []string
	for key, value := range wire.Members(schema) {
		switch keyword := string(key); {
		case keyword == "description":
			notes = slices.Insert(notes, 0, wire.String(value))
		case slices.Contains(unenforced, keyword) || (keyword == "minItems" && wire.Number(value) > 1):
			notes = append(notes, "("+keyword+": "+string(value)+")")
		case keyword == "additionalProperties" && string(value) == "true":
			e.Bool(keyword, false)
		case keyword == "items":
			rewriteSchema(e, keyword, value, depth-1)
		case keyword == "properties" || keyword == "$defs" || keyword == "definitions":
			e.Raw(keyword, "{")
			for property, inner := range wire.Members(value) {
				e.Name(property)
				rewriteSchema(e, "", inner, depth-1)
			}
			e.Close("}")
		case keyword == "anyOf" || keyword == "allOf" || keyword == "oneOf":
			if keyword == "oneOf" && wire.Member(schema, "anyOf") == nil {
				keyword = "anyOf"
			}
			e.Raw(keyword, "[")
			for inner := range wire.Elements(value) {
				rewriteSchema(e, "", inner, depth-1)
			}
			e.Close("]")
		default:
			e.Name(key)
			e.Bytes("", value)
		}
	}
	e.OptionalText("description", strings.Join(notes, " "))
	isObject := strings.Contains(string(wire.Member(schema, "type")), `"object"`)
	if isObject && wire.Member(schema, "additionalProperties") == nil {
		e.Bool("additionalProperties", false)
	}
	e.Close("}")
}
