package seawalltest_test

import (
	"errors"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

var (
	typedProtocols = []seawall.Protocol{seawall.OpenAIChat, seawall.OpenAIResponses, seawall.AnthropicMessages}
	question       = seawall.ChatRequest{Model: "m", Messages: []seawall.Message{seawall.User("When is high tide?")}}
)

// connect returns a client, which the caller closes.
func (p provider) connect(t *testing.T, protocol seawall.Protocol, opts ...seawall.Option) *seawall.Client {
	t.Helper()
	opts = append(opts, seawall.WithBaseURL(p.URL), seawall.WithHTTPTransport(p.Transport()), seawall.WithProtocol(protocol))
	client, err := seawall.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func streamText(t *testing.T, client *seawall.Client) (text string, err error) {
	for chunk, err := range client.ChatStream(t.Context(), question) {
		if err != nil {
			return text, err
		}
		text += chunk.Reasoning + chunk.Text
	}
	return text, nil
}

// The client's decoders are tested on recorded exchanges, so this ties the
// simulated protocols to the real ones.
func TestClientReadsEveryProtocol(t *testing.T) {
	for _, protocol := range typedProtocols {
		t.Run(protocol.String(), func(t *testing.T) {
			virtual(t, seawalltest.Options{APIKey: "key"}, func(t *testing.T, p provider) {
				client := p.connect(t, protocol, seawall.WithAPIKey("key"))
				defer client.Close()

				p.Script(seawalltest.Reply{Break: seawalltest.FailEarly}, fullReply)
				resp, err := client.Chat(t.Context(), question)
				if err != nil {
					t.Fatal(err)
				}
				equal(t, "text", resp.Text(), fullReply.Text)
				equal(t, "usage", resp.Usage, seawall.Usage{
					PromptTokens: 5, CachedTokens: 2, CacheWriteTokens: 1, CompletionTokens: 6, ReasoningTokens: 2, TotalTokens: 11,
				})

				p.Script(seawalltest.Reply{Break: seawalltest.FailEarly}, fullReply, seawalltest.Reply{Break: seawalltest.EndEarly})
				if text, err := streamText(t, client); err != nil || text != fullReply.Reasoning+fullReply.Text {
					t.Errorf("a stream gave %q, %v", text, err)
				}
				if _, err := streamText(t, client); !errors.Is(err, seawall.ErrInterrupted) {
					t.Errorf("a stream that ended early gave %v", err)
				}
			})
		})
	}
}

func TestEveryFaultFailsAlikeInEveryProtocol(t *testing.T) {
	for name, tc := range map[string]struct {
		fault         seawalltest.Fault
		plain, stream error
	}{
		"401":         {seawalltest.Fault{Status: 401}, seawall.ErrAuth, seawall.ErrAuth},
		"429":         {seawalltest.Fault{Status: 429, RetryAfter: time.Second}, seawall.ErrRateLimited, seawall.ErrRateLimited},
		"500":         {seawalltest.Fault{Status: 500}, seawall.ErrServer, seawall.ErrServer},
		"Reset":       {seawalltest.Fault{Break: seawalltest.Reset}, seawall.ErrConnection, seawall.ErrConnection},
		"Stall":       {seawalltest.Fault{Break: seawalltest.Stall}, seawall.ErrReadTimeout, seawall.ErrReadTimeout},
		"pings":       {seawalltest.Fault{Break: seawalltest.Stall, KeepAlive: time.Second}, seawall.ErrReadTimeout, seawall.ErrReadTimeout},
		"StallMidway": {seawalltest.Fault{Break: seawalltest.StallMidway}, seawall.ErrReadTimeout, seawall.ErrReadTimeout},
		"Cut":         {seawalltest.Fault{Break: seawalltest.Cut}, seawall.ErrInterrupted, seawall.ErrInterrupted},
		"Garble":      {seawalltest.Fault{Break: seawalltest.Garble}, seawall.ErrProtocol, seawall.ErrProtocol},
		"EndEarly":    {seawalltest.Fault{Break: seawalltest.EndEarly}, seawall.ErrInterrupted, seawall.ErrInterrupted},
		"FailEarly":   {seawalltest.Fault{Break: seawalltest.FailEarly}, seawall.ErrServer, seawall.ErrServer},
		"FailMidway":  {seawalltest.Fault{Break: seawalltest.FailMidway}, seawall.ErrServer, seawall.ErrServer},
	} {
		tc.fault.Rate = 1
		for _, protocol := range typedProtocols {
			t.Run(name+"/"+protocol.String(), func(t *testing.T) {
				virtual(t, seawalltest.Options{Faults: []seawalltest.Fault{tc.fault}}, func(t *testing.T, p provider) {
					client := p.connect(t, protocol, seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
					defer client.Close()
					if _, err := client.Chat(t.Context(), question); !errors.Is(err, tc.plain) {
						t.Errorf("a plain call gave %v, want %v", err, tc.plain)
					}
					if _, err := streamText(t, client); !errors.Is(err, tc.stream) {
						t.Errorf("a stream gave %v, want %v", err, tc.stream)
					}
				})
			})
		}
	}
}

func TestRealTimesAreTheSameInEveryProtocol(t *testing.T) {
	for name, options := range map[string]seawalltest.Options{"hosted": seawalltest.Hosted(), "batching": seawalltest.Batching(40_000)} {
		times := map[time.Duration]bool{}
		for _, protocol := range typedProtocols {
			virtual(t, options, func(t *testing.T, p provider) {
				client := p.connect(t, protocol)
				defer client.Close()
				start := time.Now()
				if _, err := streamText(t, client); err != nil {
					t.Fatal(err)
				}
				times[time.Since(start)] = true
			})
		}
		if len(times) != 1 || times[0] {
			t.Errorf("%s: the streams took %v", name, times)
		}
	}
}
