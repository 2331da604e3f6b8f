package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// tokensPerMessage stands for the role and the markers around a message.
	tokensPerMessage = 3
	// An image or other media is billed by its size on screen or in time, which
	// its bytes do not show. These are OpenAI's prices for a typical image.
	tokensPerImage      = 765
	tokensPerSmallImage = 85
	// maxTokens keeps sums of counts from overflowing, also in 32 bits.
	maxTokens = 1 << 28
)

// Size is how large a request is, in tokens.
type Size struct {
	// Prompt is an estimate.
	Prompt int
	// Limit is the most that one choice may have, or 0 if the request sets none.
	Limit int
	// Choices is how many were asked for; zero means one.
	Choices int
}

// Cost returns what a provider charges against its rate limit on arrival.
func (s Size) Cost() int {
	answers := float64(max(s.Limit, 0)) * float64(max(s.Choices, 1))
	return int(min(float64(s.Prompt)+answers, maxTokens))
}

// EstimateText guesses how many tokens text has: one for every four ASCII
// characters, and one for each Chinese, Japanese or Korean character.
func EstimateText(text string) int { return estimate(len(text), countRunes([]byte(text))) }

// countRunes counts the bytes that begin a character. It reads eight at a time, since
// every byte of every prompt passes through it.
func countRunes(text []byte) int {
	n := len(text)
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		n -= bits.OnesCount64(word &^ (word << 1) & highBits) // those of the form 10xxxxxx
	}
	for _, c := range text {
		if !utf8.RuneStart(c) {
			n--
		}
	}
	return n
}

func estimate(size, runes int) int {
	wide := (size - runes) / 2 // a CJK character has two bytes more than one
	return (max(runes-wide, 0)+3)/4 + wide
}

// An Estimator counts the tokens of a text, and its methods size what is made of
// texts. Nil stands for [EstimateText], and is faster.
type Estimator func(text string) int

// Text estimates plain text.
func (e Estimator) Text(text string) int {
	switch {
	case text == "":
		return 0
	case e == nil:
		return EstimateText(text)
	}
	return min(max(e(text), 0), maxTokens)
}

// Request estimates a typed request. What cannot be encoded costs nothing, since
// it will not be sent.
func (e Estimator) Request(r *Request) Size {
	prompt := 0
	for i := range r.Messages {
		prompt = add(prompt, e.message(&r.Messages[i]))
	}
	for i := range r.Tools {
		t := &r.Tools[i]
		prompt = add(prompt, e.Text(t.Name)+e.Text(t.Description)+e.Schema(t.Parameters.JSON))
	}
	if r.Format != nil {
		prompt = add(prompt, e.Schema(r.Format.Schema.JSON))
	}
	if len(r.Extra) > 0 {
		for _, name := range [...]string{"messages", "system", "input", "instructions"} {
			prompt = add(prompt, e.Content(ExtraJSON(r.Extra[name])))
		}
		for _, name := range [...]string{"tools", "response_format"} {
			prompt = add(prompt, e.Schema(ExtraJSON(r.Extra[name])))
		}
	}
	limit := max(r.count("max_tokens", r.MaxTokens), r.count("max_completion_tokens", r.MaxCompletionTokens), r.count("max_output_tokens", 0))
	return Size{Prompt: prompt, Limit: limit, Choices: r.Choices()}
}

// Choices returns how many choices r asks for; zero means one.
func (r *Request) Choices() int { return r.count("n", r.N) }

// count returns the whole number that will be sent under name.
func (r *Request) count(name string, field int) int {
	if v, replaced := r.Extra[name]; replaced {
		return Number(ExtraJSON(v))
	}
	return field
}

func add(a, b int) int { return min(a+b, maxTokens) }

func (e Estimator) message(m *Message) int {
	n := tokensPerMessage + e.Text(m.Content)
	for _, p := range m.Parts {
		switch {
		case p.ImageDetail == "low":
			n = add(n, tokensPerSmallImage)
		case p.ImageURL != "":
			n = add(n, tokensPerImage)
		default:
			n = add(n, e.Text(p.Text)+e.Content(p.Raw))
		}
	}
	for _, c := range m.ToolCalls {
		n = add(n, e.Text(c.Name)+e.Text(c.Arguments))
	}
	return n
}

