package dialect

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
)

// Blank reports whether a JSON value holds nothing but zero values. Relays written
// in Go put an error of empty fields in every reply.
func Blank(value []byte) bool {
	var decoded any
	_ = json.Unmarshal(value, &decoded, Lenient) // what is not JSON holds nothing
	return blank(decoded)
}

func blank(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return blank(slices.Collect(maps.Values(v)))
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !blank(item) })
	}
	return v == nil || v == false || v == "" || v == 0.0
}
