package seawalltest

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// fillerToken has four bytes, like a typical token of English.
const fillerToken = " sea"

// An answer is what the model says, within the request's max_tokens.
type answer struct {
	reasoning, text         pieces
	calls                   []answerCall
	tokens                  int
	reasoningTokens         int
	cacheRead, cacheWritten int    // of the prompt's tokens
	finish                  string // in the words of chat completions
}

type answerCall struct {
	id, name  string
	arguments pieces
}

// input returns the arguments for a protocol that sends an object. Those that
// are cut short, or are not JSON, become an empty one.
func (tc answerCall) input() jsontext.Value {
	if v := jsontext.Value(tc.arguments.String()); v.IsValid() {
		return v
	}
	return jsontext.Value("{}")
}

// A piece is the text of one of a stream's chunks.
type piece struct {
	text   string
	tokens int // of the whole answer, up to the piece's end
}

type pieces []piece

func (ps pieces) String() string {
	var b strings.Builder
	for _, p := range ps {
		b.WriteString(p.text)
	}
	return b.String()
}

// A composer builds an answer, piece by piece.
type composer struct {
	answer
	limit    int // the request's max_tokens
	perChunk int
}

func compose(c *call, r Reply) answer {
	if r.Text == "" && r.Tokens <= 0 && r.Reasoning == "" && len(r.ToolCalls) == 0 && r.FinishReason == "" {
		r.Text = "You said: " + c.Prompt
	}
	a := composer{answer: answer{finish: "stop"}, limit: c.MaxTokens, perChunk: max(r.TokensPerChunk, 1)}
	a.cacheRead = min(max(r.CachedTokens, 0), c.promptTokens)
	a.cacheWritten = min(max(r.CacheWriteTokens, 0), c.promptTokens-a.cacheRead)
	if !c.Stream {
		a.perChunk = maxTokens
	}
	a.reasoning = a.say(r.Reasoning)
	a.reasoningTokens = a.tokens
	a.text = a.say(r.Text)
	a.text = append(a.text, a.add(r.Tokens, func(from, to int) string { return strings.Repeat(fillerToken, to-from) })...)
	for i, tc := range r.ToolCalls {
		if a.finish == "length" {
			break
		}
		a.finish = "tool_calls"
		id := cmp.Or(tc.ID, fmt.Sprintf("call-%s-%d", c.ID, i))
		arguments := a.say(cmp.Or(tc.Arguments, "{}"))
		a.calls = append(a.calls, answerCall{id, tc.Name, arguments})
	}
	a.finish = cmp.Or(r.FinishReason, a.finish)
	return a.answer
}

func (a *composer) say(text string) pieces {
	tokens := tokenize(text)
	return a.add(len(tokens), func(from, to int) string { return strings.Join(tokens[from:to], "") })
}

// add counts n more tokens, or as many as the limit allows, and returns them in
// pieces. The answer's first token is a piece by itself, so that it is never late.
func (a *composer) add(n int, text func(from, to int) string) pieces {
	if left := a.limit - a.tokens; a.limit > 0 && n > left {
		n = left
		a.finish = "length"
	}
	var ps pieces
	for from := 0; from < n; {
		size := min(a.perChunk, n-from)
		if a.tokens == 0 {
			size = 1
		}
		a.tokens += size
		ps = append(ps, piece{text(from, from+size), a.tokens})
		from += size
	}
	return ps
}

// tokenize cuts s before each space and each Chinese character.
func tokenize(s string) []string {
	var tokens []string
	start := 0
	for i, r := range s {
		if i > start && (r == ' ' || unicode.Is(unicode.Han, r)) {
			tokens = append(tokens, s[start:i])
			start = i
		}
	}
	if start < len(s) {
		tokens = append(tokens, s[start:])
	}
	return tokens
}
