package seawalltest

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxBody is above what any provider takes in one request.
const maxBody = 128 << 20

// maxTokens is the largest max_tokens that a request may have.
const maxTokens = 1 << 30

// A Request is what the provider received.
type Request struct {
	ID           string // sent back as the answer's id and as X-Request-Id
	Method, Path string
	Header       http.Header
	Body         []byte

	Model     string
	Messages  []Message // in the roles of chat, whatever the protocol
	Prompt    string    // the last user message, or a rerank call's query
	Input     []string  // the texts to embed or to rerank
	Stream    bool
	MaxTokens int // under any of its names

	// Started is when the request got a slot, and Service for how long. Both
	// are zero until then, and so always in Options.Answer.
	Arrived, Started time.Time
	Service          time.Duration
}

// A Message is one turn of a conversation. Content joins its text parts.
type Message struct{ Role, Content, ToolCallID string }

// A call is a Request with the details that only the server needs.
type call struct {
	Request
	api          *api // nil for an unknown URL
	vendor       *vendor
	served       []string // Options.Models
	promptTokens int
	malformed    error
	recorded     *Request // guarded by Server.mu

	includeUsage bool // chat
	textOnly     bool // Responses
	base64       bool // embeddings
	dimensions   int  // embeddings
	topN         int  // rerank
}

func (c *call) model() string { return cmp.Or(c.Model, defaultModel) }

func readCall(r *http.Request) *call {
	c := &call{Request: Request{Method: cmp.Or(r.Method, http.MethodGet), Path: r.URL.Path, Header: r.Header.Clone()}}
	c.route()
	if r.Body != nil {
		c.Body, c.malformed = io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
		_ = r.Body.Close() // all of it has been read
	}
	switch {
	case c.malformed != nil || c.api == nil || c.api == modelsAPI:
	case c.api == geminiAPI && c.Stream && r.URL.Query().Get("alt") != "sse":
		c.malformed = errors.New("only server-sent events are simulated; add ?alt=sse")
	default:
		c.malformed = c.parse()
	}
	return c
}

func (c *call) parse() error {
	if err := c.api.parse(c); err != nil {
		return err
	}
	if c.MaxTokens < 0 || c.MaxTokens > maxTokens {
		return errors.New("max_tokens is out of range")
	}
	if len(c.Messages)+len(c.Input) == 0 {
		return errors.New("there are no messages and no input")
	}
	for _, m := range c.Messages {
		if m.Role == "user" {
			c.Prompt = m.Content
		}
	}
	return nil
}

func (c *call) decode(v any) error { return json.Unmarshal(c.Body, v, jsontext.AllowInvalidUTF8(true)) }

// addSystem records instructions that a protocol sends apart from the messages.
func (c *call) addSystem(text string) {
	if text != "" && len(c.Messages) > 0 {
		c.Messages = slices.Insert(c.Messages, 0, Message{Role: "system", Content: text})
	}
}

// addTurn records a turn whose tool results are among its parts. As in chat,
// each result is a message of its own.
func (c *call) addTurn(role, text string, results []Message) {
	c.Messages = append(c.Messages, results...)
	if text != "" || len(results) == 0 {
		c.Messages = append(c.Messages, Message{Role: role, Content: text})
	}
}

// countTokens sets the size of the prompt. count may be nil.
func (c *call) countTokens(count func(string) int) {
	texts := slices.Clone(c.Input)
	for _, m := range c.Messages {
		texts = append(texts, m.Content)
	}
	text := strings.Join(texts, "")
	c.promptTokens = (len(text) + 3) / 4
	if count != nil {
		c.promptTokens = max(count(text), 0)
	}
}

// list reads a field that holds either one item or a list of them.
func list(v any) []any {
	if items, ok := v.([]any); ok || v == nil {
		return items
	}
	return []any{v}
}

// textOf joins the text of a string, or of a list of parts.
func textOf(content any) string {
	var texts []string
	for _, part := range list(content) {
		if fields, ok := part.(object); ok {
			part = fields["text"]
		}
		text, _ := part.(string)
		texts = append(texts, text)
	}
	return strings.Join(texts, "")
}

func stringAt(fields object, name string) string {
	s, _ := fields[name].(string)
	return s
}
