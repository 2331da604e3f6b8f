package otelseawall

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.41.0/genaiconv"

	"github.com/seawall-go/seawall"
)

// The bucket boundaries that the GenAI conventions advise.
var (
	secondBuckets = metric.WithExplicitBucketBoundaries(powers(0.01, 2)...)
	tokenBuckets  = metric.WithExplicitBucketBoundaries(powers(1, 4)...)
)

func powers(first, factor float64) []float64 {
	bounds := make([]float64, 14)
	for i := range bounds {
		bounds[i], first = first, first*factor
	}
	return bounds
}

type instruments struct {
	duration, firstChunk, attempts, waits            metric.Float64Histogram
	tokens                                           metric.Int64Histogram
	retries, shed, hedges, breakerChanges, fallbacks metric.Int64Counter
}

func newInstruments(m metric.Meter) (*instruments, error) {
	duration, err1 := genaiconv.NewClientOperationDuration(m, secondBuckets)
	firstChunk, err2 := genaiconv.NewClientOperationTimeToFirstChunk(m, secondBuckets)
	tokens, err3 := genaiconv.NewClientTokenUsage(m, tokenBuckets)
	errs := []error{err1, err2, err3}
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
		duration: duration.Inst(), firstChunk: firstChunk.Inst(), tokens: tokens.Inst(),
		attempts:       seconds("seawall.attempt.duration", "Time of each request to the provider."),
		waits:          seconds("seawall.wait.duration", "Time spent waiting for a slot, a quota or a cooldown."),
		retries:        counter("seawall.retries", "{retry}", "Retries, by the error before them."),
		shed:           counter("seawall.shed", "{request}", "Requests that the client refused to send."),
		hedges:         counter("seawall.hedges", "{request}", "Second requests sent beside slow ones."),
		breakerChanges: counter("seawall.breaker.changes", "{change}", "Changes of a breaker, by its new state."),
		fallbacks:      counter("seawall.fallbacks", "{fallback}", "Times that a chain or a cache turned to another source."),
	}
	return all, errors.Join(errs...)
}

// RegisterStats reports the present state of c as gauges, each time that metrics
// are collected, until the registration is undone. The attribute seawall.client
// holds name, which must differ between clients. Of o it uses only MeterProvider.
func RegisterStats(name string, c *seawall.Client, o Options) (metric.Registration, error) {
	if c == nil {
		return nil, errors.New("otelseawall: RegisterStats was given a nil client; give it one from seawall.New")
	}
	m := o.meter()
	var errs []error
	gauge := func(name, unit, about string) metric.Int64ObservableGauge {
		g, err := m.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(about))
		errs = append(errs, err)
		return g
	}
	limit := gauge("seawall.concurrency.limit", "{request}", "The most requests that may be in flight.")
	inFlight := gauge("seawall.concurrency.in_flight", "{request}", "Requests in flight.")
	queued := gauge("seawall.concurrency.queued", "{call}", "Calls that wait for a slot, a quota or a cooldown.")
	open := gauge("seawall.breaker.open", "{breaker}", "Breakers that are open or half-open.")
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("otelseawall: %w", err)
	}

	client := attribute.String("seawall.client", name)
	var known targets
	return m.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		s, labels := c.Stats(), metric.WithAttributes(client)
		if s.Limit != seawall.Off {
			to.ObserveInt64(limit, int64(s.Limit), labels)
		}
		to.ObserveInt64(inFlight, int64(s.InFlight), labels)
		to.ObserveInt64(queued, int64(s.Queued), labels)

		counts := map[target]int64{} // models past the bound share a label
		for _, model := range s.Models {
			var n int64
			if model.Breaker != seawall.BreakerClosed {
				known.confirm(model.Host, model.Model) // a made-up name opens no breaker
				n = 1
			}
			counts[known.label(model.Host, model.Model)] += n
		}
		for t, n := range counts {
			to.ObserveInt64(open, n, metric.WithAttributes(append(targetAttrs(t.host, t.model), client)...))
		}
		return nil
	}, limit, inFlight, queued, open)
}
