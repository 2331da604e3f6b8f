package wire

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"
)

// NewCallID returns an id for a tool call that came without one of its own.
func NewCallID() string { return "call_" + rand.Text() }

// An IDRule says which ids of tool calls a server takes.
type IDRule struct {
	// Accepts reports whether the server takes the id of a call in m.
	Accepts func(m *Message, id string) bool
	// Unique says that no two calls of a request may share an id.
	Unique bool
}

// PortableID reports whether all three protocols take id.
func PortableID(id string) bool {
	const longest = 40 // in OpenAI's chat completions
	return len(id) <= longest && PlainID(id)
}

// PlainID reports whether id is made of letters, digits, "_" and "-".
func PlainID(id string) bool {
	for i := range len(id) {
		if c := id[i]; !isAlphanumeric(c) && c != '_' && c != '-' {
			return false
		}
	}
	return id != ""
}

// ShortID reports whether id is nine letters and digits, as Mistral requires.
func ShortID(id string) bool {
	return len(id) == shortIDLength && PlainID(id) && !strings.ContainsAny(id, "_-")
}

const shortIDLength = 9

func isAlphanumeric(c byte) bool {
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9')
}

// Apply returns messages with the ids that break the rule replaced, in calls and in
// their results alike. It copies what it changes. A replacement depends only on the
// messages before it, so a growing conversation keeps its cached prefix.
func (rule IDRule) Apply(messages []Message) []Message {
	if rule.holds(messages) {
		return messages
	}
	messages = slices.Clone(messages)
	uses := map[string]int{}
	waiting := map[string][]string{} // for an id of the latest turn, what its calls now have
	for i := range messages {
		m := &messages[i]
		if ids := waiting[m.ToolCallID]; m.Role == "tool" && len(ids) > 0 {
			if len(ids) > 1 {
				waiting[m.ToolCallID] = ids[1:]
			}
			m.ToolCallID = ids[0]
		}
		if len(m.ToolCalls) == 0 {
			continue
		}
		for _, c := range m.ToolCalls {
			delete(waiting, c.ID)
		}
		calls := slices.Clone(m.ToolCalls)
		for j, c := range m.ToolCalls {
			if !rule.Accepts(m, c.ID) || (rule.Unique && uses[c.ID] > 0) {
				calls[j].ID = replacementID(c.ID, uses[c.ID])
				m.Private = m.Private.withCallRenamed(c.ID, calls[j].ID)
			}
			uses[c.ID]++
			waiting[c.ID] = append(waiting[c.ID], calls[j].ID)
		}
		m.ToolCalls = calls
	}
	return messages
}

func (rule IDRule) holds(messages []Message) bool {
	var room [64]string
	ids := room[:0]
	for i := range messages {
		m := &messages[i]
		for _, c := range m.ToolCalls {
			if !rule.Accepts(m, c.ID) {
				return false
			}
			if rule.Unique {
				ids = append(ids, c.ID)
			}
		}
	}
	slices.Sort(ids)
	return len(slices.Compact(ids)) == len(ids)
}

// replacementID returns an id that every server takes, for the nth use of id.
func replacementID(id string, n int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	sum := sha256.Sum256([]byte(strconv.Itoa(n) + " " + id))
	out := sum[:shortIDLength]
	for i, b := range out {
		out[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(out)
}
