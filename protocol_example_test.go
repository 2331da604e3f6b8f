package seawall_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleWithProtocol() {
	claude, err := seawall.New(
		seawall.WithProtocol(seawall.AnthropicMessages),
		seawall.WithBaseURL("https://api.anthropic.com/v1"),
		seawall.WithAPIKey(os.Getenv("ANTHROPIC_API_KEY")),
		seawall.WithModel("claude-sonnet-4-5"),
		seawall.WithPromptCache(),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer claude.Close()

	// What the protocol cannot express is refused before anything is sent.
	_, err = claude.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}, N: 2})
	fmt.Println(errors.Is(err, errors.ErrUnsupported))
	// Output: true
}

// A chain may cross vendors, and each step may change the request for its own.
func ExampleWithProtocol_chain() {
	down := seawalltest.NewServer(seawalltest.Options{})
	defer down.Close()
	down.Script(seawalltest.Reply{Status: 401})
	up := seawalltest.NewServer(seawalltest.Options{})
	defer up.Close()
	up.Script(seawalltest.Reply{Text: "At six."})
	gpt, _ := seawall.New(seawall.WithProtocol(seawall.OpenAIResponses), seawall.WithBaseURL(down.URL), seawall.WithModel("gpt"))
	defer gpt.Close()
	claude, _ := seawall.New(seawall.WithProtocol(seawall.AnthropicMessages), seawall.WithBaseURL(up.URL), seawall.WithModel("claude"))
	defer claude.Close()

	thinking := fallback.Edit(claude, func(req *seawall.ChatRequest) {
		req.Extra = map[string]any{"thinking": map[string]any{"type": "adaptive"}}
	})
	chat := fallback.Chain(fallback.Options{}, gpt, thinking)

	resp, err := chat.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("When is high tide?")}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(resp.Text(), resp.Meta.Degraded)
	// Output: At six. true
}

func ExampleConversation() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Text: "At six."}, seawalltest.Reply{Text: "At noon."})
	client, _ := seawall.New(seawall.WithProtocol(seawall.AnthropicMessages), seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()

	// reply takes the stored conversation, and returns it with two more messages.
	reply := func(ctx context.Context, stored []byte, question string) ([]byte, error) {
		var history seawall.Conversation
		if err := json.Unmarshal(stored, &history); err != nil {
			return nil, err
		}
		history = append(history, seawall.User(question))
		resp, err := client.Chat(ctx, seawall.ChatRequest{Messages: history})
		if err != nil {
			return nil, err
		}
		history = append(history, resp.Message())
		return json.Marshal(history)
	}

	stored := []byte("[]")
	for _, question := range []string{"High tide?", "And low?"} {
		var err error
		stored, err = reply(context.Background(), stored, question)
		if err != nil {
			fmt.Println(err)
			return
		}
	}
	fmt.Println(string(stored))
	// Output: {"version":1,"messages":[{"role":"user","content":"High tide?"},{"role":"assistant","content":"At six."},{"role":"user","content":"And low?"},{"role":"assistant","content":"At noon."}]}
}

func ExampleClient_Rerank() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx := context.Background()

	documents := []string{"Parking is free.", "Refunds take 14 days."}
	ranked, err := client.Rerank(ctx, seawall.RerankRequest{Query: "How long do refunds take?", Documents: documents, TopN: 1})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, r := range ranked.Results {
		fmt.Println(documents[r.Index])
	}
	// Output: Refunds take 14 days.
}
