// Package anthropic is Anthropic's Messages protocol.
package anthropic

import (
	"net/http"

	"github.com/seawall-go/seawall/internal/wire"
)

const (
	// name is how errors call the protocol.
	name = "AnthropicMessages"
	// storedName marks the blocks of a stored conversation, and cannot change.
	storedName = "messages"
	// version is the older of the two that are served. The newer refuses any
	// temperature.
	version = "2023-06-01"
)

// Protocol implements wire.Protocol.
type Protocol struct{}

// Path implements wire.Protocol.
func (Protocol) Path() string { return "messages" }

// Authorize implements wire.Protocol.
func (Protocol) Authorize(h http.Header, key string) {
	h.Set("Anthropic-Version", version)
	if key != "" {
		h.Set("X-Api-Key", key)
	}
}

// IsError reports whether body is an error in this protocol's form.
func IsError(body []byte) bool { return wire.String(wire.Member(body, "type")) == "error" }
