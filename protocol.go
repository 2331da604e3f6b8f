package seawall

import (
	"fmt"
	"strconv"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/anthropic"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/gemini"
	"github.com/seawall-go/seawall/internal/wire/responses"
)

// A Protocol is the API that Chat and ChatStream speak. Requests, answers, chunks
// and errors are the same in each, and a conversation may move between them at any
// turn. A request that a protocol cannot express is not sent: it fails with an
// [ErrBadRequest] that names the field and also matches [errors.ErrUnsupported].
type Protocol int

const (
	// OpenAIChat is chat completions, which most providers and local servers offer.
	OpenAIChat Protocol = iota
	// OpenAIResponses is OpenAI's Responses API, which keeps a model's reasoning
	// between turns. Requests say "store": false unless their Extra says otherwise.
	OpenAIResponses
	// AnthropicMessages is Anthropic's own API. It needs a base URL, such as
	// "https://api.anthropic.com/v1", and reads no OPENAI_* variable. A request that
	// sets no limit on its answer gets one of 8,192 tokens. There is no Embed or Rerank.
	AnthropicMessages
)

var protocols = [...]struct {
	name string
	wire.Protocol
}{
	OpenAIChat:        {"OpenAIChat", chat.Protocol{}},
	OpenAIResponses:   {"OpenAIResponses", responses.Protocol{}},
	AnthropicMessages: {"AnthropicMessages", anthropic.Protocol{}},
}

// String returns the name of p's constant.
func (p Protocol) String() string {
	if p.check() != nil {
		return "Protocol(" + strconv.Itoa(int(p)) + ")"
	}
	return protocols[p].name
}

func (p Protocol) check() error {
	if p < 0 || int(p) >= len(protocols) {
		return fmt.Errorf("the Protocol is %d; use OpenAIChat, OpenAIResponses or AnthropicMessages", int(p))
	}
	return nil
}

func (p Protocol) wire() wire.Protocol { return protocols[p].Protocol }

// apiName returns CallInfo.API for a protocol, which may be nil.
func apiName(protocol wire.Checker) string {
	switch protocol.(type) {
	case anthropic.Protocol:
		return "anthropic"
	case gemini.Checker:
		return "gemini"
	}
	return "openai"
}

// WithProtocol sets the API that chat requests are sent in. The default is
// [OpenAIChat]. With [WithEndpoints], set each Endpoint's Protocol in its place.
// It does not apply to [Client.Transport], which goes by each request's path.
func WithProtocol(p Protocol) Option { return func(c *config) { c.given.protocol = &p } }

// WithPromptCache asks the provider to cache prompts where that must be asked for,
// which is under [AnthropicMessages]. It marks the tools, the system prompt and the
// conversation so far, unless the request has marks of its own. Writing to the cache
// costs more than plain input and reading costs much less, so it pays when prompts
// repeat within minutes; see Usage.CacheWriteTokens and Usage.CachedTokens.
func WithPromptCache() Option { return func(c *config) { c.promptCache = true } }

// takesTexts reports whether t may be asked to embed or to rerank.
func (t *target) takesTexts() bool { return t.endpoint.protocol != AnthropicMessages }

// checkTakesTexts refuses a call of the named method if no endpoint has it.
func (c *config) checkTakesTexts(method string) error {
	for _, e := range c.endpoints {
		if e.protocol != AnthropicMessages {
			return nil
		}
	}
	err := wire.Unsupported(AnthropicMessages.String(), method, "use a client of a provider that offers it")
	return &Error{Err: badRequest("%w", err)}
}
