package seawall

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// LogObserver returns an observer that writes to logger, or if that is nil to
// [slog.Default]. Give it to [WithObserver], and to package fallback's options.
//
// Each call ends with one record that says where its time went and what it cost: at
// Info, or at Warn if it failed. Retries, refusals, fallbacks, advice on a limit and a
// breaker that opens are at Warn, other changes of a breaker at Info, and the rest at
// Debug. The records of one call share a number under "call". None holds a prompt, an
// answer, a key, a tenant or a provider's error message.
func LogObserver(logger *slog.Logger) Observer {
	l := &eventLog{logger: cmp.Or(logger, slog.Default())}
	return Observer{
		CallStart: l.callStart, Wait: l.wait, Shed: l.shed, Hedge: l.hedge, FirstToken: l.firstToken,
		AttemptDone: l.attemptDone, Retry: l.retry, CallDone: l.callDone,
		Breaker: l.breaker, Limit: l.limit, Fallback: l.fallback,
	}
}

// eventLog is also the context key of its callLog, so that several can observe
// one client.
type eventLog struct{ logger *slog.Logger }

// loggedCalls numbers the calls of all clients, which often share a logger.
var loggedCalls atomic.Uint64

// callLog adds up where one call's time goes.
type callLog struct {
	number uint64

	mu    sync.Mutex // a hedge reports from its own goroutine
	spent []slog.Attr
	left  []slog.Attr // of the quota, after the latest attempt
}

func (l *eventLog) callStart(ctx context.Context, _ CallInfo) context.Context {
	return context.WithValue(ctx, l, &callLog{number: loggedCalls.Add(1)})
}

func (l *eventLog) call(ctx context.Context) *callLog {
	if c, ok := ctx.Value(l).(*callLog); ok {
		return c
	}
	return new(callLog) // the user has left out CallStart
}

func (c *callLog) spend(on string, d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.spent, func(a slog.Attr) bool { return a.Key == on }); i >= 0 {
		c.spent[i] = slog.Duration(on, c.spent[i].Value.Duration()+d)
	} else {
		c.spent = append(c.spent, slog.Duration(on, d))
	}
}

// write logs an event of one call.
func (l *eventLog) write(ctx context.Context, level slog.Level, msg string, info CallInfo, err error, attrs ...slog.Attr) {
	if !l.logger.Enabled(ctx, level) {
		return
	}
	who := []slog.Attr{slog.Uint64("call", l.call(ctx).number), slog.String("host", info.Host), slog.String("model", info.Model)}
	l.logger.LogAttrs(ctx, level, msg, slices.Concat(who, endpointAttrs(info.Endpoint), attrs, errorAttrs(err))...)
}

func endpointAttrs(name string) []slog.Attr {
	if name == "" {
		return nil
	}
	return []slog.Attr{slog.String("endpoint", name)}
}

func (l *eventLog) wait(ctx context.Context, e WaitEvent) {
	l.call(ctx).spend(e.Reason, e.Duration)
	if e.Advice != "" {
		l.write(ctx, slog.LevelWarn, "seawall: calls are queueing", e.CallInfo, nil, slog.Duration("duration", e.Duration), slog.String("detail", e.Advice))
	}
	l.write(ctx, slog.LevelDebug, "seawall: waited", e.CallInfo, nil, slog.String("reason", e.Reason), slog.Duration("duration", e.Duration))
}

func (l *eventLog) shed(ctx context.Context, e ShedEvent) {
	l.write(ctx, slog.LevelWarn, "seawall: request not sent", e.CallInfo, e.Err)
}

func (l *eventLog) hedge(ctx context.Context, e HedgeEvent) {
	l.write(ctx, slog.LevelDebug, "seawall: hedging", e.CallInfo, nil, slog.Duration("after", e.After))
}

func (l *eventLog) firstToken(ctx context.Context, e FirstTokenEvent) {
	l.call(ctx).spend("first_token", e.Duration)
	l.write(ctx, slog.LevelDebug, "seawall: first token", e.CallInfo, nil, slog.Duration("duration", e.Duration))
}

