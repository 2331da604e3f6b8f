// Package otelseawall reports a client's calls as OpenTelemetry spans and metrics.
//
// Names that begin with "gen_ai." follow version 1.41.0 of the GenAI semantic
// conventions. What those do not cover, such as retries, waits, breakers and
// fallbacks, begins with "seawall.".
//
// Every attribute of a metric has a bounded set of values. Nothing holds a key, a
// tenant or a provider's error message, nor a prompt or an answer unless
// [Options.RecordContent] is set.
package otelseawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/seawall-go/seawall"
)

const scope = "github.com/seawall-go/seawall/otelseawall"

// Options say where telemetry goes. The zero value uses the global providers.
type Options struct {
	// TracerProvider and MeterProvider default to those of package otel.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// Provider is the value of gen_ai.provider.name, such as "deepseek". By default it
	// names whose API a request speaks: "openai", "anthropic", "gcp.gemini" or
	// "gcp.vertex_ai". server.address tells hosts apart.
	Provider string

	// RecordContent puts the messages of a chat request, and the answer to one that
	// is not streamed, on its span. They may hold your users' private data. Each text
	// is cut at 16 KiB, and images and files are left out.
	RecordContent bool
}

func (o Options) meter() metric.Meter {
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	return o.MeterProvider.Meter(scope, metric.WithSchemaURL(schemaURL))
}

// NewObserver returns an observer for [seawall.WithObserver] and for package
// fallback's options. One can serve many clients. The error is that of a meter
// that refuses an instrument.
//
// Each call is a client span, under the span in its context, with an event for
// each wait, attempt, retry, hedge and refusal. A fallback is an event on the
// caller's own span.
func NewObserver(o Options) (seawall.Observer, error) {
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	m, err := newInstruments(o.meter())
	if err != nil {
		return seawall.Observer{}, fmt.Errorf("otelseawall: %w", err)
	}
	r := &reporter{
		tracer:   o.TracerProvider.Tracer(scope, trace.WithSchemaURL(schemaURL)),
		metrics:  m,
		provider: o.Provider,
		content:  o.RecordContent,
	}
	return seawall.Observer{
		CallStart: r.callStart, Wait: r.wait, Shed: r.shed, Hedge: r.hedge, FirstToken: r.firstToken,
		AttemptDone: r.attemptDone, Retry: r.retry, CallDone: r.callDone,
		Breaker: r.breaker, Limit: r.limit, Fallback: r.fallback,
	}, nil
}

// reporter is also the context key of its span: the context's current span may be
// that of another observer.
type reporter struct {
	tracer   trace.Tracer
	metrics  *instruments
	provider string
	content  bool
	named    labels
	// A breaker's Endpoint may be a path that a caller chose, so those have a bound of their own.
	breakers labels
}

func (r *reporter) span(ctx context.Context) trace.Span {
	if span, ok := ctx.Value(r).(trace.Span); ok {
		return span
	}
	return trace.SpanFromContext(context.Background()) // it records nothing
}

func (r *reporter) kind(c seawall.CallInfo) []attribute.KeyValue {
	return []attribute.KeyValue{operationKey.String(operationName(c)), providerKey.String(cmp.Or(r.provider, providerName(c)))}
}

// labels returns the attributes for a metric of one call.
func (r *reporter) labels(c seawall.CallInfo, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(slices.Concat(r.named.attrs(c), r.kind(c), more)...)
}

func (r *reporter) event(ctx context.Context, name string, attrs ...attribute.KeyValue) {
	if span := r.span(ctx); span.IsRecording() {
		span.AddEvent(name, trace.WithAttributes(attrs...))
	}
}

func (r *reporter) callStart(ctx context.Context, c seawall.CallInfo) context.Context {
	ctx, span := r.tracer.Start(ctx, strings.TrimSpace(operationName(c)+" "+clip(c.Model, maxName)),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(append(targetOf(c).attrs(), r.kind(c)...)...))
	if span.IsRecording() {
		span.SetAttributes(requestAttrs(c)...)
		if r.content && c.Request != nil {
			span.SetAttributes(inputMessages(c.Request.Messages))
		}
	}
	return context.WithValue(ctx, r, span)
}

func (r *reporter) wait(ctx context.Context, e seawall.WaitEvent) {
	reason := attribute.String("seawall.wait.reason", e.Reason)
	r.metrics.waits.Record(ctx, e.Duration.Seconds(), r.labels(e.CallInfo, reason))
	r.event(ctx, "seawall.wait", reason, durationKey.Float64(e.Duration.Seconds()))
}

func (r *reporter) shed(ctx context.Context, e seawall.ShedEvent) {
	r.metrics.shed.Add(ctx, 1, r.labels(e.CallInfo, errorType(e.Err)...))
	r.event(ctx, "seawall.shed", errorType(e.Err)...)
}

