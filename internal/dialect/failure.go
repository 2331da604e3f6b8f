package dialect

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// maxSearched is how much of a message is searched for its meaning.
const maxSearched = 8 << 10

// Failure is an error that a provider reported, in whatever shape.
type Failure struct {
	Code, Type, Message string
	Body                []byte

	fields map[string]any // the object that holds the message
	page   bool           // the body is not JSON
}

func (f *Failure) Error() string { return f.Message }

// ParseFailure reads an error body. It accepts anything: what is not JSON
// becomes the message.
func ParseFailure(body []byte) *Failure {
	f := &Failure{Body: append([]byte(nil), body...)}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	// A refused stream may come as an event, whatever its status.
	_, event, _ := bytes.Cut(body, []byte("data:"))
	event, _, _ = bytes.Cut(event, []byte("\n"))
	for _, text := range [][]byte{body, event} {
		var v any
		if json.Unmarshal(text, &v, Lenient) == nil {
			f.read(v)
			return f
		}
	}
	f.Message = pageText(string(body))
	f.page = true
	return f
}

// errorPaths lists where the error sits in a body. The last is the body itself.
var errorPaths = [][]any{
	{"error"},
	{0, "error"},            // Gemini
	{"x_groq", "error"},     // Groq streams
	{"choices", 0, "error"}, // OpenRouter
	{"response", "error"},   // Responses streams
	{"errors", 0},           // Cloudflare
	{},                      // older vLLM, Mistral, llama.cpp streams
}

func (f *Failure) read(body any) {
	if code := scalar(at(body, "base_resp", "status_code")); code != "" && code != "0" {
		f.Code = code
		f.Type = miniMax
		f.Message = scalar(at(body, "base_resp", "status_msg"))
		return
	}
	for _, path := range errorPaths {
		found := at(body, path...)
		if blank(found) {
			continue
		}
		switch e := found.(type) {
		case string:
			f.Message = e
			f.Code = scalar(at(body, "code"))
			if more := scalar(at(body, "message")); more != "" {
				f.Message += ": " + more
			}
			return
		case map[string]any:
			f.fields = e
			f.Code = cmp.Or(scalar(e["code"]), scalar(at(e, "details", "error_code")), scalar(e["error_code"])) // the second is Anthropic's
			f.Type = cmp.Or(scalar(e["type"]), scalar(e["status"]))
			f.Message = cmp.Or(describe(e["message"]), describe(e["detail"]), describe(e["msg"]), describe(e["Message"]), describe(e["error_msg"]))
			if raw := describe(at(e, "metadata", "raw")); raw != "" {
				f.Message += ": " + raw // OpenRouter's own message is only "Provider returned error"
			}
			return
		}
	}
}

// describe flattens a message that is an object or a list of validation errors.
// It leaves out their "input", which repeats the request.
func describe(v any) string {
	switch v := v.(type) {
	case []any:
		parts := make([]string, len(v))
		for i, item := range v {
			parts[i] = describe(item)
		}
		return strings.Join(parts, "; ")
	case map[string]any:
		text := cmp.Or(describe(v["msg"]), describe(v["message"]), describe(v["detail"]))
		if text == "" {
			b, _ := json.Marshal(v, json.Deterministic(true), Lenient)
			return string(b)
		}
		if loc, ok := v["loc"]; ok {
			return fmt.Sprintf("%v: %s", loc, text)
		}
		return text
	}
	return scalar(v)
}

// realStatus returns the status to class f by. An error inside a success often
// gives the real one in a field; without that it counts as 200.
func (f *Failure) realStatus(status int) int {
	if status >= http.StatusMultipleChoices {
		return status
	}
	for _, field := range []any{f.Code, f.fields["http_code"], f.fields["status_code"], f.fields["status"]} {
		n, err := strconv.Atoi(scalar(field))
		if err == nil && n >= 400 && n < 600 {
			return n
		}
	}
	return http.StatusOK
}

// codes returns, in plain form, every name that the provider gave the error.
func (f *Failure) codes() []string {
	codes := []string{
		f.Code,
		f.Type,
		scalar(at(f.fields, "details", "error_code")), // Anthropic
		scalar(at(f.fields, "innererror", "code")),    // Azure
	}
	for _, detail := range list(f.fields["details"]) {
		codes = append(codes, scalar(at(detail, "reason"))) // Google
	}
	for i, code := range codes {
		codes[i] = plainCode(code)
	}
	return codes
}

// evidence is the text that rules search, in lower case: the provider's own words
// in the message, and the details that some put beside it. The rest of the body
// may repeat the prompt.
func (f *Failure) evidence() string {
	lines := []string{ownWords(head(f.Message))}
	for _, detail := range list(f.fields["details"]) {
		for _, violation := range list(at(detail, "violations")) {
			lines = append(lines, "quotaid:"+scalar(at(violation, "quotaId")))
		}
	}
	if at(f.fields, "metadata", "flagged_input") != nil || at(f.fields, "metadata", "reasons") != nil {
		lines = append(lines, "flagged")
	}
	return strings.ToLower(strings.Join(lines, "\n"))
}

var (
	echoedInput  = re(`['"]input['"]: |input_value=`)
	quotedPhrase = re(`\B'[^' ]* [^']*'\B|\B"[^" ]* [^"]*"\B|` + "\\B`[^` ]* [^`]*`\\B")
	link         = re(`https?://[^\s#"']*[^\s#"'.,]`)
)

// ownWords removes from a message what it quotes of the request, so that a user's
// text cannot pass for a rejected key, and its links, which name pages about
// billing and rate limits whatever the error.
func ownWords(message string) string {
	message = strings.ReplaceAll(message, "%20", " ") // xAI has sent it escaped
	if echo := echoedInput.FindStringIndex(message); echo != nil {
		message = message[:echo[0]]
	}
	// With a brace it is a gateway's message, which quotes the provider's whole body.
	if !strings.Contains(message, "{") {
		message = quotedPhrase.ReplaceAllString(message, "''")
	}
	return link.ReplaceAllString(message, "")
}

func head(s string) string { return s[:min(len(s), maxSearched)] }

// pageText returns the title of an HTML page, or else the text on one line.
func pageText(s string) string {
	if _, rest, ok := strings.Cut(s, "<title>"); ok {
		s, _, _ = strings.Cut(rest, "</title>")
	}
	return strings.ToValidUTF8(strings.Join(strings.Fields(s), " "), "\ufffd")
}

// at follows names and indexes into decoded JSON, giving nil where they fail.
func at(v any, path ...any) any {
	for _, step := range path {
		switch step := step.(type) {
		case string:
			m, _ := v.(map[string]any)
			v = m[step]
		case int:
			l := list(v)
			if step >= len(l) {
				return nil
			}
			v = l[step]
		}
	}
	return v
}

func list(v any) []any {
	l, _ := v.([]any)
	return l
}

func scalar(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return ""
}
