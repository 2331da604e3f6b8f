package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// samples are the questions, and what the simulated provider says to them.
var samples = []struct{ question, answer string }{
	{"What is a seawall?", "A wall along a coast that keeps storm waves off the land."},
	{"What does HTTP 429 mean?", "Too many requests: wait, and then send fewer."},
	{"Why add jitter to a retry?", "So that clients that failed together do not return together."},
	{"What does a circuit breaker do?", "It stops calling a failing service, and probes until that recovers."},
	{"什么是限流？", "限制单位时间内的请求数量，以保护服务。"},
	{"Why bound a queue?", "An endless queue turns overload into delay for everyone."},
	{"What is a token?", "A piece of text, about four letters of English."},
	{"为什么要设置超时？", "不让一个没有响应的请求一直占用资源。"},
	{"What is backpressure?", "A slow consumer making its producer slow down."},
	{"What does idempotent mean?", "Doing it twice has the effect of doing it once."},
	{"What is a checkpoint?", "A record of finished work, from which a job can resume."},
	{"What is tail latency?", "The time that the slowest few requests take."},
}

// simulate starts a provider that misbehaves at first, then has a short outage.
func simulate() *seawalltest.Server {
	var outage sync.Once
	var downUntil time.Time
	provider := seawalltest.NewServer(seawalltest.Options{
		Delay: 100 * time.Millisecond, Sigma: 0.3, Keep: -1,
		Answer: func(r seawalltest.Request) seawalltest.Reply {
			for i, s := range samples {
				if s.question != r.Prompt {
					continue
				}
				if i >= len(samples)-4 {
					outage.Do(func() { downUntil = time.Now().Add(time.Second) })
					if time.Now().Before(downUntil) {
						return seawalltest.Reply{Status: http.StatusServiceUnavailable}
					}
				}
				return seawalltest.Reply{Text: s.answer}
			}
			return seawalltest.Reply{Text: "This is a simulated answer."}
		},
	})
	provider.Script(
		seawalltest.Reply{Break: seawalltest.Stall},
		seawalltest.Reply{Status: http.StatusInternalServerError},
		seawalltest.Reply{Status: http.StatusTooManyRequests, RetryAfter: 300 * time.Millisecond},
	)
	return provider
}

// hurried scales the defenses down from minutes to seconds, to suit a demo.
var hurried = []seawall.Option{
	seawall.WithRetry(seawall.Retry{BaseDelay: 100 * time.Millisecond}),
	seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 4, OpenFor: time.Second}),
}

// askSamples prints the answers to the samples, and then what the defenses did.
func askSamples(ctx context.Context, w io.Writer, s *settings, opts []seawall.Option) (failed int, _ error) {
	did := defenses{start: time.Now()}
	client, err := seawall.New(append(opts, seawall.WithObserver(did.observer()))...)
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()

	requests := func(yield func(seawall.ChatRequest) bool) {
		for _, sample := range samples {
			req := seawall.ChatRequest{Model: s.Model, MaxTokens: s.MaxTokens, MaxCompletionTokens: s.MaxCompletionTokens}
			if s.System != "" {
				req.Messages = append(req.Messages, seawall.System(s.System))
			}
			req.Messages = append(req.Messages, seawall.User(sample.question))
			if !yield(req) {
				return
			}
		}
	}
	// More workers than slots, so that the client's own cap has work to do.
	options := seawall.BatchOptions{Workers: 2 * s.Concurrency, Ordered: true, MaxPause: s.MaxPause, OnPause: func(cause error) {
		if cause != nil {
			printf(w, "    (paused until the provider recovers: %s)\n", seawall.ErrorKind(cause))
		}
	}}
	for r := range seawall.Batch(ctx, client, requests, options) {
		if errors.Is(r.Err, seawall.ErrBatchStopped) {
			return failed, r.Err
		}
		answer := r.Response.Text()
		if r.Err != nil {
			failed++
			answer = "FAILED: " + r.Err.Error()
		}
		printf(w, "%2d. %s\n    %s\n", r.Index+1, samples[r.Index].question, answer)
	}

	stats := client.Stats()
	printf(w, "\nWhat the defenses did:\n%s", did.log.String())
	printf(w, "  in all concurrency  at most %d requests at once; %d waited for a slot\n", stats.Limit, did.queued)
	printf(w, "\n%d of %d answered, with %d requests in %.1fs.\n", len(samples)-failed, len(samples), stats.Attempts, time.Since(did.start).Seconds())
	return failed, nil
}

// defenses keeps a log of the client's events.
type defenses struct {
	start  time.Time
	mu     sync.Mutex
	log    strings.Builder
	queued int
}

func (d *defenses) note(defense, format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	printf(&d.log, "  %5.1fs %-12s %s\n", time.Since(d.start).Seconds(), defense, fmt.Sprintf(format, args...))
}

func (d *defenses) observer() seawall.Observer {
	return seawall.Observer{
		AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
			if errors.Is(e.Err, seawall.ErrTimeout) {
				d.note("timeout", "cut off a request after %.1fs of silence", e.Duration.Seconds())
			}
		},
		Retry: func(_ context.Context, e seawall.RetryEvent) {
			why := seawall.ErrorKind(e.Err)
			if api, ok := errors.AsType[*seawall.APIError](e.Err); ok {
				why = fmt.Sprint("HTTP ", api.StatusCode)
			}
			d.note("retry", "in %v, after %s", e.Delay.Round(time.Millisecond), why)
		},
		Breaker: func(_ context.Context, e seawall.BreakerEvent) {
			d.note("breaker", "%v: %s", e.To, map[seawall.BreakerState]string{
				seawall.BreakerOpen:     "the provider is failing, so nothing is sent",
				seawall.BreakerHalfOpen: "one request probes it",
				seawall.BreakerClosed:   "it has recovered",
			}[e.To])
		},
		Wait: func(_ context.Context, e seawall.WaitEvent) {
			d.mu.Lock()
			defer d.mu.Unlock()
			if e.Reason == "queue" {
				d.queued++
			}
		},
	}
}
