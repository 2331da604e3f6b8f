// Package wire holds what the protocols have in common: requests and replies in a
// neutral form, the [Protocol] interface, the JSON helpers and the token estimate.
// Each subpackage is one protocol. None of them does I/O or keeps state between
// calls: where a request goes is the [Target] argument.
//
// The decoders return a *dialect.Failure for an error that the provider reported,
// sse.ErrTooLarge for a stream past its limit, and otherwise one of package
// dialect's errors, wrapped.
package wire

import (
	"net/http"
	"net/url"

	"github.com/seawall-go/seawall/internal/sse"
)

// A Checker follows someone else's exchange in one protocol, for Transport.
type Checker interface {
	// Describe reads what the defenses need from a request. It accepts any body:
	// what is wrong with one is for the provider to say.
	Describe(u *url.URL, body []byte, e Estimator) Description
	// Inspect looks in a whole reply for an error. It returns the usage beside one too,
	// since a failed answer may be billed. It accepts shapes that Decode would not, and
	// may accept an empty answer.
	Inspect(body []byte) (Usage, error)
	// NewStream returns a reader for the events of one streamed reply.
	NewStream(StreamOptions) Stream
}

// A Protocol also makes requests and reads their answers, for the typed calls.
// Its methods are safe for concurrent use.
type Protocol interface {
	Checker
	// Path is what follows the base URL, without a leading slash.
	Path() string
	// Authorize sets the headers that the protocol requires, and the key unless it
	// is empty.
	Authorize(h http.Header, key string)
	// Encode returns the body that asks to for r, which it does not modify. If the
	// protocol cannot express r, the error names the field and matches
	// errors.ErrUnsupported.
	Encode(r *Request, to Target) ([]byte, error)
	// Decode reads a whole reply that came from the given target.
	Decode(body []byte, from Target) (Reply, error)
}

// A Target is where one attempt goes, as far as its bytes depend on that.
type Target struct {
	// Origin names the endpoint's account. A message's [Private] part goes only to
	// the origin that made it. It holds no credential, since it is stored.
	Origin string
	// Model is the endpoint's own name for the model.
	Model string
	// Quirks are the server's known departures from its protocol.
	Quirks Quirks
	// PromptCache asks for caching, where it must be asked for.
	PromptCache bool
	// AnswerLimit is the request's limit on the answer's tokens, or 0. It shows a cut
	// answer where the server does not say so.
	AnswerLimit int
}

// StreamOptions say how to follow one stream.
type StreamOptions struct {
	From Target
	// Choices is how many choices were asked for; zero means one.
	Choices int
	// Limit bounds the bytes that the stream may make its reader remember.
	Limit int
	// Relayed says that the stream is only checked: Take returns nothing.
	Relayed bool
}

// A Stream follows the events of one streamed reply. It belongs to one goroutine.
// Embedding an [Output] provides Take, Head and Usage.
type Stream interface {
	// Event reads one event. output is false for an event that is no progress on
	// the answer, and last is true for the one that closes the stream.
	Event(sse.Event) (output, last bool, err error)
	// End is called once no more events will come, and returns an error unless
	// the answer was whole.
	End() error
	// Take returns the deltas since it was last called. Call it after an Event that
	// was output, and after End. The slice is valid until the next Event or End.
	Take() []Delta
	// Head returns what is known so far of the reply as a whole.
	Head() Head
	// Usage returns the latest token counts.
	Usage() Usage
}
