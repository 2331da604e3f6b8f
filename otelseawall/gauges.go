package otelseawall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/seawall-go/seawall"
)

// RegisterStats reports the present state of c as gauges, each time that metrics
// are collected, until the registration is undone. The attribute seawall.client
// holds name, which must differ between clients. Of o it uses only MeterProvider.
func RegisterStats(name string, c *seawall.Client, o Options) (metric.Registration, error) {
	if c == nil {
		return nil, errors.New("otelseawall: RegisterStats was given a nil client; give it one from seawall.New")
	}
	m := o.meter()
	var errs []error
	var all []metric.Observable
	gauge := func(name, unit, about string) metric.Int64ObservableGauge {
		g, err := m.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(about))
		errs = append(errs, err)
		all = append(all, g)
		return g
	}
	g := &gauges{
		client:           attribute.String("seawall.client", name),
		limit:            gauge("seawall.concurrency.limit", "{request}", "The most requests that may be in flight."),
		inFlight:         gauge("seawall.concurrency.in_flight", "{request}", "Requests in flight."),
		queued:           gauge("seawall.concurrency.queued", "{call}", "Calls that wait for a slot, a quota or a cooldown."),
		open:             gauge("seawall.breaker.open", "{breaker}", "Breakers that are open or half-open."),
		requestsLeft:     gauge("seawall.quota.requests_left", "{request}", "Requests that the quota has room for."),
		tokensLeft:       gauge("seawall.quota.tokens_left", "{token}", "Tokens that the quota has room for."),
		endpointLimit:    gauge("seawall.endpoint.limit", "{request}", "The most requests that may be in flight at an endpoint."),
		endpointInFlight: gauge("seawall.endpoint.in_flight", "{request}", "Requests in flight at an endpoint."),
		setAside:         gauge("seawall.endpoint.set_aside", "{endpoint}", "Endpoints whose key was refused or whose account is empty."),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("otelseawall: %w", err)
	}
	return m.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		s := c.Stats()
		g.observeSlots(to, &s)
		g.observeModels(to, &s)
		return nil
	}, all...)
}

type gauges struct {
	client attribute.KeyValue
	labels labels

	limit, inFlight, queued                   metric.Int64ObservableGauge
	open, requestsLeft, tokensLeft            metric.Int64ObservableGauge
	endpointLimit, endpointInFlight, setAside metric.Int64ObservableGauge
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (g *gauges) observeSlots(to metric.Observer, s *seawall.Stats) {
	client := metric.WithAttributes(g.client)
	if s.Limit != seawall.Off {
		to.ObserveInt64(g.limit, int64(s.Limit), client)
	}
	to.ObserveInt64(g.inFlight, int64(s.InFlight), client)
	to.ObserveInt64(g.queued, int64(s.Queued), client)

	for _, e := range s.Endpoints {
		endpoint := metric.WithAttributes(g.client, endpointKey.String(clip(e.Name, maxName)))
		if e.Limit != seawall.Off {
			to.ObserveInt64(g.endpointLimit, int64(e.Limit), endpoint)
		}
		to.ObserveInt64(g.endpointInFlight, int64(e.InFlight), endpoint)
		to.ObserveInt64(g.setAside, oneIf(e.SetAside), endpoint)
	}
}

func (g *gauges) observeModels(to metric.Observer, s *seawall.Stats) {
	at := func(t target) metric.ObserveOption { return metric.WithAttributes(append(t.attrs(), g.client)...) }
	open := map[target]int64{} // models past the bound share a label
	for _, m := range s.Models {
		t := target{host: m.Host, port: m.Port, endpoint: m.Endpoint, model: m.Model}
		t.pooled = slices.ContainsFunc(s.Endpoints, func(e seawall.EndpointStats) bool { return e.Name == m.Endpoint && e.Host == m.Host })
		isOpen := m.Breaker != seawall.BreakerClosed
		if isOpen {
			g.labels.confirm(t) // a made-up name opens no breaker
		}
		label := g.labels.of(t)
		open[label] += oneIf(isOpen)
		if label != t {
			continue // the quotas of different models have no sum
		}
		if m.RequestsLeft >= 0 {
			to.ObserveInt64(g.requestsLeft, int64(m.RequestsLeft), at(t))
		}
		if m.TokensLeft >= 0 {
			to.ObserveInt64(g.tokensLeft, int64(m.TokensLeft), at(t))
		}
	}
	for t, n := range open {
		to.ObserveInt64(g.open, n, at(t))
	}
}
