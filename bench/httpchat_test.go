package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/httpchat"
	"github.com/seawall-go/seawall/seawalltest"
)

// behindHandler returns the base URL of an httpchat handler, and the provider behind it.
func behindHandler(t *testing.T, replies ...seawalltest.Reply) (string, *seawalltest.Server) {
	t.Helper()
	provider := seawalltest.NewInMemory(seawalltest.Options{})
	t.Cleanup(provider.Close)
	provider.Script(replies...)
	client, err := seawall.New(seawall.WithBaseURL("http://provider.test/v1"), seawall.WithHTTPTransport(provider.Transport()),
		seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	handler, err := httpchat.New(client, httpchat.Options{
		Prepare: func(r *http.Request, _ *seawall.ChatRequest) (context.Context, error) { return r.Context(), nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/v1", provider
}

var (
	weatherCalls = seawalltest.Reply{Reasoning: "Two cities.", FinishReason: "stop", ToolCalls: []seawalltest.ToolCall{
		{ID: "call00001", Name: "weather", Arguments: `{"city": "北京"}`}, {ID: "call00002", Name: "now"},
	}}
	weatherAnswer = seawalltest.Reply{Text: "It is 晴.\n\ndata: [DONE]"}
	brokenAnswer  = seawalltest.Reply{Text: "one two three four", Break: seawalltest.Cut}
)

func TestOpenAIGoThroughTheHandler(t *testing.T) {
	for _, stream := range []bool{false, true} {
		url, provider := behindHandler(t, weatherCalls, weatherAnswer, seawalltest.Reply{Status: 401}, brokenAnswer, brokenAnswer, brokenAnswer)
		sdk := openai.NewClient(option.WithBaseURL(url), option.WithAPIKey("theirs"))
		params := openai.ChatCompletionNewParams{
			Model:    "m",
			Messages: []openai.ChatCompletionMessageParamUnion{openai.DeveloperMessage("Be brief."), openai.UserMessage("Weather?")},
			Tools:    []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather"})},
		}
		chat := func() (*openai.ChatCompletion, error) {
			if !stream {
				return sdk.Chat.Completions.New(t.Context(), params)
			}
			params.StreamOptions.IncludeUsage = openai.Bool(true)
			chunks := sdk.Chat.Completions.NewStreaming(t.Context(), params)
			defer chunks.Close()
			var whole openai.ChatCompletionAccumulator
			for chunks.Next() {
				if !whole.AddChunk(chunks.Current()) {
					t.Errorf("the SDK refused the chunk %s", chunks.Current().RawJSON())
				}
			}
			return &whole.ChatCompletion, chunks.Err()
		}

		got, err := chat()
		if err != nil {
			t.Fatal(err)
		}
		calls := got.Choices[0].Message.ToolCalls
		if len(calls) != 2 || calls[0].Function.Arguments != `{"city": "北京"}` || calls[1].Function.Arguments != "{}" ||
			got.Choices[0].FinishReason != "tool_calls" || got.Usage.TotalTokens == 0 {
			t.Fatalf("stream %v: got %+v", stream, got)
		}
		params.Messages = append(params.Messages, got.Choices[0].Message.ToParam(), openai.ToolMessage("晴", calls[0].ID), openai.ToolMessage("noon", calls[1].ID))
		got, err = chat()
		if err != nil || got.Choices[0].Message.Content != weatherAnswer.Text || provider.Requests()[1].Messages[4].ToolCallID != "call00002" {
			t.Fatalf("stream %v: got %+v, %v", stream, got, err)
		}

		_, err = chat()
		if api, ok := errors.AsType[*openai.Error](err); !ok || api.StatusCode != http.StatusBadGateway || provider.Stats().Requests != 3 {
			t.Errorf("stream %v: a bad key of ours: got %v after %d requests", stream, err, provider.Stats().Requests)
		}
		if stream {
			if got, err := chat(); err == nil {
				t.Errorf("a broken stream passed for whole: %+v", got)
			}
		}
	}
}

func TestGoOpenAIThroughTheHandler(t *testing.T) {
	url, _ := behindHandler(t, weatherCalls, weatherAnswer, brokenAnswer, seawalltest.Reply{Status: 429})
	config := goopenai.DefaultConfig("theirs")
	config.BaseURL = url
	sdk := goopenai.NewClientWithConfig(config)
	req := goopenai.ChatCompletionRequest{
		Model:    "m",
		Messages: []goopenai.ChatCompletionMessage{{Role: "user", Content: "Weather?"}},
		Tools:    []goopenai.Tool{{Type: "function", Function: &goopenai.FunctionDefinition{Name: "weather"}}},
	}
	got, err := sdk.CreateChatCompletion(t.Context(), req)
	if err != nil || len(got.Choices[0].Message.ToolCalls) != 2 || got.Choices[0].Message.ReasoningContent != "Two cities." {
		t.Fatalf("got %+v, %v", got, err)
	}

	req.Messages = append(req.Messages, got.Choices[0].Message, goopenai.ChatCompletionMessage{Role: "tool", ToolCallID: "call00001", Content: "晴"})
	req.StreamOptions = &goopenai.StreamOptions{IncludeUsage: true}
	read := func() (text string, tokens int, err error) {
		stream, err := sdk.CreateChatCompletionStream(t.Context(), req)
		if err != nil {
			return "", 0, err
		}
		defer stream.Close()
		for {
			chunk, err := stream.Recv()
			if err != nil {
				return text, tokens, err
			}
			if chunk.Usage != nil {
				tokens = chunk.Usage.TotalTokens
				continue
			}
			text += chunk.Choices[0].Delta.Content
		}
	}
	if text, tokens, err := read(); text != weatherAnswer.Text || tokens == 0 || !errors.Is(err, io.EOF) {
		t.Errorf("got %q, %d tokens, %v", text, tokens, err)
	}
	_, _, err = read()
	if api, ok := errors.AsType[*goopenai.APIError](err); !ok || api.Code != "upstream_error" {
		t.Errorf("a broken stream: got %v", err)
	}
	_, _, err = read()
	if api, ok := errors.AsType[*goopenai.APIError](err); !ok || api.HTTPStatusCode != http.StatusTooManyRequests {
		t.Errorf("a throttle: got %v", err)
	}
}
