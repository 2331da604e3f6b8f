package main

import (
	"context"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
)

// walled is seawall, given the scenario's settings and nothing else.
type walled struct {
	seawall.Chatter
	clients []*seawall.Client
}

func newSeawall(s settings) (client, error) {
	if s.untuned {
		return seawallWith(s, []seawall.Option{seawall.WithConcurrency(seawall.Concurrency{Adaptive: s.adaptive})})
	}
	return seawallWith(s, defenses(s))
}

// defenses returns the options for the timeout, retries, limit and breaker.
func defenses(s settings) []seawall.Option {
	return []seawall.Option{
		seawall.WithTimeouts(seawall.Timeouts{Read: s.read}),
		seawall.WithRetry(seawall.Retry{MaxAttempts: s.attempts, BaseDelay: s.baseDelay, MaxDelay: s.maxDelay}),
		seawall.WithConcurrency(seawall.Concurrency{Limit: s.inFlight, Adaptive: s.adaptive}),
		seawall.WithBreaker(seawall.Breaker{Window: s.breakerWindow, OpenFor: s.openFor}),
	}
}

func seawallWith(s settings, opts []seawall.Option) (client, error) {
	if s.tokens.N > 0 {
		opts = append(opts, seawall.WithQuota(seawall.Quota{Tokens: s.tokens, Factory: s.shared}))
	}
	if s.hedge {
		opts = append(opts, seawall.WithHedge(seawall.Hedge{}))
	}
	opts = append(opts, s.options...)
	primary, err := s.connect(opts...)
	if err != nil {
		return nil, err
	}
	if s.fallbackModel != "" {
		return walled{fallback.Chain(fallback.Options{}, primary, fallback.Model(primary, s.fallbackModel)), []*seawall.Client{primary}}, nil
	}
	if s.fallback == nil {
		return walled{primary, []*seawall.Client{primary}}, nil
	}
	second, err := s.fallback.connect(opts...)
	if err != nil {
		return nil, err
	}
	return walled{fallback.Chain(fallback.Options{}, primary, second), []*seawall.Client{primary, second}}, nil
}

func (e endpoint) connect(opts ...seawall.Option) (*seawall.Client, error) {
	all := []seawall.Option{seawall.WithBaseURL(e.url), seawall.WithAPIKey(apiKey), seawall.WithModel(model)}
	if e.transport != nil {
		all = append(all, seawall.WithHTTPTransport(e.transport))
	}
	return seawall.New(append(all, opts...)...)
}

func (c walled) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	resp, err := c.Chat(ctx, seawall.ChatRequest{Model: modelOf(ctx), Messages: []seawall.Message{seawall.User(prompt)}, MaxTokens: maxTokens})
	if err != nil {
		return "", "", err
	}
	return resp.ID, resp.Text(), nil
}

func (c walled) stream(ctx context.Context, prompt string, each func(string)) error {
	for chunk, err := range c.ChatStream(ctx, seawall.ChatRequest{Model: modelOf(ctx), Messages: []seawall.Message{seawall.User(prompt)}}) {
		if err != nil {
			return err
		}
		each(chunk.Text)
	}
	return nil
}

func (c walled) close() {
	for _, client := range c.clients {
		_ = client.Close() // the run is over
	}
}

// steps returns seawall with none of its defenses, then one more each time.
func steps() (variants []contender) {
	for on, name := range []string{"none", "+ timeout", "+ retry", "+ limit", "+ breaker"} {
		variants = append(variants, contender{name, func(s settings) (client, error) {
			opts := []seawall.Option{
				seawall.WithTimeouts(seawall.Timeouts{Read: seawall.Off}),
				seawall.WithRetry(seawall.Retry{MaxAttempts: 1}),
				seawall.WithConcurrency(seawall.Concurrency{Limit: seawall.Off}),
				seawall.WithBreaker(seawall.Breaker{ErrorRate: seawall.Off, ConsecutiveFailures: seawall.Off}),
			}
			copy(opts, defenses(s)[:on])
			return seawallWith(s, opts)
		}})
	}
	return variants
}
