package command

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/table"
)

// maxSchemaDepth ends the walk of a schema that refers to itself.
const maxSchemaDepth = 8

// schemaNode is a part of a JSON Schema. It keeps the order of properties, which the
// validator's own type does not promise.
type schemaNode struct {
	root    jsontext.Value
	members []table.Field // none for a schema that is not an object
}

func newSchemaNode(root, value jsontext.Value) schemaNode {
	members, _ := table.Fields(value)
	return schemaNode{root, members}
}

func (n schemaNode) get(keyword string) jsontext.Value {
	for _, member := range n.members {
		if member.Name == keyword {
			return member.Value
		}
	}
	return nil
}

func (n schemaNode) properties() []table.Field {
	return newSchemaNode(n.root, n.get("properties")).members
}

// list returns the elements of a keyword whose value is an array.
func (n schemaNode) list(keyword string) (elements []jsontext.Value) {
	_ = json.Unmarshal(n.get(keyword), &elements) // anything else has none
	return elements
}

// parts returns the schemas that n refers to or combines.
func (n schemaNode) parts() (parts []schemaNode) {
	if ref := n.get("$ref"); ref != nil {
		target := newSchemaNode(n.root, n.root)
		for token := range jsontext.Pointer(strings.TrimPrefix(table.JSONCell(ref).Text, "#")).Tokens() {
			target = newSchemaNode(n.root, target.get(token))
		}
		parts = append(parts, target)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, part := range n.list(keyword) {
			parts = append(parts, newSchemaNode(n.root, part))
		}
	}
	return parts
}

// schemaFields returns the names of a schema's top-level properties, in its order.
func schemaFields(schema []byte) (names []string) {
	var collect func(n schemaNode, depth int)
	collect = func(n schemaNode, depth int) {
		for _, property := range n.properties() {
			if !slices.Contains(names, property.Name) {
				names = append(names, property.Name)
			}
		}
		if depth < maxSchemaDepth {
			for _, part := range n.parts() {
				collect(part, depth+1)
			}
		}
	}
	collect(newSchemaNode(schema, schema), 0)
	return names
}
