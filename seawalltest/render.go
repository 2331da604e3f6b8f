package seawalltest

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const defaultModel = "test-model"

type object = map[string]any

// A body is a reply's bytes. A plain body is one chunk. A stream's opening goes
// out with its first chunk, and its closing with the last.
type body struct {
	opening string
	chunks  []chunk
	closing string
	tokens  int // sets the service time

	opensAtOnce bool // with keep-alives, the opening goes ahead of them
}

type chunk struct {
	data   string
	tokens int // it is sent once so many of the answer's are made
}

// halved cuts a plain body in two, for a Break to come between.
func (b body) halved() body {
	whole := b.chunks[0]
	middle := len(whole.data) / 2
	b.chunks = []chunk{{whole.data[:middle], whole.tokens}, {whole.data[middle:], whole.tokens}}
	return b
}

// verbatim is the body of a stream whose events are given, each as one token.
func verbatim(stream string) body {
	var b body
	for event := range strings.SplitAfterSeq(stream, "\n\n") {
		if event != "" {
			b.tokens++
			b.chunks = append(b.chunks, chunk{event, b.tokens})
		}
	}
	return b
}

func encode(v any) string {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // only this package's own values are encoded
	}
	return string(data)
}

func plain(v any, tokens int) body { return body{chunks: []chunk{{encode(v), tokens}}, tokens: tokens} }

func dataEvent(v any) string { return "data: " + encode(v) + "\n\n" }

// namedEvent is an event whose type is both its name and a field of its data.
func namedEvent(kind string, fields object) string {
	fields["type"] = kind
	return "event: " + kind + "\n" + dataEvent(fields)
}

// render returns the bytes of a reply, in the protocol of the call.
func render(c *call, r Reply) body {
	failsInside := r.Break == FailEarly || r.Break == FailMidway
	switch {
	case r.Body != "" && c.Stream && !r.failed():
		return verbatim(r.Body)
	case r.Body != "":
		return body{chunks: []chunk{{data: r.Body}}}
	case r.failed():
		message := fmt.Sprintf("Simulated %d %s.", r.Status, http.StatusText(r.Status))
		return plain(c.vendor.errorBody(c, problem{status: r.Status, message: message, wait: r.RetryAfter}), 0)
	case failsInside && !c.Stream:
		return plain(c.vendor.errorBody(c, c.vendor.overloaded), 0)
	}
	b := c.api.render(c, r)
	if len(b.chunks) == 0 {
		b.chunks = []chunk{{}} // an empty answer takes its Delay too
	}
	return b
}

var modelsAPI = &api{vendor: openAI, render: modelList}

func modelList(c *call, _ Reply) body {
	names := c.served
	if len(names) == 0 {
		names = []string{defaultModel}
	}
	var data []object
	for _, name := range names {
		data = append(data, object{"id": name, "object": "model", "created": 0, "owned_by": "seawalltest"})
	}
	return plain(object{"object": "list", "data": data}, 0)
}

// An eventStream builds the body of a protocol that has events around its output.
// Each of those goes out with the next output, or else in the closing.
type eventStream struct{ body }

func newEventStream(a answer, opening string) *eventStream {
	return &eventStream{body{opening: opening, opensAtOnce: true, tokens: a.tokens}}
}

func (s *eventStream) add(event string) { s.closing += event }

func (s *eventStream) output(event string, p piece) {
	s.chunks = append(s.chunks, chunk{s.closing + event, p.tokens})
	s.closing = ""
}

// signature stands for the opaque state that comes with a model's reasoning.
func (c *call) signature() string {
	return base64.StdEncoding.EncodeToString([]byte("signature of " + c.ID))
}
