// Package chat is OpenAI's chat completions protocol, as the many servers that
// copy it speak it. Its JSON is also the public form of requests and messages.
package chat

import "net/http"

// Protocol implements wire.Protocol.
type Protocol struct{}

// Path implements wire.Protocol.
func (Protocol) Path() string { return "chat/completions" }

// Authorize implements wire.Protocol.
func (Protocol) Authorize(h http.Header, key string) {
	if key != "" {
		h.Set("Authorization", "Bearer "+key)
	}
}
