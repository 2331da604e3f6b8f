package seawall_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/seawall-go/seawall"
)

// llama returns a client of a real llama-server, with the model that .ci/tinymodel
// writes. Its words mean nothing, but its wire format is the real one.
func llama(t *testing.T, opts ...seawall.Option) *seawall.Client {
	t.Helper()
	url := os.Getenv("SEAWALL_TEST_LLAMA")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA is not set")
	}
	return mustNew(t, append([]seawall.Option{seawall.WithBaseURL(url), seawall.WithAPIKey("sk-test"), seawall.WithModel("tiny")}, opts...)...)
}

// liveBothWays runs f for plain calls and for streams.
func liveBothWays(t *testing.T, f func(*testing.T, func(seawall.ChatRequest) *seawall.ChatResponse)) {
	t.Helper()
	c := llama(t)
	for name, stream := range map[string]bool{"plain": false, "stream": true} {
		t.Run(name, func(t *testing.T) {
			f(t, func(req seawall.ChatRequest) *seawall.ChatResponse {
				t.Helper()
				req.Temperature = new(0.0)
				resp, err := wireChat(t.Context(), c, stream, req)
				if err != nil {
					t.Fatal(err)
				}
				return resp
			})
		})
	}
}

const citySchema = `{"type":"object","properties":{"city":{"enum":["Oslo","北京"]}},"required":["city"],"additionalProperties":false}`

func wantCity(t *testing.T, text string) {
	t.Helper()
	var got struct{ City string }
	if err := json.Unmarshal([]byte(text), &got); err != nil || got.City != "Oslo" && got.City != "北京" {
		t.Errorf("%q does not fit the schema: %v", text, err)
	}
}

func TestLiveChat(t *testing.T) {
	liveBothWays(t, func(t *testing.T, chat func(seawall.ChatRequest) *seawall.ChatResponse) {
		req := ask("你好, world")
		req.MaxTokens, req.Extra = 20, map[string]any{"ignore_eos": true}
		r := chat(req)
		if r.Text() == "" || !utf8.ValidString(r.Text()) || r.Choices[0].FinishReason != "length" || r.ID == "" || r.Model != "tiny" ||
			r.Usage.CompletionTokens != 20 || r.Usage.PromptTokens == 0 {
			t.Errorf("%+v", r)
		}
	})
}

func TestLiveToolLoop(t *testing.T) {
	liveBothWays(t, func(t *testing.T, chat func(seawall.ChatRequest) *seawall.ChatResponse) {
		req := ask("Weather?")
		req.Tools = []seawall.Tool{{Name: "weather", Parameters: citySchema}}
		m := chat(req).Message()
		if len(m.ToolCalls) == 0 || m.ToolCalls[0].Name != "weather" {
			t.Fatalf("%+v", m)
		}
		req.Messages, req.MaxTokens = append(req.Messages, m), 20
		for _, call := range m.ToolCalls {
			wantCity(t, call.Arguments)
			req.Messages = append(req.Messages, seawall.ToolResult(call.ID, "rain"))
		}
		if m = chat(req).Message(); m.Content == "" || len(m.ToolCalls) > 0 {
			t.Errorf("%+v", m)
		}
	})
}

func TestLiveJSONSchema(t *testing.T) {
	liveBothWays(t, func(t *testing.T, chat func(seawall.ChatRequest) *seawall.ChatResponse) {
		req := ask("A city?")
		req.ResponseFormat = &seawall.ResponseFormat{Schema: citySchema, Strict: true}
		wantCity(t, chat(req).Text())
	})
}

func TestLiveEmbed(t *testing.T) {
	c := llama(t, seawall.WithEmbedBatchSize(2))
	input := []string{"sea", "WAL", "你好。", "123", "xyz"} // of one length, or the server's pooling depends on the batch
	all, err := c.Embed(t.Context(), seawall.EmbedRequest{Input: input})
	if err != nil || all.Meta.Attempts != 3 || all.Usage.PromptTokens == 0 {
		t.Fatalf("%+v, %v", all, err)
	}
	for i, text := range input {
		one, err := c.Embed(t.Context(), seawall.EmbedRequest{Input: []string{text}, Extra: map[string]any{"encoding_format": "base64"}})
		if err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(one.Vectors[0], all.Vectors[i], func(a, b float32) bool { return max(a-b, b-a) < 0.01 }) {
			t.Errorf("%q alone is %v, in the list %v", text, one.Vectors[0], all.Vectors[i])
		}
	}
}

func TestLiveModelsAndHealth(t *testing.T) {
	c := llama(t)
	if models, err := c.Models(t.Context()); err != nil || len(models) != 1 || models[0].ID != "tiny" {
		t.Errorf("%+v, %v", models, err)
	}
	if err := c.Health(t.Context()); err != nil {
		t.Error(err)
	}
	wantText(t, llama(t, seawall.WithAPIKey("sk-wrong")).Health(t.Context()), "the key failed")
}

func TestLiveErrorsAreNotRetried(t *testing.T) {
	once := func(err, kind error) {
		t.Helper()
		if e := wantKind(t, err, kind); e.Attempts != 1 {
			t.Error(err)
		}
	}
	c, stranger := llama(t), llama(t, seawall.WithAPIKey("sk-wrong"))
	lost := llama(t, seawall.WithBaseURL(os.Getenv("SEAWALL_TEST_LLAMA")+"/v1"))
	image := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("look", seawall.ImageData("image/png", []byte("png")))}}
	for _, stream := range []bool{false, true} {
		_, err := wireChat(t.Context(), c, stream, ask(strings.Repeat("x", 5000)))
		once(err, seawall.ErrContextLength)
		_, err = wireChat(t.Context(), stranger, stream, ask("hi"))
		once(err, seawall.ErrAuth)
		_, err = wireChat(t.Context(), lost, stream, ask("hi"))
		once(err, seawall.ErrBadRequest)
		_, err = wireChat(t.Context(), c, stream, image)
		once(err, seawall.ErrBadRequest)
	}
	_, err := c.Embed(t.Context(), seawall.EmbedRequest{Input: []string{strings.Repeat("x", 600)}})
	once(err, seawall.ErrContextLength)
}

// llama-server closes its connection after each stream, without saying so.
func TestLiveStreamsBackToBackBreakNoAttempt(t *testing.T) {
	c := llama(t)
	req := ask("hi")
	req.MaxTokens = 4
	for range 100 {
		if _, err := collect(t.Context(), c, req); err != nil {
			t.Fatal(err)
		}
	}
	if s := c.Stats(); s.Attempts != 100 {
		t.Errorf("100 streams took %d attempts", s.Attempts)
	}
}
