package chat

import (
	"maps"

	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/dialect"
)

// details puts together OpenRouter's reasoning_details, whose texts stream in
// fragments.
type details []*detail

type detail struct {
	fields map[string]any
	text   []byte
}

// textField returns the name of the field that streams in an entry, or "".
func textField(fields map[string]any) string {
	switch fields["type"] {
	case "reasoning.text":
		return "text"
	case "reasoning.summary":
		return "summary"
	}
	return ""
}

func detailText(fields map[string]any) string {
	name := textField(fields)
	if name == "" {
		return ""
	}
	text, _ := fields[name].(string)
	return text
}

// add takes the entries of one event. Entries that come together are distinct, so
// only the first may continue an earlier one.
func (all *details) add(entries []map[string]any) {
	for i, fields := range entries {
		if i > 0 || !all.continuedBy(fields) {
			*all = append(*all, &detail{fields: map[string]any{}})
		}
		d := (*all)[len(*all)-1]
		for name, v := range fields {
			if old := d.fields[name]; old == nil || old == "" {
				d.fields[name] = v
			}
		}
		d.text = append(d.text, detailText(fields)...)
	}
}

func (all *details) continuedBy(fields map[string]any) bool {
	if len(*all) == 0 || textField(fields) == "" {
		return false
	}
	last := (*all)[len(*all)-1].fields
	lastIndex, _ := last["index"].(float64)
	index, _ := fields["index"].(float64)
	return textField(last) == textField(fields) && lastIndex == index
}

// value returns the list to send back, or nil if it is empty.
func (all *details) value() []byte {
	if len(*all) == 0 {
		return nil
	}
	entries := make([]map[string]any, len(*all))
	for i, d := range *all {
		entries[i] = maps.Clone(d.fields)
		if len(d.text) > 0 {
			entries[i][textField(d.fields)] = string(d.text)
		}
	}
	text, _ := json.Marshal(entries, json.Deterministic(true), dialect.Lenient) // decoded JSON always encodes
	return text
}
