// Command batch answers a file of prompts, and resumes after a crash or an outage.
//
//	go run ./examples/batch                    # a demo: no key, no server
//	go run ./examples/batch -in FILE -out FILE -base-url URL -model NAME
//
// The key comes from OPENAI_API_KEY. See docs/batches.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// The exit statuses.
const (
	allDone     = 0
	someFailed  = 1
	refused     = 2 // nothing was sent
	stopped     = 3
	interrupted = 130
)

func main() {
	failed, err := run(context.Background(), parseFlags())
	if err != nil {
		printf(os.Stderr, "%v\n", err)
	}
	if errors.Is(err, seawall.ErrAuth) {
		printf(os.Stderr, "This program takes the key from OPENAI_API_KEY.\n")
	}
	switch {
	case errors.Is(err, seawall.ErrBatchStopped):
		os.Exit(stopped)
	case err != nil:
		os.Exit(refused)
	case failed > 0:
		os.Exit(someFailed)
	}
	os.Exit(allDone)
}

func run(ctx context.Context, s *settings) (failed int, _ error) {
	key := os.Getenv("OPENAI_API_KEY")
	quota := seawall.Quota{Requests: limiter.PerMinute(s.rpm), Tokens: limiter.PerMinute(s.tpm)}
	if s.redis != "" {
		rdb, err := dialRedis(ctx, s.redis)
		if err != nil {
			return 0, fmt.Errorf("-redis: %w; give a running server as HOST:PORT or a redis:// URL", err)
		}
		defer func() { _ = rdb.Close() }()
		quota.Factory = redislimit.Factory(rdb, redislimit.Options{Replicas: s.job.Shards})
	}
	if s.demo {
		provider := simulate()
		defer provider.Close()
		s.baseURL, key, s.job.Tag = provider.URL, "", "simulated"
		printf(os.Stdout, "The provider is SIMULATED: its answers are canned, and it fails on purpose.\n"+
			"For a real one, give -base-url and -model; -help has the rest.\n\n")
	}
	opts := []seawall.Option{
		seawall.WithBaseURL(s.baseURL),
		seawall.WithAPIKey(key),
		seawall.WithTimeouts(seawall.Timeouts{Read: s.timeout}),
		seawall.WithConcurrency(seawall.Concurrency{Limit: s.job.Workers}),
		seawall.WithBreaker(seawall.Breaker{OpenFor: 2 * time.Second}), // a paused batch spaces its own probes
		seawall.WithQuota(quota),
	}
	if s.demo {
		opts = append(opts, hurried...)
	}
	if s.in == "" {
		return askSamples(ctx, os.Stdout, s, opts)
	}

	client, err := seawall.New(opts...)
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()
	s.job.Progress, s.job.Stop = os.Stderr, stopOnSignal()
	summary, err := batchfile.Run(ctx, client, s.in, s.out, s.job)
	if errors.Is(err, seawall.ErrBatchStopped) {
		printf(os.Stdout, "%v\nStopped. Run the same command again to resume.\n", summary)
	} else if err == nil {
		printf(os.Stdout, "%v\n", summary)
	}
	return summary.Failed, err
}

// stopOnSignal returns a channel that the first Ctrl-C closes. The second exits.
func stopOnSignal() <-chan struct{} {
	stop, signals := make(chan struct{}), make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		close(stop)
		printf(os.Stderr, "\nLetting the calls in flight finish. Press Ctrl-C again to exit at once.\n")
		<-signals
		printf(os.Stderr, "\nRun the same command again to resume.\n")
		os.Exit(interrupted)
	}()
	return stop
}

// dialRedis checks the address, since a limiter would quietly do without Redis.
func dialRedis(ctx context.Context, address string) (*redis.Client, error) {
	o, err := redis.ParseURL(address)
	if err != nil {
		return nil, errors.New("the address is not valid") // err would quote the password
	}
	rdb := redis.NewClient(o)
	if err := rdb.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	return rdb, nil
}

func printf(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(w, format, args...) // there is nowhere left to report it
}
