package rag_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// simulated returns a client of a provider that gives these replies.
func simulated(replies ...seawalltest.Reply) (client *seawall.Client, stop func()) {
	provider := seawalltest.NewServer(seawalltest.Options{})
	provider.Script(replies...)
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	check(err)
	return client, func() {
		check(client.Close())
		provider.Close()
	}
}

func Example() {
	ctx := context.Background()
	client, stop := simulated(seawalltest.Reply{Text: "Within 30 days [1]."})
	defer stop()

	index, err := rag.NewIndex(rag.IndexOptions{})
	check(err)
	check(index.Add(ctx,
		rag.Document{ID: "returns", Text: "Items can be returned within 30 days."},
		rag.Document{ID: "shipping", Text: "订单满99元免运费。"},
	))
	pipeline, err := rag.New(index, client, rag.Options{})
	check(err)

	answer, err := pipeline.Query(ctx, rag.Request{Question: "When can I return an item?"})
	check(err) // only a bad question or a cancelled context
	fmt.Println(answer.Outcome, answer.Sources[0].ID, answer.Text)
	// Output: generated returns Within 30 days [1].
}

// The provider's stream breaks midway, so the best passage takes its place.
func ExamplePipeline_Stream() {
	ctx := context.Background()
	client, stop := simulated(seawalltest.Reply{Text: "满99元就不用付运费。", Break: seawalltest.Cut})
	defer stop()
	index, err := rag.NewIndex(rag.IndexOptions{})
	check(err)
	check(index.Add(ctx, rag.Document{ID: "shipping", Text: "订单满99元免运费。"}))
	pipeline, err := rag.New(index, client, rag.Options{Wording: rag.Wording{Excerpt: "相关资料：{excerpt}"}})
	check(err)

	shown := ""
	for event, err := range pipeline.Stream(ctx, rag.Request{Question: "运费是多少？"}) {
		check(err)
		switch {
		case event.Sources != nil:
			fmt.Println("sources:", len(event.Sources))
		case event.Reset:
			shown = ""
		case event.Answer != nil:
			fmt.Println(event.Answer.Outcome, shown)
		default:
			shown += event.Text
		}
	}
	// Output:
	// sources: 1
	// excerpt 相关资料：订单满99元免运费。
}

// Only the first start pays for the embeddings.
func ExampleLoadIndex() {
	ctx := context.Background()
	client, stop := simulated()
	defer stop()
	dir, err := os.MkdirTemp("", "rag")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "faq.index")
	docs := []rag.Document{{ID: "returns", Text: "Items can be returned within 30 days."}}

	for range 2 {
		options := rag.IndexOptions{Embedder: client, EmbedModel: "text-embedding-3-small"}
		index, err := rag.LoadIndex(path, options)
		if errors.Is(err, os.ErrNotExist) {
			index, err = rag.NewIndex(options)
		}
		check(err)
		check(index.Add(ctx, docs...)) // embeds only the passages that changed
		check(index.Save(path))
		fmt.Println("calls so far:", client.Stats().Calls)
	}
	// Output:
	// calls so far: 1
	// calls so far: 1
}

func ExampleFuse() {
	quick := rag.RetrieverFunc(func(context.Context, rag.Query) ([]rag.Hit, error) {
		return []rag.Hit{{Document: rag.Document{ID: "returns", Text: "Within 30 days."}}}, nil
	})
	hung := rag.RetrieverFunc(func(ctx context.Context, _ rag.Query) ([]rag.Hit, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	hits, err := rag.Fuse(quick, hung).Retrieve(ctx, rag.Query{Text: "returns"})
	fmt.Println(len(hits), errors.Is(err, rag.ErrPartial))
	// Output: 1 true
}
