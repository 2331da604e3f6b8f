package seawalltest

import (
	"net/http"
	"strings"
)

// An api is one kind of request, with its reply.
type api struct {
	vendor *vendor
	parse  func(*call) error // fills in the call from its Body
	render func(*call, Reply) body

	// For streams. The defaults are an SSE comment, and the vendor's error body
	// as the data of an event.
	ping       string
	errorEvent func(*call) string
}

// routes lists the POST requests by how their paths end.
var routes = []struct {
	suffix       string
	api          *api
	modelFollows string // if set, the model is in the path, after this
	stream       bool
}{
	{suffix: "/chat/completions", api: chatAPI},
	{suffix: "/responses", api: responsesAPI},
	{suffix: "/embeddings", api: embedAPI},
	{suffix: "/rerank", api: rerankAPI},
	{suffix: "/messages", api: messagesAPI},
	{suffix: ":rawPredict", api: messagesAPI, modelFollows: "/models/"},
	{suffix: ":streamRawPredict", api: messagesAPI, modelFollows: "/models/", stream: true},
	{suffix: "/invoke", api: messagesAPI, modelFollows: "/model/"},
	{suffix: ":generateContent", api: geminiAPI, modelFollows: "/models/"},
	{suffix: ":streamGenerateContent", api: geminiAPI, modelFollows: "/models/", stream: true},
}

// route sets what the method and the path say.
func (c *call) route() {
	c.vendor = openAI
	if c.Method == http.MethodGet {
		if strings.HasSuffix(c.Path, "/models") {
			c.api = modelsAPI
		}
		return
	}
	for _, r := range routes {
		rest, ok := strings.CutSuffix(c.Path, r.suffix)
		if !ok {
			continue
		}
		c.api = r.api
		c.vendor = r.api.vendor
		c.Stream = r.stream
		if r.modelFollows != "" {
			_, c.Model, _ = strings.Cut(rest, r.modelFollows)
		}
		return
	}
}

// streamError returns the event that ends a stream whose provider is overloaded.
func (c *call) streamError() string {
	if c.api.errorEvent != nil {
		return c.api.errorEvent(c)
	}
	return dataEvent(c.vendor.errorBody(c, c.vendor.overloaded))
}