func (l *eventLog) attemptDone(ctx context.Context, e AttemptEvent) {
	var left []slog.Attr
	if e.RequestsLeft >= 0 {
		left = append(left, slog.Int("requests_left", e.RequestsLeft))
	}
	if e.TokensLeft >= 0 {
		left = append(left, slog.Int("tokens_left", e.TokensLeft))
	}
	c := l.call(ctx)
	c.spend("provider", e.Duration)
	if !errors.Is(e.Err, context.Canceled) { // the loser of a hedge may have gone elsewhere
		c.mu.Lock()
		c.left = left
		c.mu.Unlock()
	}
	attrs := []slog.Attr{
		slog.Int("attempt", e.Attempt), slog.Int("status", e.StatusCode),
		slog.String("request_id", e.RequestID), slog.Duration("duration", e.Duration),
	}
	l.write(ctx, slog.LevelDebug, "seawall: attempt done", e.CallInfo, e.Err, append(attrs, left...)...)
}

func (l *eventLog) retry(ctx context.Context, e RetryEvent) {
	l.call(ctx).spend("backoff", e.Delay)
	l.write(ctx, slog.LevelWarn, "seawall: retrying", e.CallInfo, e.Err, slog.Int("attempt", e.Attempt), slog.Duration("delay", e.Delay))
}

func (l *eventLog) callDone(ctx context.Context, e CallEvent) {
	level := slog.LevelInfo
	msg := "seawall: call done"
	if e.Err != nil && !errors.Is(e.Err, context.Canceled) {
		level = slog.LevelWarn
		msg = "seawall: call failed"
	}
	if !l.logger.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("operation", e.Operation), slog.Bool("stream", e.Stream),
		slog.Int("attempts", e.Meta.Attempts), slog.Duration("duration", e.Duration),
	}
	c := l.call(ctx)
	c.mu.Lock()
	attrs = slices.Concat(attrs, c.spent, c.left)
	c.mu.Unlock()
	if e.Meta.RequestID != "" {
		attrs = append(attrs, slog.String("request_id", e.Meta.RequestID))
	}
	if e.Usage != (Usage{}) {
		attrs = append(attrs, slog.Int("prompt_tokens", e.Usage.PromptTokens), slog.Int("completion_tokens", e.Usage.CompletionTokens))
	}
	if e.Cost > 0 {
		attrs = append(attrs, slog.Float64("cost", e.Cost))
	}
	if e.CostEstimated {
		attrs = append(attrs, slog.Bool("cost_estimated", true))
	}
	l.write(ctx, level, msg, e.CallInfo, e.Err, attrs...)
}

func (l *eventLog) breaker(ctx context.Context, e BreakerEvent) {
	level := slog.LevelInfo
	if e.To == BreakerOpen {
		level = slog.LevelWarn
	}
	who := []slog.Attr{slog.String("host", e.Host), slog.String("model", e.Model)}
	change := []slog.Attr{slog.String("from", e.From.String()), slog.String("to", e.To.String())}
	l.logger.LogAttrs(ctx, level, "seawall: breaker changed", slices.Concat(who, endpointAttrs(e.Endpoint), change)...)
}

func (l *eventLog) limit(ctx context.Context, e LimitEvent) {
	attrs := append(endpointAttrs(e.Endpoint), slog.Int("from", e.From), slog.Int("to", e.To))
	l.logger.LogAttrs(ctx, slog.LevelDebug, "seawall: concurrency limit changed", attrs...)
}

func (l *eventLog) fallback(ctx context.Context, e FallbackEvent) {
	attrs := []slog.Attr{slog.Int("step", e.Step)}
	if failed, ok := errors.AsType[*Error](e.Err); ok && failed.Source != "" {
		attrs = append(attrs, slog.String("failed", failed.Source))
	}
	l.logger.LogAttrs(ctx, slog.LevelWarn, "seawall: falling back", append(attrs, errorAttrs(e.Err)...)...)
}

// plainCode matches an error code that is a name, and so cannot quote a prompt.
var plainCode = regexp.MustCompile(`^[\w.-]{1,64}$`)

// errorAttrs describes err without the provider's words.
func errorAttrs(err error) []slog.Attr {
	if err == nil {
		return nil
	}
	attrs := []slog.Attr{slog.String("error", ErrorKind(err))}
	if api, ok := errors.AsType[*APIError](err); ok {
		attrs = append(attrs, slog.Int("error_status", api.StatusCode))
		if plainCode.MatchString(api.Code) {
			attrs = append(attrs, slog.String("error_code", api.Code))
		}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		attrs = append(attrs, slog.String("network", op.Error()))
	}
	if f, ok := errors.AsType[*failure](err); ok {
		if f.advice != "" {
			attrs = append(attrs, slog.String("detail", f.advice))
		}
		if f.wait > 0 {
			attrs = append(attrs, slog.Duration("retry_after", f.wait))
		}
	}
	return attrs
}
