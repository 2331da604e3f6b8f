package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleWithHeader_azure() {
	client, err := seawall.New(
		seawall.WithBaseURL("https://NAME.openai.azure.com/openai/deployments/DEPLOYMENT?api-version=2024-10-21"),
		seawall.WithHeader("api-key", os.Getenv("AZURE_OPENAI_API_KEY")),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client)
	// Output: seawall.Client(https://NAME.openai.azure.com/openai/deployments/DEPLOYMENT)
}

func ExampleToolResult() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(
		seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "weather", Arguments: `{"city":"Oslo"}`}}},
		seawalltest.Reply{Text: "Take an umbrella."},
	)
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx := context.Background()
	run := func(call seawall.ToolCall) string {
		fmt.Println(call.Name, call.Arguments)
		return "rain"
	}

	req := seawall.ChatRequest{
		Messages: []seawall.Message{seawall.User("What should I take to Oslo?")},
		Tools:    []seawall.Tool{{Name: "weather", Parameters: `{"type":"object","properties":{"city":{"type":"string"}}}`}},
	}
	for range 10 {
		resp, err := client.Chat(ctx, req)
		if err != nil {
			fmt.Println(err)
			break
		}
		turn := resp.Message()
		if len(turn.ToolCalls) == 0 {
			fmt.Println(turn.Content)
			break
		}
		req.Messages = append(req.Messages, turn)
		for _, call := range turn.ToolCalls {
			req.Messages = append(req.Messages, seawall.ToolResult(call.ID, run(call)))
		}
	}
	// Output:
	// weather {"city":"Oslo"}
	// Take an umbrella.
}

func ExampleError() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Status: 429, RetryAfter: time.Hour})
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx, req := context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}}

	_, err := client.Chat(ctx, req)
	if errors.Is(err, seawall.ErrContextLength) {
		fmt.Println("shorten the conversation")
	}
	if e, ok := errors.AsType[*seawall.Error](err); ok && e.Retryable() {
		fmt.Println(seawall.ErrorKind(err), "for another", e.RetryAfter)
	}
	if api, ok := errors.AsType[*seawall.APIError](err); ok {
		fmt.Println("the provider said", api.StatusCode)
	}
	// Output:
	// rate_limited for another 1h0m0s
	// the provider said 429
}

func ExampleWithClassifier() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Status: 429, Body: `{"error":{"code":"team_budget_spent"}}`})

	classifier := seawall.WithClassifier(func(e *seawall.APIError, v seawall.Verdict) seawall.Verdict {
		if e.Code == "team_budget_spent" {
			return seawall.Verdict{Kind: seawall.ErrQuotaExhausted}
		}
		return v
	})
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"), classifier)
	defer client.Close()

	_, err := client.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}})
	fmt.Println(err)
	// Output: seawall: quota exhausted: HTTP 429 (team_budget_spent): Too Many Requests
}
