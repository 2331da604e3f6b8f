package otelseawall

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/seawall-go/seawall"
)

// The names of the semantic conventions are spelled out here. Their Go package comes
// only with recent releases of OpenTelemetry, which it would force on every user.
const (
	schemaURL = "https://opentelemetry.io/schemas/1.41.0"

	errorTypeKey     = attribute.Key("error.type")
	statusCodeKey    = attribute.Key("http.response.status_code")
	serverAddressKey = attribute.Key("server.address")
	serverPortKey    = attribute.Key("server.port")

	operationKey      = attribute.Key("gen_ai.operation.name")
	providerKey       = attribute.Key("gen_ai.provider.name")
	inputMessagesKey  = attribute.Key("gen_ai.input.messages")
	outputMessagesKey = attribute.Key("gen_ai.output.messages")
	outputTypeKey     = attribute.Key("gen_ai.output.type")
	tokenTypeKey      = attribute.Key("gen_ai.token.type")

	choiceCountKey      = attribute.Key("gen_ai.request.choice.count")
	frequencyPenaltyKey = attribute.Key("gen_ai.request.frequency_penalty")
	maxTokensKey        = attribute.Key("gen_ai.request.max_tokens")
	requestModelKey     = attribute.Key("gen_ai.request.model")
	presencePenaltyKey  = attribute.Key("gen_ai.request.presence_penalty")
	seedKey             = attribute.Key("gen_ai.request.seed")
	streamKey           = attribute.Key("gen_ai.request.stream")
	temperatureKey      = attribute.Key("gen_ai.request.temperature")
	topPKey             = attribute.Key("gen_ai.request.top_p")

	finishReasonsKey = attribute.Key("gen_ai.response.finish_reasons")
	responseIDKey    = attribute.Key("gen_ai.response.id")
	responseModelKey = attribute.Key("gen_ai.response.model")
	firstChunkKey    = attribute.Key("gen_ai.response.time_to_first_chunk")

	cacheWriteUsageKey = attribute.Key("gen_ai.usage.cache_creation.input_tokens")
	cacheReadUsageKey  = attribute.Key("gen_ai.usage.cache_read.input_tokens")
	inputUsageKey      = attribute.Key("gen_ai.usage.input_tokens")
	outputUsageKey     = attribute.Key("gen_ai.usage.output_tokens")
	reasoningUsageKey  = attribute.Key("gen_ai.usage.reasoning.output_tokens")

	// other is the value for what is outside a known set.
	other = "_OTHER"
)

// operationName returns the conventions' name for c's operation. They have none for
// reranking, and allow a name of one's own.
func operationName(c seawall.CallInfo) string {
	if c.Operation == "responses" {
		return "chat"
	}
	return c.Operation
}

// providerName returns the conventions' name for the maker of c's API.
func providerName(c seawall.CallInfo) string {
	switch {
	case c.API == "anthropic":
		return "anthropic"
	case c.API == "gemini" && strings.HasSuffix(c.Host, "aiplatform.googleapis.com"):
		return "gcp.vertex_ai"
	case c.API == "gemini":
		return "gcp.gemini"
	}
	return "openai"
}
