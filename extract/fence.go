package extract

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/seawall-go/seawall/internal/answer"
)

const fence = "```"

// restOfOpening matches what may follow a fence that opens a block: more backticks,
// and the name of any language on that line, or "json" with the value right after it.
var restOfOpening = regexp.MustCompile("(?i)^`*[ \t]*(?:[a-z][a-z0-9]*[ \t]*\r?\n|json)?")

// endOfReasoning is a closing tag at the start or end of a line, which cannot be
// inside a JSON string.
var endOfReasoning = regexp.MustCompile(`(?m)^</think>|</think>\r?$`)

// withoutReasoning returns text without a leading think block. Some chat templates
// put the opening tag in the prompt, so that the reply has only the closing one.
func withoutReasoning(text string) string {
	text = answer.StripThink(text)
	if tag := endOfReasoning.FindStringIndex(text); tag != nil {
		text = text[tag[1]:]
	}
	return strings.TrimSpace(text)
}

// unfence returns the JSON in the only Markdown code block of text, or else text.
// Of two blocks either could be the answer, so neither is taken.
func unfence(text string) string {
	_, block, found := strings.Cut(text, fence)
	if !found || json.Valid([]byte(text)) {
		return text
	}
	block = block[len(restOfOpening.FindString(block)):]

	// The decoder finds the end, since a string in the value may hold a fence.
	d := json.NewDecoder(strings.NewReader(block))
	var value json.RawMessage
	if d.Decode(&value) != nil {
		inside, _, _ := strings.Cut(block, fence)
		return inside // so that the fault named is the JSON's own
	}
	rest := strings.TrimSpace(block[d.InputOffset():])
	closed := rest == "" || strings.HasPrefix(rest, fence)
	if !closed || strings.Contains(strings.TrimLeft(rest, "`"), fence) {
		return text
	}
	return string(value)
}
