package schema

import (
	"encoding/json"
	"slices"
	"strings"
)

// wrapper is the one property of the object that is asked for in place of a
// list, a string or a number: providers take only an object at the top.
const wrapper = "value"

// A Format is the schema to send to a provider.
type Format struct {
	Schema json.RawMessage
	// Strict says that Schema is within what strict modes accept.
	Strict bool

	wrapped bool
}

// Strict rewrites s within the subset that the strict modes of OpenAI, Anthropic
// and Gemini share. Objects are closed, optional properties become required and
// nullable, and limits such as "minimum" move into the description.
//
// The subset has no maps, free-form values, tuples or recursion. A schema with
// one of those is sent as it is, and not as strict.
func (s *Schema) Strict() Format {
	fitter := fitter{root: s.root, strict: !hasCycle(s.root)}
	root := fitter.fit(s.root)
	if !fitter.strict {
		return s.Loose()
	}
	return newFormat(root, true)
}

// Loose returns s as it is, but for an object around any other type.
func (s *Schema) Loose() Format { return newFormat(s.root.without("$schema"), false) }

func newFormat(root *object, strict bool) Format {
	wrapped := root.get("type") != "object" && canMove(root)
	if wrapped {
		root = wrap(root)
	}
	return Format{Schema: encodeTree(root), Strict: strict, wrapped: wrapped}
}

// Unwrap returns the value in an answer to f. A server that ignores the format
// may send the bare value, which is returned as it is.
func (f Format) Unwrap(text []byte) []byte {
	if !f.wrapped {
		return text
	}
	tree, _ := parseTree(text) // Check reports what is not JSON
	if o, ok := tree.(*object); ok && len(o.names) == 1 && o.has(wrapper) {
		return encodeTree(o.get(wrapper))
	}
	return text
}

// canMove reports whether the references in s would hold under a new root.
func canMove(s *object) bool {
	if s.has("$ref") && !refersToDefinition(s) {
		return false
	}
	return !slices.ContainsFunc(children(s), func(child *object) bool { return !canMove(child) })
}

func wrap(s *object) *object {
	root := new(object).set("type", "object")
	root.set("properties", new(object).set(wrapper, s.without(definitionKeywords...)))
	root.set("required", []any{wrapper})
	root.set("additionalProperties", false)
	for _, keyword := range definitionKeywords {
		if s.has(keyword) {
			root.set(keyword, s.get(keyword))
		}
	}
	return root
}

// hasCycle reports whether a schema in root contains a reference to itself.
func hasCycle(root *object) bool {
	finished := map[*object]bool{} // false while a schema is being visited
	var visit func(*object) bool
	visit = func(s *object) bool {
		if s == nil {
			return false
		}
		if done, seen := finished[s]; seen {
			return !done
		}
		finished[s] = false
		found := visit(target(root, s)) || slices.ContainsFunc(children(s), visit)
		finished[s] = true
		return found
	}
	return visit(root)
}

// A fitter rewrites a schema for strict modes.
type fitter struct {
	root   *object
	strict bool // nothing has been met that they cannot express
}

// strictFormats are the values of "format" that all strict modes know.
var strictFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}

func (f *fitter) fit(node any) *object {
	s, _ := node.(*object)
	out := new(object)
	var limits []string
	for _, keyword := range s.keys() {
		value := s.get(keyword)
		switch keyword {
		case "type", "enum", "const", "title", "description":
			out.set(keyword, value)
		case "$ref":
			f.need(refersToDefinition(s))
			out.set(keyword, value)
		case "items":
			out.set(keyword, f.fit(value))
		case "anyOf", "oneOf":
			f.need(!out.has("anyOf"))
			out.set("anyOf", f.fitEach(s.list(keyword)))
		case "$defs", "definitions":
			definitions := new(object)
			for _, name := range s.object(keyword).keys() {
				definitions.set(name, f.fit(s.object(keyword).get(name)))
			}
			out.set(keyword, definitions)
		case "format":
			if name, _ := value.(string); slices.Contains(strictFormats, name) {
				out.set(keyword, value)
			} else {
				limits = append(limits, keyword+": "+name)
			}
		case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
			"pattern", "minItems", "maxItems", "uniqueItems", "contains", "minProperties", "maxProperties", "not",
			"contentEncoding", "default", "examples":
			limits = append(limits, keyword+": "+string(encodeTree(value)))
		case "allOf", "if", "prefixItems", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef":
			f.need(false)
		}
	}
	if len(limits) > 0 {
		description, _ := out.get("description").(string)
		out.set("description", strings.TrimSpace(description+" ("+strings.Join(limits, ", ")+")"))
	}
	return f.complete(s, out)
}

func (f *fitter) need(condition bool) { f.strict = f.strict && condition }

func (f *fitter) fitEach(schemas []any) []any {
	out := make([]any, len(schemas))
	for i, s := range schemas {
		out[i] = f.fit(s)
	}
	return out
}

// complete adds to out, which was fitted from s, what strict modes demand of each
// kind of schema.
func (f *fitter) complete(s, out *object) *object {
	if out.has("$ref") || out.has("anyOf") {
		f.need(!s.has("properties") && !s.has("items"))
		if out.has("anyOf") {
			return out.without("type")
		}
		// A reference may have no siblings, so its description goes on a union of one.
		ref := out.without("type", "title", "description", "enum", "const")
		if s == f.root || !out.has("description") {
			return ref
		}
		return new(object).set("description", out.get("description")).set("anyOf", []any{ref})
	}
	if !out.has("type") {
		out.set("type", impliedType(s))
	}
	types := typesOf(out)
	f.need(len(types) > 0)
	if slices.Contains(types, "array") {
		f.need(s.has("items"))
	}
	if slices.Contains(types, "object") {
		f.closeObject(s, out)
	}
	return out
}

// impliedType returns the "type" that a schema's other keywords imply, or nil.
func impliedType(s *object) any {
	if s.has("properties") {
		return "object"
	}
	values := s.list("enum")
	if s.has("const") {
		values = []any{s.get("const")}
	}
	var types []any
	for _, value := range values {
		var name any
		switch value.(type) {
		case string:
			name = "string"
		case json.Number:
			name = "number"
		case bool:
			name = "boolean"
		case nil:
			name = "null"
		default:
			return nil
		}
		if !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	if len(types) == 1 {
		return types[0]
	}
	return types
}

func (f *fitter) closeObject(s, out *object) {
	given := s.object("properties")
	closed := s.get("additionalProperties") == false
	isMap := s.object("additionalProperties") != nil || (len(given.keys()) == 0 && !closed)
	f.need(!isMap)
	for _, item := range s.list("required") {
		name, _ := item.(string)
		f.need(given.has(name))
	}

	properties := new(object)
	required := []any{}
	for _, name := range given.keys() {
		property := f.fit(given.get(name))
		if !requires(s, name) && !namesNull(f.root, given.object(name)) {
			property = nullable(property)
		}
		properties.set(name, property)
		required = append(required, name)
	}
	out.set("properties", properties)
	out.set("required", required)
	out.set("additionalProperties", false)
}

// nullable returns a schema for null and what s allows. It may change s.
func nullable(s *object) *object {
	null := new(object).set("type", "null")
	switch {
	case s.has("anyOf"):
		return s.set("anyOf", append(s.list("anyOf"), null))
	case s.has("$ref") || s.has("enum") || s.has("const"):
		return new(object).set("anyOf", []any{s, null})
	}
	var types []any
	for _, name := range typesOf(s) {
		types = append(types, name)
	}
	return s.set("type", append(types, "null"))
}
