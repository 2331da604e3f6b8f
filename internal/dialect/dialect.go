// Package dialect holds all that is known about how OpenAI-compatible
// providers differ: the shapes of their replies and errors, what their error
// codes mean, and how they ask a client to wait. It does no I/O.
package dialect

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The decoders return a [*Failure] for an error that the provider reported,
// and otherwise one of these, wrapped.
var (
	// ErrIncomplete means that the reply ended before the answer did.
	ErrIncomplete = errors.New("the reply ended early")
	// ErrGarbled means that an event of a stream could not be parsed.
	ErrGarbled = errors.New("unreadable stream event")
	// ErrMalformed means that the reply is not what the endpoint should send.
	ErrMalformed = errors.New("unexpected reply")
)

// Lenient reads JSON as it occurs on the wire, where text is cut inside a
// character and relays add a field that is already there.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

var embedBatchSizes = []struct {
	hostSuffix string
	size       int
}{
	{"api.openai.com", 2048},
	{".aliyuncs.com", 10},
}

// EmbedBatchSize returns how many inputs host takes in one embedding request.
func EmbedBatchSize(host string) int {
	for _, e := range embedBatchSizes {
		if strings.HasSuffix(host, e.hostSuffix) {
			return e.size
		}
	}
	return 100 // Gemini's limit, and safe for most others
}

// PublicModelList reports whether a server that sent h lists its models
// without checking the key.
func PublicModelList(host string, h http.Header) bool {
	return host == "openrouter.ai" || strings.HasPrefix(h.Get("Server"), "llama.cpp")
}

// requestIDHeaders are in canonical form, to index a header without allocating.
var requestIDHeaders = []string{"X-Request-Id", "Request-Id", "Apim-Request-Id", "X-Oneapi-Request-Id"}

// RequestID returns the provider's name for a request, or "".
func RequestID(h http.Header) string {
	for _, name := range requestIDHeaders {
		if v := h[name]; len(v) > 0 {
			return v[0]
		}
	}
	return ""
}
