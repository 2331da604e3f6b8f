package seawalltest_test

import (
	"errors"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// The client's decoders are tested on recorded exchanges, so this ties the
// simulated protocols to the real ones.
func TestClientReadsEveryProtocol(t *testing.T) {
	for _, protocol := range []seawall.Protocol{seawall.OpenAIChat, seawall.OpenAIResponses, seawall.AnthropicMessages} {
		t.Run(protocol.String(), func(t *testing.T) {
			virtual(t, seawalltest.Options{APIKey: "key"}, func(t *testing.T, p provider) {
				client, err := seawall.New(seawall.WithBaseURL(p.URL), seawall.WithHTTPTransport(p.Transport()),
					seawall.WithAPIKey("key"), seawall.WithProtocol(protocol))
				if err != nil {
					t.Fatal(err)
				}
				defer client.Close()
				req := seawall.ChatRequest{Model: "m", Messages: []seawall.Message{seawall.User("When is high tide?")}}

				p.Script(seawalltest.Reply{Break: seawalltest.FailEarly}, fullReply)
				resp, err := client.Chat(t.Context(), req)
				if err != nil {
					t.Fatal(err)
				}
				equal(t, "text", resp.Text(), fullReply.Text)
				equal(t, "usage", resp.Usage, seawall.Usage{
					PromptTokens: 5, CachedTokens: 2, CacheWriteTokens: 1, CompletionTokens: 6, ReasoningTokens: 2, TotalTokens: 11,
				})

				stream := func() (text string, err error) {
					for chunk, err := range client.ChatStream(t.Context(), req) {
						if err != nil {
							return text, err
						}
						text += chunk.Reasoning + chunk.Text
					}
					return text, nil
				}
				p.Script(seawalltest.Reply{Break: seawalltest.FailEarly}, fullReply, seawalltest.Reply{Break: seawalltest.EndEarly})
				if text, err := stream(); err != nil || text != fullReply.Reasoning+fullReply.Text {
					t.Errorf("a stream gave %q, %v", text, err)
				}
				if _, err := stream(); !errors.Is(err, seawall.ErrInterrupted) {
					t.Errorf("a stream that ended early gave %v", err)
				}
			})
		})
	}
}
