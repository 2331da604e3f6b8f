package schema

import (
	"net/url"
	"slices"
	"strings"
)

// Keywords whose values are schemas, by the shape of the value.
var (
	definitionKeywords = []string{"$defs", "definitions"}
	branchKeywords     = []string{"anyOf", "oneOf", "allOf"}
)

// shapeKeywords say what a value is. A useful schema has one at its top.
var shapeKeywords = append([]string{"type", "properties", "required", "items", "enum", "const", "$ref"}, branchKeywords...)

// typesOf returns the names under "type", which may be one or a list.
func typesOf(s *object) []string {
	if name, ok := s.get("type").(string); ok {
		return []string{name}
	}
	var names []string
	for _, item := range s.list("type") {
		name, _ := item.(string)
		names = append(names, name)
	}
	return names
}

func requires(s *object, property string) bool {
	return slices.Contains(s.list("required"), any(property))
}

// branches returns the schemas under anyOf, oneOf and allOf.
func branches(s *object) []*object {
	var all []*object
	for _, keyword := range branchKeywords {
		for _, item := range s.list(keyword) {
			if branch, ok := item.(*object); ok {
				all = append(all, branch)
			}
		}
	}
	return all
}

// children returns the schemas directly inside s, under the common keywords.
func children(s *object) []*object {
	all := append(branches(s), s.object("items"), s.object("additionalProperties"))
	for _, keyword := range append([]string{"properties"}, definitionKeywords...) {
		named := s.object(keyword)
		for _, name := range named.keys() {
			all = append(all, named.object(name))
		}
	}
	return slices.DeleteFunc(all, func(child *object) bool { return child == nil })
}

// target returns the schema in root that s refers to with a JSON pointer, or nil.
func target(root, s *object) *object {
	ref, _ := s.get("$ref").(string)
	ref, err := url.PathUnescape(ref)
	if err != nil || (ref != "#" && !strings.HasPrefix(ref, "#/")) {
		return nil
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	found := root
	for _, segment := range strings.Split(ref, "/")[1:] {
		found = found.object(unescape.Replace(segment))
	}
	return found
}

// refersToDefinition reports whether the "$ref" of s names one of the root's
// definitions, and so still holds when they move to a new root.
func refersToDefinition(s *object) bool {
	ref, _ := s.get("$ref").(string)
	segments := strings.Split(ref, "/")
	return len(segments) == 3 && segments[0] == "#" && slices.Contains(definitionKeywords, segments[1])
}

// applicable returns schemas and all that they refer or branch to, each once:
// every schema that may have a say about one value.
func applicable(root *object, schemas ...*object) []*object {
	var all []*object
	pending := slices.Clone(schemas)
	for i := 0; i < len(pending); i++ {
		s := pending[i]
		if s == nil || slices.Contains(all, s) {
			continue
		}
		all = append(all, s)
		pending = append(pending, target(root, s))
		pending = append(pending, branches(s)...)
	}
	return all
}

// namesNull reports whether s lists null among its types or values.
func namesNull(root, s *object) bool {
	return slices.ContainsFunc(applicable(root, s), func(s *object) bool {
		switch {
		case s.has("const"):
			return s.get("const") == nil
		case s.has("enum"):
			return slices.ContainsFunc(s.list("enum"), func(v any) bool { return v == nil })
		default:
			return slices.Contains(typesOf(s), "null")
		}
	})
}
