package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// guarded is openai-go under failsafe-go, with the glue that the pair needs:
// which errors to retry, the provider's wait hints, and token accounting. Unlike
// seawall, it is tuned to the scenarios.
type guarded struct {
	*openAIGo
	// Policies cannot weigh a request, so tokens are taken between two executors.
	outer, inner failsafe.Executor[answer]
	tokens       ratelimiter.RateLimiter[answer]
	backup       client
	backupModel  string
}

type answer struct{ id, text string }

func newFailsafe(s settings) (client, error) {
	c := &guarded{openAIGo: openAIGoOver(s.url, s.httpClient(), option.WithMaxRetries(0))}
	if s.chained() {
		second := s
		second.endpoint = *cmp.Or(s.fallback, &s.endpoint)
		second.fallback = nil
		second.fallbackModel = ""
		c.backupModel = s.fallbackModel
		var err error
		if c.backup, err = newFailsafe(second); err != nil {
			return nil, err
		}
	}

	outer := []failsafe.Policy[answer]{retries(s)}
	if s.hedge {
		outer = append(outer, hedgepolicy.NewBuilderWithDelayQuantile[answer](0.95, 500, 20).
			CancelIf(func(_ answer, err error) bool { return err == nil }).Build())
	}
	breaker := circuitbreaker.NewBuilder[answer]().
		HandleIf(func(_ answer, err error) bool { return providerFault(err) }).
		WithFailureRateThreshold(0.3, 20, s.breakerWindow).WithDelay(s.openFor).Build()
	c.outer = failsafe.With(outer...)
	c.inner = failsafe.With(concurrency(s), breaker, timeout.New[answer](s.read))
	if s.tokens.N > 0 {
		// A bursty limiter's windows are fixed, and overrun a sliding one.
		c.tokens = ratelimiter.NewSmooth[answer](uint(s.tokens.N*tokenShare/100/s.replicas), s.tokens.Per)
	}
	return c, nil
}

// tokenShare is the percentage of a quota that failsafe's limiter is given.
const tokenShare = 96

func retries(s settings) failsafe.Policy[answer] {
	b := retrypolicy.NewBuilder[answer]().
		HandleIf(func(_ answer, err error) bool {
			if s.chained() && errors.Is(err, timeout.ErrExceeded) {
				return false // the time is better spent on the fallback
			}
			return providerFault(err) || status(err) == http.StatusTooManyRequests
		}).
		WithMaxAttempts(s.attempts).WithBudget(budget.NewBuilder().WithMinConcurrency(50).Build()).
		WithDelayFunc(func(a failsafe.ExecutionAttempt[answer]) time.Duration {
			delay := min(s.baseDelay<<a.Retries(), s.maxDelay)
			delay = delay/2 + rand.N(delay/2)
			if e, ok := errors.AsType[*openai.Error](a.LastError()); ok {
				return max(delay, retryAfter(e.Response.Header))
			}
			return delay
		})
	return b.Build()
}

// retryAfter returns the wait that a reply asks for, or zero.
func retryAfter(h http.Header) time.Duration {
	if ms, err := strconv.Atoi(h.Get("Retry-After-Ms")); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	seconds, _ := strconv.Atoi(h.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

func concurrency(s settings) failsafe.Policy[answer] {
	if !s.adaptive {
		return bulkhead.NewBuilder[answer](uint(s.inFlight)).WithMaxWaitTime(time.Minute).Build()
	}
	// The limit moves a step or two in each window, so the windows are short. These
	// settings did best over both capacities in a search of about forty.
	const window = 10 * time.Millisecond
	return adaptivelimiter.NewBuilder[answer]().WithLimits(1, 1000, uint(s.inFlight)).
		WithRecentWindow(window, window, 5).WithRecentQuantile(0.5).WithBaselineWindow(10).
		WithQueueing(2, 3).WithMaxWaitTime(time.Second).Build()
}

func status(err error) int {
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return e.StatusCode
	}
	return 0
}

// providerFault tells 5xx, timeouts and broken connections from the rest.
func providerFault(err error) bool {
	if code := status(err); code != 0 || err == nil {
		return code >= http.StatusInternalServerError
	}
	for _, local := range []error{
		context.Canceled, context.DeadlineExceeded,
		circuitbreaker.ErrOpen, bulkhead.ErrFull, adaptivelimiter.ErrExceeded, ratelimiter.ErrExceeded,
	} {
		if errors.Is(err, local) {
			return false
		}
	}
	return true
}

func (c *guarded) execute(ctx context.Context, tokens int, attempt func(context.Context) (answer, error)) (answer, error) {
	return c.outer.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[answer]) (answer, error) {
		if c.tokens != nil {
			maxWait := time.Hour
			if deadline, ok := ctx.Deadline(); ok {
				maxWait = time.Until(deadline) * 9 / 10
			}
			if err := c.tokens.AcquirePermitsWithMaxWait(e.Context(), uint(tokens), maxWait); err != nil {
				return answer{}, err
			}
		}
		return c.inner.WithContext(e.Context()).GetWithExecution(func(e failsafe.Execution[answer]) (answer, error) {
			return attempt(e.Context())
		})
	})
}

func (c *guarded) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	a, err := c.execute(ctx, len(prompt)/4+maxTokens, func(ctx context.Context) (a answer, err error) {
		a.id, a.text, err = c.openAIGo.chat(ctx, prompt, maxTokens)
		return a, err
	})
	if err != nil && c.backup != nil {
		return c.backup.chat(withModel(ctx, c.backupModel), prompt, maxTokens)
	}
	return a.id, a.text, err
}

// stream guards only the opening. A policy's context ends with its execution,
// so the stream has to run on the caller's.
func (c *guarded) stream(ctx context.Context, prompt string, each func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var s *openAIStream
	_, err := c.execute(ctx, len(prompt)/4, func(attempt context.Context) (answer, error) {
		defer context.AfterFunc(attempt, cancel)()
		s = c.sdk.Chat.Completions.NewStreaming(ctx, c.request(prompt, 0))
		return answer{}, s.Err()
	})
	if err != nil {
		return err
	}
	return drain(s, each)
}

func (c *guarded) close() {
	c.openAIGo.close()
	if c.backup != nil {
		c.backup.close()
	}
}
