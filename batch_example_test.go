package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleBatch() {
	provider := seawalltest.NewServer(seawalltest.Options{}) // echoes each prompt
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = client.Close() }()
	ctx := context.Background()
	prompts := []string{"one", "two", "三"}

	requests := func(yield func(seawall.ChatRequest) bool) {
		for _, p := range prompts {
			if !yield(seawall.ChatRequest{Messages: []seawall.Message{seawall.User(p)}}) {
				return
			}
		}
	}
	for r := range seawall.Batch(ctx, client, requests, seawall.BatchOptions{Ordered: true}) {
		switch {
		case errors.Is(r.Err, seawall.ErrBatchStopped):
			fmt.Println(r.Index, "is left for another run:", r.Err)
		case r.Err != nil:
			fmt.Println(r.Index, "failed:", r.Err)
		default:
			fmt.Println(r.Index, r.Response.Text())
		}
	}
	// Output:
	// 0 You said: one
	// 1 You said: two
	// 2 You said: 三
}
