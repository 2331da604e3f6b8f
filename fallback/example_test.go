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

// scripted returns a client of a simulated provider that gives these replies.
func scripted(host string, replies ...seawalltest.Reply) *seawall.Client {
	provider := seawalltest.NewInMemory(seawalltest.Options{})
	provider.Script(replies...)
	client, err := seawall.New(seawall.WithBaseURL("http://"+host), seawall.WithHTTPTransport(provider.Transport()),
		seawall.WithModel("big"), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func ExampleChain() {
	primary := scripted("primary.test", seawalltest.Reply{Status: 503}, seawalltest.Reply{Status: 503})
	second := scripted("second.test", seawalltest.Reply{Text: "Paris."})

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
	primary := scripted("primary.test", seawalltest.Reply{Text: "The capital is Paris.", Break: seawalltest.Cut})
	chat := fallback.Chain(fallback.Options{}, primary, scripted("second.test", seawalltest.Reply{Text: "It is Paris."}))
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
	client := scripted("primary.test", seawalltest.Reply{Text: "We open at nine."}, seawalltest.Reply{Status: 503}, seawalltest.Reply{Status: 503})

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
