package fallback_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleChain() {
	primaryProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer primaryProvider.Close()
	primaryProvider.Script(seawalltest.Reply{Status: 503}, seawalltest.Reply{Status: 503})
	primary, _ := seawall.New(seawall.WithBaseURL("http://primary.test"), seawall.WithHTTPTransport(primaryProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	secondProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer secondProvider.Close()
	secondProvider.Script(seawalltest.Reply{Text: "Paris."})
	second, _ := seawall.New(seawall.WithBaseURL("http://second.test"), seawall.WithHTTPTransport(secondProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	chat := fallback.Chain(fallback.Options{},
		primary,
		fallback.Model(primary, "small"),
		fallback.Model(second, "other"),
		fallback.Static("We are busy. Please try again shortly."),
	)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	resp, err := chat.Chat(ctx, seawall.ChatRequest{Messages: []seawall.Message{seawall.User("The capital of France?")}})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(resp.Text(), resp.Meta.Source, resp.Meta.Degraded, seawall.ErrorKind(resp.Meta.Cause))
	// Output: Paris. second.test/other true server
}

func ExampleChain_restart() {
	primaryProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer primaryProvider.Close()
	primaryProvider.Script(seawalltest.Reply{Text: "The capital is Paris.", Break: seawalltest.Cut})
	primary, _ := seawall.New(seawall.WithBaseURL("http://primary.test"), seawall.WithHTTPTransport(primaryProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	secondProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer secondProvider.Close()
	secondProvider.Script(seawalltest.Reply{Text: "It is Paris."})
	second, _ := seawall.New(seawall.WithBaseURL("http://second.test"), seawall.WithHTTPTransport(secondProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	chat := fallback.Chain(fallback.Options{}, primary, second)
	ctx := context.Background()

	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("The capital of France?")}}
	req.Options.Restart = true
	for chunk, err := range chat.ChatStream(ctx, req) {
		if err != nil {
			log.Print(err)
			return
		}
		if chunk.Reset {
			fmt.Println(" [clear the screen]")
		}
		fmt.Print(chunk.Text)
	}
	// Output:
	// The capital [clear the screen]
	// It is Paris.
}

func ExampleCache() {
	clientProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer clientProvider.Close()
	clientProvider.Script(seawalltest.Reply{Text: "We open at nine."}, seawalltest.Reply{Status: 503}, seawalltest.Reply{Status: 503})
	client, _ := seawall.New(seawall.WithBaseURL("http://primary.test"), seawall.WithHTTPTransport(clientProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	type tenantKey struct{}
	cached := fallback.Cache(client, fallback.CacheOptions{
		MaxAge: 24 * time.Hour,
		Scope: func(ctx context.Context) string {
			tenant, _ := ctx.Value(tenantKey{}).(string)
			return tenant
		},
	})

	chat := fallback.Chain(fallback.Options{}, cached, fallback.Static("Please try again."))
	for _, tenant := range []string{"bakery", "bakery", "garage"} {
		ctx := context.WithValue(context.Background(), tenantKey{}, tenant)
		resp, err := chat.Chat(ctx, seawall.ChatRequest{Messages: []seawall.Message{seawall.User("When do you open?")}})
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%s (%s)\n", resp.Text(), resp.Meta.Source)
	}
	// Output:
	// We open at nine. (primary.test/big)
	// We open at nine. (cache)
	// Please try again. (static)
}

func ExampleEdit() {
	secondProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer secondProvider.Close()
	secondProvider.Script(seawalltest.Reply{Text: "Paris."})
	second, _ := seawall.New(seawall.WithBaseURL("http://second.test"), seawall.WithHTTPTransport(secondProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	reasoner := fallback.Edit(second, func(req *seawall.ChatRequest) {
		req.Model = "reasoner"
		req.Temperature = nil
	})

	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("The capital of France?")}, Temperature: new(0.0)}
	resp, err := reasoner.Chat(context.Background(), req)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(resp.Text(), resp.Meta.Source)
	// Output: Paris. second.test/reasoner
}

func ExampleHold() {
	primaryProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer primaryProvider.Close()
	primaryProvider.Script(seawalltest.Reply{Text: "The capital is Paris.", Break: seawalltest.Cut})
	primary, _ := seawall.New(seawall.WithBaseURL("http://primary.test"), seawall.WithHTTPTransport(primaryProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	secondProvider := seawalltest.NewInMemory(seawalltest.Options{})
	defer secondProvider.Close()
	secondProvider.Script(seawalltest.Reply{Text: "It is Paris."})
	second, _ := seawall.New(seawall.WithBaseURL("http://second.test"), seawall.WithHTTPTransport(secondProvider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))

	chat := fallback.Hold(fallback.Chain(fallback.Options{}, primary, second))

	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("The capital of France?")}}
	for chunk, err := range chat.ChatStream(context.Background(), req) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Print(chunk.Text)
	}
	// Output: It is Paris.
}