// Schema estimates JSON that the model is shown as it is, names included: tools,
// schemas and the arguments of calls.
func (e Estimator) Schema(value []byte) int { return e.scan(value, true) }

// Content estimates the JSON of messages, parts or input, in any protocol. Media
// has a flat price, and signatures are free.
func (e Estimator) Content(value []byte) int { return e.scan(value, false) }

// scan adds up the strings, numbers and names of a JSON text, in one pass.
func (e Estimator) scan(text []byte, shown bool) int {
	n := 0
	for i := 0; i < len(text); {
		switch c := text[i]; {
		case c == '"':
			end := stringEnd(text, i)
			colon := skipSpace(text, end)
			if colon == len(text) || text[colon] != ':' {
				n = add(n, e.quoted(text[i:end]))
				i = end
				continue
			}
			start := skipSpace(text, colon+1)
			cost, size := e.member(text[i+1:end-1], text[start:], shown)
			n = add(n, cost)
			i = start + size
		case c == '-' || (c >= '0' && c <= '9'):
			n = add(n, 1) // input that is tokens already
			i = valueEnd(text, i)
		default:
			i++
		}
	}
	return n
}

// member prices a name. rest begins with its value, and size is how much of rest
// the price covers.
func (e Estimator) member(name, rest []byte, shown bool) (cost, size int) {
	if len(rest) == 0 {
		return 0, 0
	}
	if rest[0] == '"' && (string(name) == "role" || string(name) == "type") {
		return tokensPerMessage, stringEnd(rest, 0)
	}
	if shown {
		return 1, 0
	}
	switch string(name) {
	case "image_url", "input_audio", "file", "file_data", "video_url", "inlineData", "inline_data", "fileData":
		size = valueEnd(rest, 0)
		if string(Member(rest[:size], "detail")) == `"low"` {
			return tokensPerSmallImage, size
		}
		return tokensPerImage, size
	case "source": // of an image or a document, in Messages
		size = valueEnd(rest, 0)
		switch string(Member(rest[:size], "type")) {
		case `"base64"`, `"url"`, `"file"`:
			return tokensPerImage, size
		}
		return e.Schema(rest[:size]), size
	case "signature", "encrypted_content", "encrypted_index", "thoughtSignature", "thought_signature":
		return 0, valueEnd(rest, 0)
	case "input", "args", "arguments", "response": // a tool's, whose names are its own
		size = valueEnd(rest, 0)
		return e.Schema(rest[:size]), size
	}
	return 0, 0
}

// quoted estimates a JSON string, given with its quotes.
func (e Estimator) quoted(s []byte) int {
	if e != nil {
		return e.Text(String(s))
	}
	if len(s) < len(`""`) {
		return 0
	}
	inner := s[1 : len(s)-1]
	size := len(inner)
	runes := countRunes(inner)
	// Count each escape as the one character that it stands for.
	for {
		i := bytes.IndexByte(inner, '\\')
		if i < 0 || i+1 == len(inner) {
			return estimate(size, runes)
		}
		length, decoded := escape(inner[i:])
		size -= length - decoded
		runes -= length - 1
		inner = inner[i+length:]
	}
}

// escape returns the length of the escape that s begins with, and how many bytes
// of UTF-8 it stands for.
func escape(s []byte) (length, decoded int) {
	const unicodeLength = len(`\u0000`)
	if s[1] != 'u' || len(s) < unicodeLength {
		return 2, 1
	}
	switch hex := s[2:unicodeLength]; {
	case string(hex) < "0080":
		return unicodeLength, 1
	case string(hex) < "0800":
		return unicodeLength, 2
	}
	return unicodeLength, 3
}

// ExtraJSON returns the JSON of an entry of a request's Extra, or nil if the entry
// is nil or cannot be encoded.
func ExtraJSON(v any) jsontext.Value {
	if v == nil {
		return nil
	}
	var e Encoder
	e.Value("", v)
	return e.Buf
}
