package seawall

import (
	"context"
	"time"
)

// Observer is a set of functions that are told what a client does. Any may be
// nil. They run on the goroutine of the call, or of its hedge, with no lock
// held, so they must be quick and safe for concurrent use.
//
// An error's text may quote the provider, and so the prompt; [ErrorKind] gives a
// label that is safe to record.
type Observer struct {
	// CallStart is called first. The context that it returns, unless nil, is used
	// for the call's requests and given to the other functions.
	CallStart func(context.Context, CallInfo) context.Context
	// Wait is called after a call has waited for a slot, a quota, a breaker or a spend cap.
	Wait func(context.Context, WaitEvent)
	// Shed is called when the client refuses to send a request: the queue is full,
	// the breaker is open, the tenant's cap is spent, or the wait would pass the deadline.
	Shed func(context.Context, ShedEvent)
	// Hedge is called when a second request is sent beside a slow one.
	Hedge func(context.Context, HedgeEvent)
	// FirstToken is called when a stream has its first output.
	FirstToken func(context.Context, FirstTokenEvent)
	// AttemptDone is called when a request has ended, however it ended.
	AttemptDone func(context.Context, AttemptEvent)
	// Retry is called before the wait that precedes another attempt.
	Retry func(context.Context, RetryEvent)
	// CallDone is called last, once for each CallStart.
	CallDone func(context.Context, CallEvent)

	// Breaker is called when a call finds, or makes, a change of a breaker's state.
	Breaker func(context.Context, BreakerEvent)
	// Limit is called when adaptive concurrency moves its limit.
	Limit func(context.Context, LimitEvent)
	// Fallback is called by package fallback, whose options take an Observer, when
	// it turns to another source.
	Fallback func(context.Context, FallbackEvent)
}

// CallInfo identifies a call.
type CallInfo struct {
	// Operation is "chat", "embeddings", "rerank" or "models", and through Transport
	// also "responses", "generate_content" or "other".
	Operation string
	// Host is the provider's, with its port if the URL has one. With [WithEndpoints]
	// it is that of the request that the event is about, and empty before there is one.
	Host, Model string
	Stream      bool
	// Request is that of Chat or ChatStream, and otherwise nil. It holds the
	// prompt. Do not modify or keep it.
	Request *ChatRequest
	// Endpoint is the Name of the [Endpoint] that Host belongs to, and otherwise "".
	Endpoint string
	// Port is Host's, or else that of the URL's scheme. It is zero without a Host.
	Port int
	// API is whose form the request has: "anthropic", "gemini", or else "openai". With
	// [WithEndpoints] it is the first endpoint's until a request is sent.
	API string
	// ResponseModel is the model's name as the reply gives it, once there is one.
	ResponseModel string
}

// WaitEvent reports time that a call spent before a request was sent.
type WaitEvent struct {
	CallInfo
	// Reason is "queue" for a slot, "quota" for a [Quota] or the provider's
	// rate-limit headers, "cooldown" for the pause after a 429, "breaker" for
	// the first seconds of an outage, or "spend" for the tenant's other calls to
	// settle what they have reserved of its cap.
	Reason   string
	Duration time.Duration
	// Advice, unless empty, says that only the client's own default limit is holding
	// calls back, and what to do. It is set at most once a minute.
	Advice string
}

// ShedEvent reports a request that the client refused to send.
type ShedEvent struct {
	CallInfo
	Err error
}

// HedgeEvent reports a second request.
type HedgeEvent struct {
	CallInfo
	// After is how long the first had gone without output.
	After time.Duration
}

// FirstTokenEvent reports the start of a stream's answer.
type FirstTokenEvent struct {
	CallInfo
	// Duration runs from the start of the call, so it includes waits and retries.
	Duration time.Duration
}

// AttemptEvent reports one request to the provider.
type AttemptEvent struct {
	CallInfo
	// Attempt counts from 1. It is zero if [Credentials] failed, so that nothing was sent.
	Attempt int
	// StatusCode is zero if no reply came.
	StatusCode int
	RequestID  string
	Duration   time.Duration
	// Err matches context.Canceled for the loser of a hedge.
	Err error
	// Usage is what the provider reported for this request, if anything.
	Usage Usage
	// RequestsLeft and TokensLeft are as in [ModelStats], after this request.
	RequestsLeft, TokensLeft int
}

// RetryEvent reports that a call will be tried again.
type RetryEvent struct {
	CallInfo
	// Attempt is the one that failed, and Err is why.
	Attempt int
	Err     error
	Delay   time.Duration
}

// CallEvent reports the end of a call.
type CallEvent struct {
	CallInfo
	Meta     Meta
	Usage    Usage
	Duration time.Duration
	// Response is that of a successful Chat or ChatStream, and otherwise nil. A
	// stream's text is not kept, so its messages may be empty. Do not modify it.
	Response *ChatResponse
	// Err matches context.Canceled if the caller left a stream early.
	Err error
	// Cost is that of all the call's attempts, at the prices of [WithPrices]; Usage is
	// only the last one's. CostEstimated says that a part of it is an estimate, for a
	// request that reported no usage: one that was left, cut, timed out or lost a hedge.
	Cost          float64
	CostEstimated bool
}

// BreakerEvent reports a change of one model's breaker.
type BreakerEvent struct {
	Host, Model string
	From, To    BreakerState
	// Endpoint is as in [ModelStats].
	Endpoint string
	// Port is as in [CallInfo].
	Port int
}

// LimitEvent reports a change of the concurrency limit.
type LimitEvent struct {
	From, To int
	// Endpoint is the Name of the [Endpoint] whose limit it is, or "" for the client's.
	Endpoint string
}

// FallbackEvent reports that a source failed and another is being tried.
type FallbackEvent struct {
	// Step is the position in the chain, from 0, of the step that failed. It is 0
	// for a cache that serves an old answer.
	Step int
	Err  error
}

type observers []Observer

// notify gives e to the function that pick selects from each observer.
func notify[E any](ctx context.Context, all observers, pick func(*Observer) func(context.Context, E), e E) {
	for i := range all {
		if f := pick(&all[i]); f != nil {
			f(ctx, e)
		}
	}
}

func onWait(o *Observer) func(context.Context, WaitEvent)             { return o.Wait }
func onShed(o *Observer) func(context.Context, ShedEvent)             { return o.Shed }
func onHedge(o *Observer) func(context.Context, HedgeEvent)           { return o.Hedge }
func onFirstToken(o *Observer) func(context.Context, FirstTokenEvent) { return o.FirstToken }
func onAttemptDone(o *Observer) func(context.Context, AttemptEvent)   { return o.AttemptDone }
func onRetry(o *Observer) func(context.Context, RetryEvent)           { return o.Retry }
func onCallDone(o *Observer) func(context.Context, CallEvent)         { return o.CallDone }
func onBreaker(o *Observer) func(context.Context, BreakerEvent)       { return o.Breaker }
func onLimit(o *Observer) func(context.Context, LimitEvent)           { return o.Limit }
