package main

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	goopenai "github.com/sashabaranov/go-openai"
)

// goOpenAI is go-openai, which ships no defenses.
type goOpenAI struct {
	sdk  *goopenai.Client
	http *http.Client
}

func newGoOpenAI(s settings) (client, error) { return goOpenAIOver(s.url, s.httpClient()), nil }

func goOpenAIOver(url string, hc *http.Client) goOpenAI {
	config := goopenai.DefaultConfig(apiKey)
	config.BaseURL, config.HTTPClient = url, hc
	return goOpenAI{goopenai.NewClientWithConfig(config), hc}
}

func (goOpenAI) request(prompt string, maxTokens int) goopenai.ChatCompletionRequest {
	return goopenai.ChatCompletionRequest{
		Model: model, MaxCompletionTokens: maxTokens,
		Messages: []goopenai.ChatCompletionMessage{{Role: goopenai.ChatMessageRoleUser, Content: prompt}},
	}
}

func (c goOpenAI) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	resp, err := c.sdk.CreateChatCompletion(ctx, c.request(prompt, maxTokens))
	if err != nil {
		return "", "", err
	}
	return resp.ID, resp.Choices[0].Message.Content, nil
}

func (c goOpenAI) stream(ctx context.Context, prompt string, each func(string)) error {
	s, err := c.sdk.CreateChatCompletionStream(ctx, c.request(prompt, 0))
	if err != nil {
		return err
	}
	defer s.Close()
	for {
		chunk, err := s.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, choice := range chunk.Choices {
			each(choice.Delta.Content)
		}
	}
}

func (c goOpenAI) close() { c.http.CloseIdleConnections() }

// openAIGo is openai-go, which ships a timeout and retries.
type openAIGo struct {
	sdk  openai.Client
	http *http.Client
}

type openAIStream = ssestream.Stream[openai.ChatCompletionChunk]

func newOpenAIGo(s settings) (client, error) {
	return openAIGoOver(s.url, s.httpClient(), option.WithRequestTimeout(s.read), option.WithMaxRetries(s.attempts-1)), nil
}

func openAIGoOver(url string, hc *http.Client, opts ...option.RequestOption) *openAIGo {
	opts = append(opts, option.WithBaseURL(url), option.WithAPIKey(apiKey), option.WithHTTPClient(hc))
	return &openAIGo{openai.NewClient(opts...), hc}
}

func (*openAIGo) request(prompt string, maxTokens int) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}}
	if maxTokens > 0 {
		params.MaxTokens = openai.Int(int64(maxTokens))
	}
	return params
}

func (c *openAIGo) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	params := c.request(prompt, maxTokens)
	params.Model = modelOf(ctx)
	resp, err := c.sdk.Chat.Completions.New(ctx, params)
	if err != nil {
		return "", "", err
	}
	return resp.ID, resp.Choices[0].Message.Content, nil
}

func (c *openAIGo) stream(ctx context.Context, prompt string, each func(string)) error {
	return drain(c.sdk.Chat.Completions.NewStreaming(ctx, c.request(prompt, 0)), each)
}

func drain(s *openAIStream, each func(string)) error {
	defer s.Close()
	for s.Next() {
		for _, choice := range s.Current().Choices {
			each(choice.Delta.Content)
		}
	}
	return s.Err()
}

func (c *openAIGo) close() { c.http.CloseIdleConnections() }
