package sdks

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/seawall-go/seawall"
)

const apiKey = "sk-test"

// A connection is how an SDK reaches a provider. It keeps its defaults, retries included.
type connection struct {
	url  string // ends in /v1
	http *http.Client
}

func (c connection) openAI() *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(c.url), option.WithAPIKey(apiKey), option.WithHTTPClient(c.http)))
}

func (c connection) anthropic() *anthropic.Client {
	return new(anthropic.NewClient(anthropicoption.WithBaseURL(strings.TrimSuffix(c.url, "/v1")),
		anthropicoption.WithAPIKey(apiKey), anthropicoption.WithHTTPClient(c.http)))
}

func (c connection) google(ctx context.Context, backend genai.Backend) *genai.Client {
	options := genai.HTTPOptions{BaseURL: strings.TrimSuffix(c.url, "/v1")}
	client, err := genai.NewClient(ctx, &genai.ClientConfig{Backend: backend, APIKey: apiKey, HTTPClient: c.http, HTTPOptions: options})
	if err != nil {
		panic(err)
	}
	return client
}

func newWall(t *testing.T, url string, opts ...seawall.Option) *seawall.Client {
	t.Helper()
	wall, err := seawall.New(append(opts, seawall.WithBaseURL(url))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = wall.Close() })
	return wall
}

// An asker asks a model for an answer, and returns all the text that it got.
type asker func(ctx context.Context, c connection, model string, stream bool) (string, error)

var askers = map[string]asker{
	"chat":      askChat,
	"Responses": askResponses,
	"Messages":  askMessages,
	"Gemini":    askGoogle(genai.BackendGeminiAPI),
	"Vertex":    askGoogle(genai.BackendVertexAI),
}

func askChat(ctx context.Context, c connection, model string, stream bool) (string, error) {
	params := openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")}}
	var text strings.Builder
	if !stream {
		reply, err := c.openAI().Chat.Completions.New(ctx, params)
		if err != nil || len(reply.Choices) == 0 {
			return "", err
		}
		return reply.Choices[0].Message.Content, nil
	}
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	s := c.openAI().Chat.Completions.NewStreaming(ctx, params)
	defer s.Close()
	for s.Next() {
		for _, choice := range s.Current().Choices {
			text.WriteString(choice.Delta.Content)
		}
	}
	return text.String(), s.Err()
}

func responseParams(model string) responses.ResponseNewParams {
	return responses.ResponseNewParams{Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")}}
}

func askResponses(ctx context.Context, c connection, model string, stream bool) (string, error) {
	if !stream {
		reply, err := c.openAI().Responses.New(ctx, responseParams(model))
		if err != nil {
			return "", err
		}
		return reply.OutputText(), nil
	}
	var text strings.Builder
	s := c.openAI().Responses.NewStreaming(ctx, responseParams(model))
	defer s.Close()
	for s.Next() {
		text.WriteString(s.Current().Delta)
	}
	return text.String(), s.Err()
}

var claudePrompt = []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))}

func askMessages(ctx context.Context, c connection, model string, stream bool) (string, error) {
	params := anthropic.MessageNewParams{Model: model, MaxTokens: 100, Messages: claudePrompt}
	if !stream {
		reply, err := c.anthropic().Messages.New(ctx, params)
		if err != nil || len(reply.Content) == 0 {
			return "", err
		}
		return reply.Content[0].Text, nil
	}
	var text strings.Builder
	s := c.anthropic().Messages.NewStreaming(ctx, params)
	defer s.Close()
	for s.Next() {
		text.WriteString(s.Current().Delta.Text)
	}
	return text.String(), s.Err()
}

func askGoogle(backend genai.Backend) asker {
	return func(ctx context.Context, c connection, model string, stream bool) (string, error) {
		models := c.google(ctx, backend).Models
		if !stream {
			reply, err := models.GenerateContent(ctx, model, genai.Text("hi"), nil)
			if err != nil {
				return "", err
			}
			return reply.Text(), nil
		}
		var text strings.Builder
		for reply, err := range models.GenerateContentStream(ctx, model, genai.Text("hi"), nil) {
			if err != nil {
				return text.String(), err
			}
			text.WriteString(reply.Text())
		}
		return text.String(), nil
	}
}
