// Command upgrade checks that what the last release stored still opens. Built with
// that release, "upgrade write DIR" stores data in every format. Built with this tree,
// "upgrade read DIR" expects all of it back. So it may use only the released API.
//
// It needs SEAWALL_TEST_REDIS and SEAWALL_TEST_POSTGRES. Its keys and tables are named
// after DIR, whose own name must be of lower-case letters.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/pgvector"
	"github.com/seawall-go/seawall/seawalltest"
)

type run struct {
	dir     string
	writing bool
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 || (os.Args[1] != "write" && os.Args[1] != "read") {
		log.Fatal("usage: upgrade write|read DIR")
	}
	if os.Getenv("SEAWALL_TEST_REDIS") == "" || os.Getenv("SEAWALL_TEST_POSTGRES") == "" {
		log.Fatal("set SEAWALL_TEST_REDIS and SEAWALL_TEST_POSTGRES")
	}
	r := run{dir: os.Args[2], writing: os.Args[1] == "write"}
	failed := false
	for format, check := range map[string]func(context.Context) error{
		"batch output": r.batch, "saved index": r.index, "PostgreSQL tables": r.tables, "Redis keys": r.keys,
	} {
		if err := check(context.Background()); err != nil {
			log.Printf("%s: %v", format, err)
			failed = true
		}
	}
	if failed {
		os.Exit(1)
	}
}

const rows = `{"id": 1, "prompt": "什么是限流？", "temperature": 0.50}
{"id": "b", "messages": [{"role": "system", "content": "Rhyme."}, {"role": "user", "content": "Why jitter?"}]}
{"prompt": "No id"}
{"id": 4, "prompt": "refused at first"}
`

// batch answers three rows with the release, and expects to send only the fourth now.
func (r run) batch(ctx context.Context) error {
	provider := seawalltest.NewServer(seawalltest.Options{Answer: func(req seawalltest.Request) seawalltest.Reply {
		if r.writing && req.Prompt == "refused at first" {
			return seawalltest.Reply{Status: 400}
		}
		return seawalltest.Reply{}
	}})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL))
	if err != nil {
		return err
	}
	defer client.Close()

	in := filepath.Join(r.dir, "in.jsonl")
	if err := os.WriteFile(in, []byte(rows), 0o600); err != nil {
		return err
	}
	s, err := batchfile.Run(ctx, client, in, filepath.Join(r.dir, "out.jsonl"), batchfile.Options{Model: "m", System: "Be brief.", MaxTokens: 50})
	if err != nil || r.writing {
		return err
	}
	if sent := provider.Stats().Requests; s.Resumed != 3 || s.Done != 4 || sent != 1 {
		return fmt.Errorf("%d rows were resumed, %d sent and %d done; want 3, 1 and 4", s.Resumed, sent, s.Done)
	}
	return nil
}

var documents = []rag.Document{
	{ID: "returns", Title: "Returns", Text: "# Returns\n\nItems go back within 30 days.\n\n## Refunds\n\n" + strings.Repeat("Refunds take a week. ", 200),
		Metadata: map[string]string{"tenant": "acme"}},
	{ID: "发票", Text: "发票在付款后三天内开出。", Metadata: map[string]string{"tenant": "海堤"}},
}

// embedder counts the texts that it is given. Its vectors are the same in every release.
type embedder struct{ texts atomic.Int64 }

func (e *embedder) Embed(_ context.Context, req seawall.EmbedRequest) (*seawall.EmbedResponse, error) {
	e.texts.Add(int64(len(req.Input)))
	resp := &seawall.EmbedResponse{Model: req.Model}
	for _, text := range req.Input {
		vector := make([]float32, dimensions)
		for _, c := range text {
			vector[c%dimensions]++
		}
		resp.Vectors = append(resp.Vectors, vector)
	}
	return resp, nil
}

const dimensions = 16

func (e *embedder) options() rag.IndexOptions {
	return rag.IndexOptions{Embedder: e, EmbedModel: "letters", Dimensions: dimensions}
}

type store interface {
	rag.Retriever
	Add(context.Context, ...rag.Document) error
}

// checkStore expects to find each document, and to pay nothing for adding them again.
func checkStore(ctx context.Context, s store, e *embedder) error {
	for i, query := range []string{"within 30 days", "付款"} {
		want := documents[i]
		hits, err := s.Retrieve(ctx, rag.Query{Text: query, Filter: want.Metadata})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(hits, func(h rag.Hit) bool { return h.ID == want.ID && strings.Contains(h.Text, query) }) {
			return fmt.Errorf("%q is not found in %s", query, want.ID)
		}
	}
	e.texts.Store(0)
	if err := s.Add(ctx, documents...); err != nil {
		return err
	}
	if n := e.texts.Load(); n > 0 {
		return fmt.Errorf("%d stored passages were embedded again", n)
	}
	return nil
}

func (r run) index(ctx context.Context) error {
	path := filepath.Join(r.dir, "index.bin")
	e := new(embedder)
	if !r.writing {
		x, err := rag.LoadIndex(path, e.options())
		if err != nil {
			return err
		}
		return checkStore(ctx, x, e)
	}
	x, err := rag.NewIndex(e.options())
	if err != nil {
		return err
	}
	if err := x.Add(ctx, documents...); err != nil {
		return err
	}
	return x.Save(path)
}

func (r run) tables(ctx context.Context) error {
	pool, err := pgxpool.New(ctx, os.Getenv("SEAWALL_TEST_POSTGRES"))
	if err != nil {
		return err
	}
	defer pool.Close()
	e := new(embedder)
	s, err := pgvector.New(ctx, pool, pgvector.Options{IndexOptions: e.options(), Prefix: filepath.Base(r.dir)})
	if err != nil {
		return err
	}
	if r.writing {
		return s.Add(ctx, documents...)
	}
	return checkStore(ctx, s, e)
}

// keys takes 30 of 100 permits with each release, under each algorithm.
func (r run) keys(ctx context.Context) error {
	rdb := redis.NewClient(&redis.Options{Addr: os.Getenv("SEAWALL_TEST_REDIS")})
	defer rdb.Close()
	rate := limiter.Rate{N: 100, Per: 30 * 24 * time.Hour}
	o := redislimit.Options{Prefix: filepath.Base(r.dir) + ":", Timeout: time.Minute, WhenAway: redislimit.DenyAll}
	want := 40
	if r.writing {
		want = 70
	}
	for _, newLimiter := range []func(redis.UniversalClient, limiter.Rate, redislimit.Options) (*redislimit.Limiter, error){
		redislimit.NewSlidingLog, redislimit.NewTokenBucket,
	} {
		l, err := newLimiter(rdb, rate, o)
		if err != nil {
			return err
		}
		d, err := l.Allow(ctx, limiter.Request{Key: "用户 7", N: 30})
		if err != nil {
			return err
		}
		if d.Remaining != want {
			return fmt.Errorf("%d permits remain, want %d", d.Remaining, want)
		}
	}
	return nil
}
