package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
	"github.com/seawall-go/seawall/tools"
)

func Example() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(
		seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "weather", Arguments: `{"city":"Oslo"}`}}},
		seawalltest.Reply{Text: "Take an umbrella."},
	)
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx := context.Background()

	type place struct {
		City string `json:"city" jsonschema:"the city's name in English"`
		Days int    `json:"days,omitempty"`
	}
	weather := tools.Func("weather", "Tells the weather in a city.", func(_ context.Context, p place) (string, error) {
		return "rain in " + p.City, nil
	})
	loop, err := tools.New(client, tools.Options{}, weather)
	if err != nil {
		log.Print(err)
		return
	}
	result, err := loop.Run(ctx, seawall.ChatRequest{Messages: []seawall.Message{seawall.User("What shall I wear in Oslo?")}})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Response.Text())
	// Output: Take an umbrella.
}

func ExampleLoop_Resume() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(
		seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{ID: "call00001", Name: "refund", Arguments: `{"Order":7}`}}},
		seawalltest.Reply{Text: "It is refunded."},
	)
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx := context.Background()
	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Refund order 7.")}}
	refund := tools.Func("refund", "Refunds an order.", func(context.Context, struct{ Order int }) (string, error) {
		return "done", nil
	})

	type approvedKey struct{}
	loop, _ := tools.New(client, tools.Options{
		Approve: func(ctx context.Context, call seawall.ToolCall) error {
			if call.Name == "refund" && ctx.Value(approvedKey{}) != call {
				return tools.ErrPending
			}
			return nil
		},
	}, refund)
	paused, _ := loop.Run(ctx, req)
	stored, _ := json.Marshal(paused.Messages)

	// Later, in any process, once a person has agreed to paused.Pending[0]:
	var messages seawall.Conversation
	_ = json.Unmarshal(stored, &messages)
	ctx = context.WithValue(ctx, approvedKey{}, paused.Pending[0])
	result, _ := loop.Resume(ctx, seawall.ChatRequest{Messages: messages})
	fmt.Println(result.Response.Text())
	// Output: It is refunded.
}

func ExampleLoop_Stream() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "now"}}}, seawalltest.Reply{Text: "It is noon."})
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx := context.Background()
	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("What time is it?")}}
	now := tools.Func("now", "Tells the time.", func(context.Context, struct{}) (string, error) { return "12:00", nil })
	loop, _ := tools.New(client, tools.Options{}, now)

	for event, err := range loop.Stream(ctx, req) {
		switch {
		case err != nil:
			log.Print(err)
		case event.Chunk != nil:
			fmt.Print(event.Chunk.Text)
		case event.Call != nil:
			fmt.Println("calling", event.Call.Name)
		case event.Output != nil:
			fmt.Println("got", event.Output.Text)
		}
	}
	// Output:
	// calling now
	// got 12:00
	// It is noon.
}
