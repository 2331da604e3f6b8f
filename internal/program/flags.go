package program

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

// RunFlags say how fast and how patiently a job runs.
type RunFlags struct {
	Concurrency, RPM, TPM int
	Timeout, MaxPause     time.Duration
	Redis                 string
	Shard, Shards         int
}

// Register adds the flags to fs.
func (f *RunFlags) Register(fs *flag.FlagSet) {
	fs.IntVar(&f.Concurrency, "concurrency", 0, "requests at once (default 50)")
	fs.IntVar(&f.RPM, "rpm", 0, "requests a minute (default: no limit)")
	fs.IntVar(&f.TPM, "tpm", 0, "tokens a minute (default: no limit)")
	fs.DurationVar(&f.Timeout, "timeout", 0, "longest wait for one reply (default 10m)")
	fs.DurationVar(&f.MaxPause, "max-pause", 0, "longest outage to wait out (default 12h)")
	fs.StringVar(&f.Redis, "redis", "", "HOST:PORT or `URL` of a Redis, through which machines share -rpm and -tpm")
	fs.Func("shard", "do part `I/N` of the rows, such as 1/3; each part needs its own -out", f.setShard)
}

func (f *RunFlags) setShard(value string) error {
	part, of, _ := strings.Cut(value, "/")
	i, errI := strconv.Atoi(part)
	n, errN := strconv.Atoi(of)
	if errI != nil || errN != nil || n < 1 || i < 0 || i > n {
		return errors.New("want I/N with I from 1 to N, such as 1/3")
	}
	f.Shard = i % n // so counting from 0 works too
	f.Shards = n
	return nil
}

// DefaultConcurrency is that of -concurrency.
const DefaultConcurrency = 50

// Resolve checks the flags and fills in their defaults.
func (f *RunFlags) Resolve() error {
	if min(f.Concurrency, f.RPM, f.TPM) < 0 || min(f.Timeout, f.MaxPause) < 0 {
		return errors.New("-concurrency, -rpm, -tpm, -timeout and -max-pause cannot be negative")
	}
	if f.Redis != "" && f.RPM == 0 && f.TPM == 0 {
		return errors.New("-redis shares a quota: give -rpm or -tpm too")
	}
	if f.Redis != "" && !strings.Contains(f.Redis, "://") {
		f.Redis = "redis://" + f.Redis
	}
	f.Concurrency = cmp.Or(f.Concurrency, DefaultConcurrency)
	f.Timeout = cmp.Or(f.Timeout, 10*time.Minute)
	f.MaxPause = cmp.Or(f.MaxPause, 12*time.Hour)
	return nil
}

// ClientOptions returns the options for the job's client, apart from its provider.
// Unless it fails, the caller must call release once that client is closed.
func (f *RunFlags) ClientOptions(ctx context.Context) (_ []seawall.Option, release func(), _ error) {
	quota := seawall.Quota{Requests: limiter.PerMinute(f.RPM), Tokens: limiter.PerMinute(f.TPM)}
	release = func() {}
	if f.Redis != "" {
		rdb, err := dialRedis(ctx, f.Redis)
		if err != nil {
			return nil, nil, fmt.Errorf("-redis: %w; give a running server as HOST:PORT or a redis:// URL", err)
		}
		release = func() { _ = rdb.Close() }
		quota.Factory = redislimit.Factory(rdb, redislimit.Options{Replicas: f.Shards})
	}
	return []seawall.Option{
		seawall.WithTimeouts(seawall.Timeouts{Read: f.Timeout}),
		seawall.WithConcurrency(seawall.Concurrency{Limit: f.Concurrency}),
		seawall.WithBreaker(seawall.Breaker{OpenFor: 2 * time.Second}), // a paused batch spaces its own probes
		seawall.WithQuota(quota),
	}, release, nil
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

// ChatFlags are what a job adds to each row's request.
type ChatFlags struct {
	Model, System                  string
	MaxTokens, MaxCompletionTokens int
}

// Register adds the flags to fs.
func (f *ChatFlags) Register(fs *flag.FlagSet) {
	fs.StringVar(&f.Model, "model", "", "`name` of the model, for rows that name none")
	fs.StringVar(&f.System, "system", "", "system `prompt`, for rows that have none")
	fs.IntVar(&f.MaxTokens, "max-tokens", 0, "limit on an answer, for rows that have none")
	fs.IntVar(&f.MaxCompletionTokens, "max-completion-tokens", 0, "-max-tokens under the name that OpenAI's reasoning models take")
}

// Check returns the fault in the flags, if any.
func (f *ChatFlags) Check() error {
	if min(f.MaxTokens, f.MaxCompletionTokens) < 0 {
		return errors.New("-max-tokens and -max-completion-tokens cannot be negative")
	}
	return nil
}
