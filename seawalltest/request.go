package seawalltest

import (
	"cmp"
	"errors"
	"fmt"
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
	Messages  []Message // of a chat or Responses call
	Prompt    string    // the last user message
	Input     []string  // of an embeddings call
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
	endpoint     string
	includeUsage bool
	base64       bool
	dimensions   int
	promptTokens int
	malformed    error
	recorded     *Request // guarded by Server.mu
}

const (
	chatPath      = "/chat/completions"
	responsesPath = "/responses"
	embedPath     = "/embeddings"
	modelsPath    = "/models"
)

func readCall(r *http.Request) *call {
	c := &call{Request: Request{Method: cmp.Or(r.Method, http.MethodGet), Path: r.URL.Path, Header: r.Header.Clone()}}
	for _, path := range []string{chatPath, responsesPath, embedPath, modelsPath} {
		if strings.HasSuffix(c.Path, path) && (c.Method == http.MethodGet) == (path == modelsPath) {
			c.endpoint = path
		}
	}
	if r.Body != nil {
		c.Body, c.malformed = io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
		_ = r.Body.Close() // all of it has been read
	}
	if c.malformed == nil && c.endpoint != "" && c.endpoint != modelsPath {
		c.malformed = c.parse()
	}
	return c
}

func (c *call) parse() error {
	var body struct {
		Model         string `json:"model"`
		Messages      any    `json:"messages"`
		Input         any    `json:"input"`
		Stream        bool   `json:"stream"`
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		MaxTokens           int    `json:"max_tokens"`
		MaxCompletionTokens int    `json:"max_completion_tokens"`
		MaxOutputTokens     int    `json:"max_output_tokens"`
		Dimensions          int    `json:"dimensions"`
		EncodingFormat      string `json:"encoding_format"`
	}
	if err := json.Unmarshal(c.Body, &body, jsontext.AllowInvalidUTF8(true)); err != nil {
		return err
	}
	c.Model, c.Stream, c.includeUsage = body.Model, body.Stream && c.endpoint != embedPath, body.StreamOptions.IncludeUsage
	c.MaxTokens = cmp.Or(body.MaxTokens, body.MaxCompletionTokens, body.MaxOutputTokens)
	c.dimensions, c.base64 = cmp.Or(body.Dimensions, defaultDimensions), body.EncodingFormat == "base64"
	if c.MaxTokens < 0 || c.MaxTokens > maxTokens {
		return errors.New("max_tokens is out of range")
	}
	if c.dimensions < 0 || c.dimensions > maxDimensions {
		return fmt.Errorf("dimensions must be between 1 and %d", maxDimensions)
	}

	switch c.endpoint {
	case chatPath:
		c.Messages = messages(body.Messages)
	case responsesPath:
		c.Messages = messages(body.Input)
	case embedPath:
		for _, item := range list(body.Input) {
			text, ok := item.(string)
			if !ok {
				return errors.New("input must be a string or a list of strings")
			}
			c.Input = append(c.Input, text)
		}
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

func messages(v any) []Message {
	var ms []Message
	for _, item := range list(v) {
		fields, ok := item.(object)
		if !ok {
			fields = object{"role": "user", "content": item}
		}
		var content strings.Builder
		for _, part := range list(fields["content"]) {
			if typed, ok := part.(object); ok {
				part = typed["text"]
			}
			text, _ := part.(string)
			content.WriteString(text)
		}
		role, _ := fields["role"].(string)
		id, _ := fields["tool_call_id"].(string)
		ms = append(ms, Message{Role: role, Content: content.String(), ToolCallID: id})
	}
	return ms
}
