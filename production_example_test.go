package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

// Two deployments are down, so the spare one answers.
func ExampleWithEndpoints() {
	down := seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: 503}}}
	east := seawalltest.NewServer(down)
	defer east.Close()
	west := seawalltest.NewServer(down)
	defer west.Close()
	spare := seawalltest.NewServer(seawalltest.Options{})
	defer spare.Close()
	const eastKey, westKey = "sk-east", "sk-west"

	client, err := seawall.New(
		seawall.WithModel("chat"),
		seawall.WithEndpoints(
			seawall.Endpoint{Name: "east", BaseURL: east.URL, APIKey: eastKey, Weight: 2},
			seawall.Endpoint{Name: "west", BaseURL: west.URL, APIKey: westKey},
			seawall.Endpoint{Name: "spare", BaseURL: spare.URL, Tier: 1, Limit: 8, Models: map[string]string{"chat": "qwen3-32b"}},
		),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	resp, err := client.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(resp.Meta.Source, resp.Model, resp.Meta.Attempts)
	// Output: spare/chat qwen3-32b 3
}

// The first token has been revoked, and the caller never notices.
func ExampleWithCredentials() {
	provider := seawalltest.NewServer(seawalltest.Options{APIKey: "token-2"})
	defer provider.Close()
	issued := 0
	fetchToken := func(context.Context) (token string, expires time.Time, err error) {
		issued++
		return fmt.Sprint("token-", issued), time.Now().Add(time.Hour), nil
	}

	var mu sync.Mutex
	var bearer string
	var renewAt time.Time
	credentials := func(ctx context.Context, rejected http.Header) (http.Header, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().After(renewAt) || rejected.Get("Authorization") == bearer {
			token, expires, err := fetchToken(ctx)
			if err != nil {
				return nil, err
			}
			bearer = "Bearer " + token
			renewAt = expires.Add(-time.Minute)
		}
		return http.Header{"Authorization": {bearer}}, nil
	}

	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("chat"), seawall.WithCredentials(credentials))
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
	_, err = client.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}})
	fmt.Println(issued, err)
	// Output: 2 <nil>
}

// The first answer uses up the tenant's cap for the day.
func ExampleWithSpend() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Tokens: 1000})
	caps := map[string]float64{"acme": 0.01}

	client, err := seawall.New(
		seawall.WithBaseURL(provider.URL),
		seawall.WithModel("chat"),
		seawall.WithPrices(map[string]seawall.Price{"chat": {Input: 2.50, CachedInput: 0.25, Output: 10}}),
		seawall.WithSpend(seawall.Spend{
			Limit:  func(_ context.Context, tenant string) (float64, error) { return caps[tenant], nil },
			Period: limiter.Day,
		}),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	ctx := context.Background()
	ctx = seawall.WithCallOptions(ctx, seawall.CallOptions{Tenant: "acme", Affinity: "conversation-7"})
	for range 2 {
		_, err := client.Chat(ctx, seawall.ChatRequest{MaxTokens: 1000, Messages: []seawall.Message{seawall.User("Hello")}})
		spent, _ := client.Spent(ctx, "acme")
		fmt.Println(spent, errors.Is(err, seawall.ErrSpendLimit))
	}
	// Output:
	// 0.010005 false
	// 0.010005 true
}

func ExampleClient_Shutdown() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL))
	if err != nil {
		log.Print(err)
		return
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		if err := client.Health(r.Context()); err != nil {
			http.Error(w, seawall.ErrorKind(err), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	probe := func() {
		w := httptest.NewRecorder()
		server.Handler.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/ready", nil))
		fmt.Println(w.Code)
	}
	probe()

	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	if err := errors.Join(server.Shutdown(ctx), client.Shutdown(ctx)); err != nil {
		log.Print("some calls were cut short: ", err)
	}
	probe()
	// Output:
	// 200
	// 503
}
