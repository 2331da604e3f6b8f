package redislimit_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// Ten replicas share one provider account.
func ExampleFactory() {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer rdb.Close()

	quota := seawall.Quota{
		Requests: limiter.PerMinute(5000),
		Tokens:   limiter.PerMinute(2_000_000),
		Factory: redislimit.Factory(rdb, redislimit.Options{
			Prefix:   "openai-prod:",
			Replicas: 10,
			OnChange: func(err error) { slog.Warn("rate limits", "shared", err == nil, "cause", err) },
		}),
	}

	client, err := seawall.New(seawall.WithBaseURL("http://127.0.0.1:8080/v1"), seawall.WithQuota(quota))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()
}

// Without Redis, each of four replicas keeps to a quarter of the limit.
func ExampleNewSlidingLog() {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	l, err := redislimit.NewSlidingLog(rdb, limiter.PerMinute(100), redislimit.Options{Replicas: 4})
	if err != nil {
		log.Fatal(err)
	}
	_ = rdb.Close() // stands for an outage

	d, err := l.Allow(context.Background(), limiter.Request{Key: "tenant-7"})
	fmt.Println(d.Allowed, d.Remaining, err)
	fmt.Println(l.Err())
	// Output:
	// true 24 <nil>
	// redislimit: Redis failed: redis: client is closed
}

// Ten replicas hold each tenant to 50 a month between them.
func ExampleNewLedger() {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer rdb.Close()
	capOf := func(context.Context, string) (float64, error) { return 50, nil }

	ledger, err := redislimit.NewLedger(rdb, redislimit.Options{
		Prefix:   "shop:",
		Replicas: 10,
		OnChange: func(err error) { slog.Warn("spend caps", "shared", err == nil, "cause", err) },
	})
	if err != nil {
		log.Print(err)
		return
	}
	spend := seawall.WithSpend(seawall.Spend{Limit: capOf, Ledger: ledger})

	prices := seawall.WithPrices(map[string]seawall.Price{"chat": {Input: 2.50, Output: 10}})
	client, err := seawall.New(seawall.WithBaseURL("http://127.0.0.1:8080/v1"), prices, spend)
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
}
