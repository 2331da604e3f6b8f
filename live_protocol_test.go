package seawall_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
)

// liveProtocols runs f for plain calls and for streams, in Messages and in Responses.
func liveProtocols(t *testing.T, f func(*testing.T, seawall.Protocol, bool)) {
	t.Helper()
	for _, p := range []seawall.Protocol{seawall.AnthropicMessages, seawall.OpenAIResponses} {
		t.Run(p.String()+"/plain", func(t *testing.T) { f(t, p, false) })
		t.Run(p.String()+"/stream", func(t *testing.T) { f(t, p, true) })
	}
}

func liveAnswer(t *testing.T, p seawall.Protocol, stream bool, req seawall.ChatRequest) *seawall.ChatResponse {
	t.Helper()
	req.Temperature = new(0.0)
	resp, err := wireChat(t.Context(), llama(t, seawall.WithProtocol(p), seawall.WithPromptCache()), stream, req)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func TestLiveProtocolsSendTheSamePrompt(t *testing.T) {
	req := seawall.ChatRequest{MaxTokens: 3, Messages: []seawall.Message{
		seawall.System("Be brief."), seawall.User("你好"), seawall.Assistant("Hello"), seawall.User("And?"),
	}}
	liveProtocols(t, func(t *testing.T, p seawall.Protocol, stream bool) {
		want := liveAnswer(t, seawall.OpenAIChat, false, req)
		got := liveAnswer(t, p, stream, req)
		if got.Text() == "" || got.Choices[0].FinishReason != "length" || got.ID == "" || got.Model != "tiny" ||
			got.Usage.PromptTokens != want.Usage.PromptTokens || got.Usage.TotalTokens != want.Usage.TotalTokens {
			t.Errorf("\n got %+v\nwant %+v", got, want)
		}
	})
}

// A tool loop begins in one protocol, is stored, and goes on in each of the three.
func TestLiveToolLoopChangesProtocol(t *testing.T) {
	liveProtocols(t, func(t *testing.T, first seawall.Protocol, stream bool) {
		req := ask("Weather?")
		req.Tools = []seawall.Tool{{Name: "weather", Parameters: citySchema}}
		resp := liveAnswer(t, first, stream, req)
		turn := resp.Message()
		if len(turn.ToolCalls) == 0 || turn.ToolCalls[0].Name != "weather" || resp.Choices[0].FinishReason != "tool_calls" {
			t.Fatalf("%+v", resp)
		}
		req.Messages = append(req.Messages, turn)
		for _, call := range turn.ToolCalls {
			wantCity(t, call.Arguments)
			req.Messages = append(req.Messages, seawall.ToolResult(call.ID, "rain"))
		}
		data, err := json.Marshal(seawall.Conversation(req.Messages))
		if err != nil {
			t.Fatal(err)
		}
		req.Messages = loadConversation(t, data)
		req.MaxTokens = 8
		for _, next := range allProtocols {
			if m := liveAnswer(t, next, stream, req).Message(); m.Content == "" || len(m.ToolCalls) > 0 {
				t.Errorf("%v: %+v", next, m)
			}
		}
	})
}

func TestLiveConversationGoesOnAfterBrokenArguments(t *testing.T) {
	req := seawall.ChatRequest{MaxTokens: 2, Messages: []seawall.Message{
		seawall.User("Weather?"),
		{Role: "assistant", ToolCalls: []seawall.ToolCall{{ID: "c", Name: "weather", Arguments: `{"city`}}},
		seawall.ToolResult("c", "the arguments are not JSON"),
	}}
	for _, p := range allProtocols {
		if resp := liveAnswer(t, p, false, req); resp.Usage.CompletionTokens == 0 {
			t.Errorf("%v: %+v", p, resp)
		}
	}
}

func TestLiveProtocolErrors(t *testing.T) {
	liveProtocols(t, func(t *testing.T, p seawall.Protocol, stream bool) {
		c := llama(t, seawall.WithProtocol(p))
		stranger := llama(t, seawall.WithProtocol(p), seawall.WithAPIKey("sk-wrong"))
		_, err := wireChat(t.Context(), c, stream, ask(strings.Repeat("x", 5000)))
		wantKind(t, err, seawall.ErrContextLength)
		_, err = wireChat(t.Context(), stranger, stream, ask("hi"))
		wantKind(t, err, seawall.ErrAuth)
		wantKind(t, stranger.Health(t.Context()), seawall.ErrAuth)
		if err := c.Health(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

// The tiny model gives every document the same score, so this shows only the shapes.
func TestLiveRerank(t *testing.T) {
	url := os.Getenv("SEAWALL_TEST_LLAMA_RERANK")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA_RERANK is not set")
	}
	c := llama(t, seawall.WithBaseURL(url))
	req := seawall.RerankRequest{Query: "sea", Documents: []string{"wall", "海堤", "tide"}}
	resp, err := c.Rerank(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	var indexes []int
	for _, r := range resp.Results {
		indexes = append(indexes, r.Index)
	}
	slices.Sort(indexes)
	if !slices.Equal(indexes, []int{0, 1, 2}) || resp.Results[0].Score == 0 || resp.Usage.PromptTokens == 0 {
		t.Errorf("%+v", resp)
	}

	req.TopN = 2
	resp, err = c.Rerank(t.Context(), req)
	if err != nil || len(resp.Results) != 2 {
		t.Errorf("%+v, %v", resp, err)
	}
	_, err = llama(t).Rerank(t.Context(), req)
	if e := wantKind(t, err, seawall.ErrServer); e.Attempts != 1 || !strings.Contains(err.Error(), "--reranking") {
		t.Errorf("a server that does not rerank: %v", err)
	}
	req.Documents[0] = strings.Repeat("x", 2000)
	_, err = c.Rerank(t.Context(), req)
	wantKind(t, err, seawall.ErrContextLength)
}
