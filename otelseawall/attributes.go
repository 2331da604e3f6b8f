package otelseawall

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/seawall-go/seawall"
)

const (
	attemptKey   = attribute.Key("seawall.attempt")
	costKey      = attribute.Key("seawall.cost")
	estimatedKey = attribute.Key("seawall.cost.estimated")
	endpointKey  = attribute.Key("seawall.endpoint")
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

func errorType(err error) []attribute.KeyValue {
	return appendText(nil, errorTypeKey, seawall.ErrorKind(err))
}

func requestAttrs(c seawall.CallInfo) (attrs []attribute.KeyValue) {
	if c.Stream {
		attrs = append(attrs, streamKey.Bool(true))
	}
	r := c.Request
	if r == nil {
		return attrs
	}
	attrs = appendCount(attrs, maxTokensKey, cmp.Or(r.MaxCompletionTokens, r.MaxTokens))
	if r.N > 1 {
		attrs = append(attrs, choiceCountKey.Int(r.N))
	}
	for key, value := range map[attribute.Key]*float64{
		temperatureKey: r.Temperature, topPKey: r.TopP,
		presencePenaltyKey: r.PresencePenalty, frequencyPenaltyKey: r.FrequencyPenalty,
	} {
		if value != nil {
			attrs = append(attrs, key.Float64(*value))
		}
	}
	if r.Seed != nil {
		attrs = append(attrs, seedKey.Int64(*r.Seed))
	}
	if r.ResponseFormat != nil {
		attrs = append(attrs, outputTypeKey.String("json"))
	}
	return attrs
}

func resultAttrs(e seawall.CallEvent) []attribute.KeyValue {
	attrs := append(errorType(e.Err), attribute.Int("seawall.attempts", e.Meta.Attempts))
	attrs = appendText(attrs, requestIDKey, e.Meta.RequestID)
	attrs = appendCount(attrs, inputUsageKey, e.Usage.PromptTokens)
	attrs = appendCount(attrs, outputUsageKey, e.Usage.CompletionTokens)
	attrs = appendCount(attrs, cacheReadUsageKey, e.Usage.CachedTokens)
	attrs = appendCount(attrs, reasoningUsageKey, e.Usage.ReasoningTokens)
	attrs = appendCount(attrs, cacheWriteUsageKey, e.Usage.CacheWriteTokens)
	attrs = appendText(attrs, responseModelKey, e.ResponseModel)
	if e.Cost > 0 {
		attrs = append(attrs, costKey.Float64(e.Cost), estimatedKey.Bool(e.CostEstimated))
	}
	r := e.Response
	if r == nil {
		return attrs
	}
	reasons := make([]string, len(r.Choices))
	for i, c := range r.Choices {
		reasons[i] = clip(c.FinishReason, maxName)
	}
	attrs = appendText(attrs, responseIDKey, r.ID)
	return append(attrs, finishReasonsKey.StringSlice(reasons))
}
