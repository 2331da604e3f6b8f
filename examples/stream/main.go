// Command stream is a chat service to start from. It serves OpenAI's chat completions
// at /v1/chat/completions and plain events at /?q=QUESTION, with a tool, a second
// vendor, a monthly cap for each tenant and quotas that its replicas share.
//
// With no settings it uses a simulated provider. docs/serving.md lists the settings,
// which are environment variables.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/httpchat"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
	"github.com/seawall-go/seawall/tools"
)

const (
	tokensPerMinute = 200_000 // at each vendor, for all replicas together
	maxAnswerTokens = 2000
	shutdownGrace   = 30 * time.Second
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	s, err := readSettings()
	if err != nil {
		return err
	}
	if len(s.vendors) == 0 {
		provider := simulate(&s)
		defer provider.Close()
	}

	// Redis keeps the tenants' accounts and the quotas for all replicas.
	var rdb *redis.Client
	ledger := limiter.NewLedger()
	if s.redisAddr != "" {
		rdb = redis.NewClient(&redis.Options{Addr: s.redisAddr})
		defer rdb.Close()
		ledger, err = redislimit.NewLedger(rdb, redislimit.Options{Prefix: "stream:"})
		if err != nil {
			return err
		}
	}

	var steps []seawall.Chatter
	for _, v := range s.vendors {
		client, err := connect(v, s.monthlyCap, ledger, rdb)
		if err != nil {
			return fmt.Errorf("check %[1]s_URL and %[1]s_KEY: %w", v.name, err)
		}
		defer client.Close()
		steps = append(steps, client)
	}

	// The chain is inside the loop, so the second vendor can take over at any turn.
	chain := fallback.Chain(fallback.Options{Observer: seawall.LogObserver(nil)}, steps...)
	now := tools.Func("now", "Tells the date and time.", func(context.Context, struct{}) (string, error) {
		return time.Now().Format(time.RFC1123), nil
	})
	loop, err := tools.New(chain, tools.Options{MaxTurns: 5}, now)
	if err != nil {
		return err
	}
	handler, err := routes(loop, s.tenants)
	if err != nil {
		return err
	}
	return serve(s.addr, handler)
}

// connect returns the client for one vendor. All share the ledger, so a tenant has
// one cap, whoever answers.
func connect(v vendor, monthlyCap float64, ledger *limiter.Ledger, rdb *redis.Client) (*seawall.Client, error) {
	quota := seawall.Quota{Tokens: limiter.PerMinute(tokensPerMinute)}
	if rdb != nil {
		quota.Factory = redislimit.Factory(rdb, redislimit.Options{Prefix: v.name + ":"})
	}
	opts := []seawall.Option{
		seawall.WithBaseURL(v.url), seawall.WithAPIKey(v.key), seawall.WithModel(v.model), seawall.WithProtocol(v.protocol),
		seawall.WithQuota(quota), seawall.WithObserver(seawall.LogObserver(nil)),
	}
	if v.price != nil {
		opts = append(opts, seawall.WithPrices(map[string]seawall.Price{v.model: *v.price}))
	}
	if monthlyCap != seawall.Off {
		// A real service would look up the tenant's plan here.
		limit := func(context.Context, string) (float64, error) { return monthlyCap, nil }
		opts = append(opts, seawall.WithSpend(seawall.Spend{Limit: limit, Ledger: ledger}))
	}
	return seawall.New(opts...)
}

func routes(loop *tools.Loop, tenants tenants) (http.Handler, error) {
	completions, err := httpchat.New(loop, httpchat.Options{
		Prepare: func(r *http.Request, req *seawall.ChatRequest) (context.Context, error) {
			tenant, ok := tenants.identify(r)
			if !ok {
				return nil, &httpchat.Error{Status: http.StatusUnauthorized, Message: unknownKey}
			}
			req.Model = "" // each vendor's client has its own
			req.MaxTokens = maxAnswerTokens
			req.Options.Tenant = tenant
			return r.Context(), nil
		},
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/chat/completions", completions)
	mux.Handle("/{$}", events(loop, tenants))
	return mux, nil
}

// serve listens until a signal comes, and then lets the answers in progress finish.
// The clients must stay open until then, since a tool loop may need another turn.
func serve(addr string, handler http.Handler) error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{
		Addr: addr, Handler: handler,
		// There is no WriteTimeout, which would cut a long answer. The handlers limit each write.
		ReadHeaderTimeout: time.Minute, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	log.Printf("serving http://%s/v1/chat/completions", addr)

	select {
	case err := <-failed:
		return err
	case <-signalled.Done():
	}
	stop() // a second signal ends the process at once
	log.Print("finishing the answers in progress")
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		return errors.Join(fmt.Errorf("answers were cut after %v: %w", shutdownGrace, err), server.Close())
	}
	return nil
}
