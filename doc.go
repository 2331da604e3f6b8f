// Package seawall is a client for LLM APIs that keeps a service standing when its
// provider slows down or fails. It speaks OpenAI's chat completions by default, and
// Responses or Anthropic's Messages with [WithProtocol].
//
// Every call, plain or streamed, goes through four defenses that are on by
// default: split [Timeouts], [Retry] with jitter and a budget, a cap on
// [Concurrency], and a [Breaker] for each model. A [Quota], a [Spend] cap and a
// [Hedge] can be added. From the outside in, a call meets:
//
//	total deadline > retry loop > spend cap > breaker > cooldown > slot > quota > attempt (and its hedge)
//
// Make one [Client] for each provider account, or for several equal ones with
// [WithEndpoints], and share it. Call it directly, or put another SDK behind it with
// [Client.Transport]. [Batch] runs many requests, and packages fallback, tools,
// extract, httpchat, batchfile and rag build on the same [Chatter] interface.
//
// In every settings struct a zero field means the default, and [Off] disables.
// Every failure is an [*Error] that matches one kind, such as [ErrRateLimited]. A
// cut stream, or an error inside a 200, is never a success.
package seawall
