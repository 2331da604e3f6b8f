// Package schema holds what a model writes to a JSON Schema. It derives a schema
// from a Go type, rewrites one for providers' strict modes, and checks a model's
// JSON against the original. Inference and validation are google/jsonschema-go's.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxFault bounds the text of a fault, which may quote a whole value.
const maxFault = 600

// A Schema is a JSON Schema that is ready to check values. It is safe for
// concurrent use.
type Schema struct {
	root     *object
	resolved *jsonschema.Resolved
}

// Parse reads a schema of draft 7 or 2020-12. It fetches no remote reference.
func Parse(text []byte) (*Schema, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	tree, err := parseTree(text)
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	root, ok := tree.(*object)
	switch {
	case !ok:
		return nil, errors.New("the schema must be a JSON object")
	case root.has("json_schema") || (root.has("schema") && !root.has("type")):
		return nil, errors.New(`this is a response format, not a schema; give only what is under its "schema"`)
	}
	if err := checkTypeNames(root); err != nil {
		return nil, err
	}

	var parsed jsonschema.Schema
	adapted, _ := parseTree(text) // a copy of root
	adaptToValidator(adapted.(*object))
	if err := json.Unmarshal(encodeTree(adapted), &parsed); err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	if len(parsed.Extra) > 0 && !slices.ContainsFunc(shapeKeywords, root.has) {
		return nil, errors.New(`this is not a JSON Schema, and any answer would fit it; describe the answer with "type" and "properties"`)
	}
	parsed.Schema = nearestDraft(parsed.Schema)
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	return &Schema{root: root, resolved: resolved}, nil
}

// nearestDraft returns the "$schema" to validate by. The validator knows two
// drafts, and only by their exact addresses.
func nearestDraft(address string) string {
	if strings.Contains(address, "draft-0") {
		return "http://json-schema.org/draft-07/schema#"
	}
	return ""
}

// checkTypeNames refuses a type such as "int", which the validator accepts and
// no answer can satisfy.
func checkTypeNames(s *object) error {
	for _, name := range typesOf(s) {
		switch name {
		case "object", "array", "string", "number", "integer", "boolean", "null":
		default:
			return fmt.Errorf("the schema has the type %q; use object, array, string, number, integer, boolean or null", name)
		}
	}
	for _, child := range children(s) {
		if err := checkTypeNames(child); err != nil {
			return err
		}
	}
	return nil
}

// Check returns text if it fits the schema, or an error that names the fault in
// words for the model. It corrects two things that lose no information: null for
// an optional property becomes no property, and 3.0 for an integer becomes 3.
func (s *Schema) Check(text []byte) (json.RawMessage, error) {
	tree, err := parseTree(text)
	if err != nil {
		return nil, Fault(fmt.Errorf("it is not valid JSON: %w", err))
	}
	fix := normalizer{root: s.root}
	tree = fix.value(tree, []*object{s.root})
	if fix.fault != nil {
		return nil, Fault(fix.fault)
	}
	if fix.changed {
		text = encodeTree(tree)
	}
	if err := s.resolved.Validate(plainTree(tree)); err != nil {
		return nil, Fault(err)
	}
	return text, nil
}

// Fault shortens err to what is worth sending to a model.
func Fault(err error) error {
	text := strings.TrimPrefix(err.Error(), "validating root: ")
	text = strings.ReplaceAll(text, "<invalid reflect.Value>", "the value") // how the validator prints null
	if len(text) > maxFault {
		// The start says where the fault is, and the end what was expected.
		text = text[:maxFault/2] + " ... " + text[len(text)-maxFault/2:]
	}
	return errors.New(strings.ToValidUTF8(text, ""))
}
