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
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

func Example() {
	ctx := context.Background()
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Text: "Within 30 days [1]."})
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()

	index, err := rag.NewIndex(rag.IndexOptions{})
	if err != nil {
		panic(err)
	}
	err = index.Add(ctx,
		rag.Document{ID: "returns", Text: "Items can be returned within 30 days."},
		rag.Document{ID: "shipping", Text: "订单满99元免运费。"},
	)
	if err != nil {
		panic(err)
	}
	pipeline, err := rag.New(index, client, rag.Options{})
	if err != nil {
		panic(err)
	}

	answer, err := pipeline.Query(ctx, rag.Request{Question: "When can I return an item?"})
	if err != nil { // only a bad question or a cancelled context
		panic(err)
	}
	fmt.Println(answer.Outcome, answer.Sources[0].ID, answer.Text)
	// Output: generated returns Within 30 days [1].
}

// The provider's stream breaks midway, so the best passage takes its place.
func ExamplePipeline_Stream() {
	ctx := context.Background()
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Text: "满99元就不用付运费。", Break: seawalltest.Cut})
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()
	index, err := rag.NewIndex(rag.IndexOptions{})
	if err != nil {
		panic(err)
	}
	if err := index.Add(ctx, rag.Document{ID: "shipping", Text: "订单满99元免运费。"}); err != nil {
		panic(err)
	}
	pipeline, err := rag.New(index, client, rag.Options{Wording: rag.Wording{Excerpt: "相关资料：{excerpt}"}})
	if err != nil {
		panic(err)
	}

	shown := ""
	for event, err := range pipeline.Stream(ctx, rag.Request{Question: "运费是多少？"}) {
		if err != nil {
			panic(err)
		}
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
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()
	dir, err := os.MkdirTemp("", "rag")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "faq.index")
	docs := []rag.Document{{ID: "returns", Text: "Items can be returned within 30 days."}}

	for range 2 {
		options := rag.IndexOptions{Embedder: client, EmbedModel: "text-embedding-3-small"}
		index, err := rag.LoadIndex(path, options)
		if errors.Is(err, os.ErrNotExist) {
			index, err = rag.NewIndex(options)
		}
		if err != nil {
			panic(err)
		}
		if err := index.Add(ctx, docs...); err != nil { // embeds only the passages that changed
			panic(err)
		}
		if err := index.Save(path); err != nil {
			panic(err)
		}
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

// A follow-up is searched for with the words of the question before it, and a
// question that the documents barely match gets no answer.
func ExampleRewrite() {
	ctx := context.Background()
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	if err != nil {
		panic(err)
	}
	defer client.Close()
	index, err := rag.NewIndex(rag.IndexOptions{})
	if err != nil {
		panic(err)
	}
	if err := index.Add(ctx, rag.Document{ID: "shipping", Text: "Shipping takes three days, or ten to France."}); err != nil {
		panic(err)
	}

	options := rag.Options{Rewrite: rag.Rewrite{History: true}, MinMatch: 0.3}
	history := []seawall.Message{seawall.User("How long does shipping take?"), seawall.Assistant("Three days [1].")}
	pipeline, err := rag.New(index, client, options)
	if err != nil {
		panic(err)
	}
	for _, question := range []string{"And abroad?", "What is the capital city of France?"} {
		answer, err := pipeline.Query(ctx, rag.Request{Question: question, History: history})
		if err != nil {
			panic(err)
		}
		fmt.Println(answer.Outcome)
	}
	// Output:
	// generated
	// no_match
}

// This needs real models, so the tests only compile it.
func ExampleRerank() {
	client, err := seawall.New(seawall.WithBaseURL("http://127.0.0.1:8000/v1"), seawall.WithModel("large-model"))
	if err != nil {
		panic(err)
	}
	index, err := rag.NewIndex(rag.IndexOptions{})
	if err != nil {
		panic(err)
	}

	pipeline, err := rag.New(index, client, rag.Options{
		Rewrite:  rag.Rewrite{Chatter: fallback.Model(client, "small-model")},
		Rerank:   rag.Rerank{Reranker: client, Model: "rerank-model"},
		MinMatch: 0.3,
	})
	if err != nil {
		panic(err)
	}
	answer, err := pipeline.Query(context.Background(), rag.Request{Question: "When can I return an item?"})
	if err != nil {
		panic(err)
	}
	fmt.Println(answer.Text, answer.Partial, answer.Timings.Rerank)
}

// A hit says where it is, so that a citation can link there.
func ExampleReadDocuments() {
	ctx := context.Background()
	index, err := rag.NewIndex(rag.IndexOptions{})
	if err != nil {
		panic(err)
	}
	docs, skipped, err := rag.ReadDocuments("testdata/manual")
	if err != nil {
		panic(err)
	}
	for _, reason := range skipped {
		log.Print(reason)
	}
	if err := index.Add(ctx, docs...); err != nil {
		panic(err)
	}

	hits, err := index.Retrieve(ctx, rag.Query{
		Text: "premium refunds",
		Where: []rag.Condition{
			{Key: "front.tags", AnyOf: []string{"billing", "legal"}},
			{Key: "front.updated", Min: "2024-01-01"},
		},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(hits[0].ID+"#"+hits[0].Anchor, hits[0].Line, hits[0].Headings)
	// Output: plans.md#refunds-1 13 [Premium Refunds]
}