func (r *reporter) hedge(ctx context.Context, e seawall.HedgeEvent) {
	r.metrics.hedges.Add(ctx, 1, r.labels(e.CallInfo))
	r.event(ctx, "seawall.hedge", durationKey.Float64(e.After.Seconds()))
}

func (r *reporter) firstToken(ctx context.Context, e seawall.FirstTokenEvent) {
	r.metrics.firstChunk.Record(ctx, e.Duration.Seconds(), r.labels(e.CallInfo))
	r.span(ctx).SetAttributes(firstChunkKey.Float64(e.Duration.Seconds()))
}

func (r *reporter) attemptDone(ctx context.Context, e seawall.AttemptEvent) {
	if e.Err == nil {
		r.named.confirm(targetOf(e.CallInfo))
	}
	attrs := errorType(e.Err)
	r.metrics.attempts.Record(ctx, e.Duration.Seconds(), r.labels(e.CallInfo, attrs...))
	attrs = append(attrs, attemptKey.Int(e.Attempt), durationKey.Float64(e.Duration.Seconds()))
	if e.StatusCode != 0 {
		attrs = append(attrs, statusCodeKey.Int(e.StatusCode))
	}
	attrs = appendText(attrs, endpointKey, e.Endpoint)
	r.event(ctx, "seawall.attempt", appendText(attrs, requestIDKey, e.RequestID)...)
}

func (r *reporter) retry(ctx context.Context, e seawall.RetryEvent) {
	r.metrics.retries.Add(ctx, 1, r.labels(e.CallInfo, errorType(e.Err)...))
	r.event(ctx, "seawall.retry", append(errorType(e.Err), attemptKey.Int(e.Attempt), durationKey.Float64(e.Delay.Seconds()))...)
}

func (r *reporter) callDone(ctx context.Context, e seawall.CallEvent) {
	r.metrics.duration.Record(ctx, e.Duration.Seconds(), r.labels(e.CallInfo, errorType(e.Err)...))
	if e.Usage != (seawall.Usage{}) {
		input := cmp.Or(e.Usage.PromptTokens, e.Usage.TotalTokens-e.Usage.CompletionTokens) // a reranker gives only the total
		r.metrics.tokens.Record(ctx, int64(input), r.labels(e.CallInfo, tokenTypeKey.String("input")))
		if e.Operation != "embeddings" && e.Operation != "rerank" {
			r.metrics.tokens.Record(ctx, int64(e.Usage.CompletionTokens), r.labels(e.CallInfo, tokenTypeKey.String("output")))
		}
	}
	if e.Cost > 0 {
		r.metrics.cost.Add(ctx, e.Cost, r.labels(e.CallInfo, estimatedKey.Bool(e.CostEstimated)))
	}

	span := r.span(ctx)
	defer span.End()
	if !span.IsRecording() {
		return
	}
	// With endpoints, only now is it known where the call went.
	span.SetAttributes(slices.Concat(targetOf(e.CallInfo).attrs(), r.kind(e.CallInfo), resultAttrs(e))...)
	if r.content && e.Response != nil && !e.Stream {
		span.SetAttributes(outputMessages(e.Response.Choices))
	}
	// RecordError would keep the error's text, which may quote the prompt.
	if e.Err != nil && !errors.Is(e.Err, context.Canceled) {
		span.SetStatus(codes.Error, seawall.ErrorKind(e.Err))
	}
}

func (r *reporter) breaker(ctx context.Context, e seawall.BreakerEvent) {
	state := stateKey.String(e.To.String())
	t := target{host: e.Host, port: e.Port, endpoint: e.Endpoint, model: e.Model}
	r.breakers.confirm(t)
	r.metrics.breakerChanges.Add(ctx, 1, metric.WithAttributes(append(r.breakers.of(t).attrs(), state)...))
	r.event(ctx, "seawall.breaker", appendText([]attribute.KeyValue{state}, endpointKey, e.Endpoint)...)
}

func (r *reporter) limit(ctx context.Context, e seawall.LimitEvent) {
	r.event(ctx, "seawall.limit", append(appendText(nil, endpointKey, e.Endpoint), attribute.Int("seawall.limit", e.To))...)
}

func (r *reporter) fallback(ctx context.Context, e seawall.FallbackEvent) {
	attrs := append(errorType(e.Err), attribute.Int("seawall.fallback.step", e.Step))
	r.metrics.fallbacks.Add(ctx, 1, metric.WithAttributes(attrs...))
	trace.SpanFromContext(ctx).AddEvent("seawall.fallback", trace.WithAttributes(attrs...))
}
