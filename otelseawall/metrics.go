package otelseawall

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// The bucket boundaries that the GenAI conventions advise.
var (
	secondBuckets = metric.WithExplicitBucketBoundaries(powers(0.01, 2)...)
	tokenBuckets  = metric.WithExplicitBucketBoundaries(powers(1, 4)...)
)

func powers(first, factor float64) []float64 {
	bounds := make([]float64, 14)
	for i := range bounds {
		bounds[i] = first
		first *= factor
	}
	return bounds
}

type instruments struct {
	duration, firstChunk, attempts, waits            metric.Float64Histogram
	tokens                                           metric.Int64Histogram
	retries, shed, hedges, breakerChanges, fallbacks metric.Int64Counter
	cost                                             metric.Float64Counter
}

func newInstruments(m metric.Meter) (*instruments, error) {
	tokens, tokensErr := m.Int64Histogram("gen_ai.client.token.usage", metric.WithUnit("{token}"),
		metric.WithDescription("Number of input and output tokens used."), tokenBuckets)
	cost, costErr := m.Float64Counter("seawall.cost", metric.WithUnit("{currency}"),
		metric.WithDescription("What calls have cost over all their attempts, in the currency of the prices."))
	errs := []error{tokensErr, costErr}
	seconds := func(name, about string) metric.Float64Histogram {
		h, err := m.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(about), secondBuckets)
		errs = append(errs, err)
		return h
	}
	counter := func(name, unit, about string) metric.Int64Counter {
		c, err := m.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(about))
		errs = append(errs, err)
		return c
	}
	all := &instruments{
		tokens:   tokens,
		cost:     cost,
		duration: seconds("gen_ai.client.operation.duration", "GenAI operation duration."),
		firstChunk: seconds("gen_ai.client.operation.time_to_first_chunk", "Time to receive the first chunk, measured from when "+
			"the client issues the generation request to when the first chunk is received in the response stream."),
		attempts:       seconds("seawall.attempt.duration", "Time of each request to the provider."),
		waits:          seconds("seawall.wait.duration", "Time spent waiting before a request was sent, by its reason."),
		retries:        counter("seawall.retries", "{retry}", "Retries, by the error before them."),
		shed:           counter("seawall.shed", "{request}", "Requests that the client refused to send."),
		hedges:         counter("seawall.hedges", "{request}", "Second requests sent beside slow ones."),
		breakerChanges: counter("seawall.breaker.changes", "{change}", "Changes of a breaker, by its new state."),
		fallbacks:      counter("seawall.fallbacks", "{fallback}", "Times that a chain or a cache turned to another source."),
	}
	return all, errors.Join(errs...)
}
