// Package responses is OpenAI's Responses protocol. Requests carry the whole
// conversation and ask the server to store nothing.
package responses

import (
	"net/http"

	"github.com/seawall-go/seawall/internal/wire/chat"
)

const (
	// name is how errors call the protocol.
	name = "OpenAIResponses"
	// storedName marks the blocks of a stored conversation, and cannot change.
	storedName = "responses"
)

// Protocol implements wire.Protocol.
type Protocol struct{}

// Path implements wire.Protocol.
func (Protocol) Path() string { return "responses" }

// Authorize implements wire.Protocol.
func (Protocol) Authorize(h http.Header, key string) { chat.Protocol{}.Authorize(h, key) }
