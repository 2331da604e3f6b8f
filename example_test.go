package seawall_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// The provider fails once, and the caller sees only the answer.
func Example() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Status: 503}, seawalltest.Reply{Text: "At a quarter past six."})

	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	resp, err := client.Chat(context.Background(), seawall.ChatRequest{
		Messages: []seawall.Message{seawall.User("When is high tide?")},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(resp.Text(), resp.Meta.Attempts, "attempts")
	// Output: At a quarter past six. 2 attempts
}

func ExampleClient_ChatStream() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Text: "At a quarter past six."})
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	ctx := context.Background()
	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("When is high tide?")}}
	var whole seawall.Accumulator
	for chunk, err := range client.ChatStream(ctx, req) {
		if err != nil {
			fmt.Println("the answer is not whole:", err)
			return
		}
		fmt.Print(chunk.Text)
		whole.Add(chunk)
	}
	fmt.Println("\nfinish reason:", whole.Response().Choices[0].FinishReason)
	// Output:
	// At a quarter past six.
	// finish reason: stop
}

func ExampleClient_Embed() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	resp, err := client.Embed(context.Background(), seawall.EmbedRequest{Input: []string{"high tide", "涨潮"}, Dimensions: 8})
	if err != nil {
		panic(err)
	}
	fmt.Println(len(resp.Vectors), "vectors of", len(resp.Vectors[0]))
	// Output: 2 vectors of 8
}

func ExampleClient_Transport() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Body: `{"error":{"message":"upstream failed"}}`})
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithRetry(seawall.Retry{BaseDelay: time.Millisecond}))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	// Give this to openai-go, go-openai or a framework.
	guarded := &http.Client{Transport: client.Transport()}

	body := strings.NewReader(`{"model":"test-model","messages":[{"role":"user","content":"hi"}]}`)
	req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, provider.URL+"/chat/completions", body)
	resp, err := guarded.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", client.Stats().Attempts, "attempts")
	// Output: 200 OK after 2 attempts
}

// Settings for a service whose users are waiting.
func ExampleNew_service() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, err := seawall.New(
		seawall.WithBaseURL(provider.URL),
		seawall.WithModel("test-model"),
		seawall.WithTimeouts(seawall.Timeouts{FirstToken: 10 * time.Second, Total: 2 * time.Minute}),
		seawall.WithConcurrency(seawall.Concurrency{Adaptive: true, Max: 500}),
		seawall.WithQuota(seawall.Quota{Requests: limiter.PerMinute(5000), Tokens: limiter.PerMinute(2_000_000)}),
	)
	if err != nil {
		panic(err)
	}
	defer client.Close()
	fmt.Println("the limit starts at", client.Stats().Limit)
	// Output: the limit starts at 50
}

// Settings for a model that thinks for minutes before it says anything.
func ExampleNew_reasoning() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Reasoning: "Tides lag the moon. ", Text: "At six."})
	client, err := seawall.New(
		seawall.WithBaseURL(provider.URL),
		seawall.WithModel("test-model"),
		seawall.WithTimeouts(seawall.Timeouts{FirstToken: 5 * time.Minute, Read: 2 * time.Minute}),
		seawall.WithRetry(seawall.Retry{MaxAttempts: 2}),
		seawall.WithBreaker(seawall.Breaker{Window: 2 * time.Minute}),
	)
	if err != nil {
		panic(err)
	}
	defer client.Close()

	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("When is high tide?")}}
	for chunk, err := range client.ChatStream(context.Background(), req) {
		if err != nil {
			panic(err)
		}
		fmt.Print(chunk.Reasoning, chunk.Text)
	}
	// Output: Tides lag the moon. At six.
}

func ExampleWithCallOptions() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Status: 503})
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	ctx := context.Background()
	ctx = seawall.WithCallOptions(ctx, seawall.CallOptions{
		Priority:    limiter.Low,
		MaxAttempts: 1,
		Timeouts:    seawall.Timeouts{Read: 5 * time.Minute},
	})
	_, err = client.Chat(ctx, seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Summarize the tide tables.")}})
	fmt.Println(seawall.ErrorKind(err))
	// Output: server
}
