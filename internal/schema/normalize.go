package schema

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// A normalizer makes the two corrections that [Schema.Check] describes, and the
// check that the validator cannot.
type normalizer struct {
	root    *object
	changed bool
	fault   error // the first
}

// value returns v corrected for the schemas that describe it.
func (n *normalizer) value(v any, schemas []*object) any {
	schemas = applicable(n.root, schemas...)
	if len(schemas) == 0 {
		return v
	}
	switch v := v.(type) {
	case *object:
		return n.object(v, schemas)
	case []any:
		var items []*object
		for _, s := range schemas {
			items = append(items, s.object("items"))
		}
		for i := range v {
			v[i] = n.value(v[i], items)
		}
		return v
	case json.Number:
		return n.number(v, schemas)
	default:
		return v
	}
}

func (n *normalizer) object(o *object, schemas []*object) *object {
	// Of several alternatives, only those that o could be have a say.
	schemas = slices.DeleteFunc(schemas, func(s *object) bool { return rulesOut(s, o) })
	out := new(object)
	for _, name := range o.keys() {
		if o.get(name) == nil && n.nullMeansAbsent(name, schemas) {
			n.changed = true
			continue
		}
		var described []*object
		for _, s := range schemas {
			if properties := s.object("properties"); properties.has(name) {
				described = append(described, properties.object(name))
			} else {
				described = append(described, s.object("additionalProperties"))
			}
		}
		out.set(name, n.value(o.get(name), described))
	}
	return out
}

// rulesOut reports whether o lacks a property that s requires, or has another
// string than the constant that s gives it, as the tag of a union does.
func rulesOut(s, o *object) bool {
	for _, item := range s.list("required") {
		name, _ := item.(string)
		tag, tagged := s.object("properties").object(name).get("const").(string)
		if !o.has(name) || (tagged && o.get(name) != tag) {
			return true
		}
	}
	return false
}

// nullMeansAbsent reports whether the property is optional and has no null of
// its own. A strict mode cannot leave a property out, so it writes null.
func (n *normalizer) nullMeansAbsent(name string, schemas []*object) bool {
	optional := false
	for _, s := range schemas {
		property := s.object("properties").object(name)
		if requires(s, name) || namesNull(n.root, property) {
			return false
		}
		optional = optional || property != nil
	}
	return optional
}

func (n *normalizer) number(v json.Number, schemas []*object) json.Number {
	for _, s := range schemas {
		n.fault = cmp.Or(n.fault, checkMultiple(v, s))
	}
	whole, fraction, hasPoint := strings.Cut(string(v), ".")
	wantsInteger := slices.ContainsFunc(schemas, func(s *object) bool { return slices.Contains(typesOf(s), "integer") })
	if !hasPoint || !wantsInteger || strings.Trim(fraction, "0") != "" {
		return v
	}
	n.changed = true
	return json.Number(whole)
}
