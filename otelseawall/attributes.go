package otelseawall

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/seawall-go/seawall"
)

const (
	attemptKey   = attribute.Key("seawall.attempt")
	durationKey  = attribute.Key("seawall.duration")
	requestIDKey = attribute.Key("seawall.request_id")
	stateKey     = attribute.Key("seawall.breaker.state")
)

// maxName is the most bytes of a name or an id that are recorded.
const maxName = 256

// clip returns at most limit bytes of s, as UTF-8: an exporter drops a whole batch
// for one string that is not.
func clip(s string, limit int) string {
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}

func appendText(attrs []attribute.KeyValue, key attribute.Key, s string) []attribute.KeyValue {
	if s == "" {
		return attrs
	}
	return append(attrs, key.String(clip(s, maxName)))
}

func appendCount(attrs []attribute.KeyValue, key attribute.Key, n int) []attribute.KeyValue {
	if n == 0 {
		return attrs
	}
	return append(attrs, key.Int(n))
}

func operation(c seawall.CallInfo) attribute.KeyValue {
	if c.Operation == "responses" {
		return semconv.GenAIOperationNameChat
	}
	return semconv.GenAIOperationNameKey.String(c.Operation)
}

func errorType(err error) []attribute.KeyValue {
	return appendText(nil, semconv.ErrorTypeKey, seawall.ErrorKind(err))
}

func targetAttrs(host, model string) []attribute.KeyValue {
	u := url.URL{Host: host}
	port, _ := strconv.Atoi(u.Port()) // zero if there is none
	attrs := appendText(nil, semconv.ServerAddressKey, u.Hostname())
	return appendText(appendCount(attrs, semconv.ServerPortKey, port), semconv.GenAIRequestModelKey, model)
}

func requestAttrs(c seawall.CallInfo) (attrs []attribute.KeyValue) {
	if c.Stream {
		attrs = append(attrs, semconv.GenAIRequestStream(true))
	}
	r := c.Request
	if r == nil {
		return attrs
	}
	attrs = appendCount(attrs, semconv.GenAIRequestMaxTokensKey, cmp.Or(r.MaxCompletionTokens, r.MaxTokens))
	if r.N > 1 {
		attrs = append(attrs, semconv.GenAIRequestChoiceCount(r.N))
	}
	for key, value := range map[attribute.Key]*float64{
		semconv.GenAIRequestTemperatureKey: r.Temperature, semconv.GenAIRequestTopPKey: r.TopP,
		semconv.GenAIRequestPresencePenaltyKey: r.PresencePenalty, semconv.GenAIRequestFrequencyPenaltyKey: r.FrequencyPenalty,
	} {
		if value != nil {
			attrs = append(attrs, key.Float64(*value))
		}
	}
	if r.Seed != nil {
		attrs = append(attrs, semconv.GenAIRequestSeedKey.Int64(*r.Seed))
	}
	if r.ResponseFormat != nil {
		attrs = append(attrs, semconv.GenAIOutputTypeJSON)
	}
	return attrs
}

func resultAttrs(e seawall.CallEvent) []attribute.KeyValue {
	attrs := append(errorType(e.Err), attribute.Int("seawall.attempts", e.Meta.Attempts))
	attrs = appendText(attrs, requestIDKey, e.Meta.RequestID)
	attrs = appendCount(attrs, semconv.GenAIUsageInputTokensKey, e.Usage.PromptTokens)
	attrs = appendCount(attrs, semconv.GenAIUsageOutputTokensKey, e.Usage.CompletionTokens)
	attrs = appendCount(attrs, semconv.GenAIUsageCacheReadInputTokensKey, e.Usage.CachedTokens)
	attrs = appendCount(attrs, semconv.GenAIUsageReasoningOutputTokensKey, e.Usage.ReasoningTokens)
	r := e.Response
	if r == nil {
		return attrs
	}
	reasons := make([]string, len(r.Choices))
	for i, c := range r.Choices {
		reasons[i] = clip(c.FinishReason, maxName)
	}
	attrs = appendText(attrs, semconv.GenAIResponseIDKey, r.ID)
	attrs = appendText(attrs, semconv.GenAIResponseModelKey, r.Model)
	return append(attrs, semconv.GenAIResponseFinishReasons(reasons...))
}
