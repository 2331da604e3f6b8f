package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

const totalDeadline = 12 * time.Second // the pipeline's default

// hung asks all the questions at once, with default options, of a provider on
// loopback that has stopped answering both chat and embedding calls.
func hung(ctx context.Context, questions int) ([]row, error) {
	provider := seawalltest.NewServer(seawalltest.Options{Keep: seawall.Off})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("chat"))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	index, err := rag.NewIndex(rag.IndexOptions{Embedder: client, EmbedModel: "embed"})
	if err != nil {
		return nil, err
	}
	docs := make([]rag.Document, 1000)
	for i := range docs {
		docs[i] = rag.Document{ID: fmt.Sprint(i), Text: fmt.Sprintf("Item %d ships within %d days.", i, 2+i%5)}
	}
	if err := index.Add(ctx, docs...); err != nil {
		return nil, err
	}
	pipeline, err := rag.New(index, client, rag.Options{})
	if err != nil {
		return nil, err
	}
	provider.SetFaults(seawalltest.Fault{Rate: 1, Break: seawalltest.Stall})

	times := make([]time.Duration, questions)
	answers := make([]*rag.Answer, questions)
	start := time.Now()
	var wg sync.WaitGroup
	for i := range questions {
		wg.Go(func() {
			answers[i], _ = pipeline.Query(ctx, rag.Request{Question: fmt.Sprintf("When does item %d ship?", i%len(docs))})
			times[i] = time.Since(start)
		})
	}
	wg.Wait()
	var onTime, excerpts int
	for i, a := range answers {
		if a != nil && a.Text != "" && times[i] <= totalDeadline {
			onTime++
		}
		if a != nil && a.Outcome == rag.Excerpt {
			excerpts++
		}
	}
	slowest := slices.Max(times)
	return []row{
		{fmt.Sprintf("Provider hung, %d questions at once: answered on time", questions), fmt.Sprint(onTime), "", "all", onTime < questions},
		{"Of those, with an excerpt", fmt.Sprint(excerpts), "", "", false},
		{"Slowest answer", fmt.Sprintf("%.2f s", slowest.Seconds()), "", fmt.Sprint("≤ ", totalDeadline), slowest > totalDeadline},
	}, nil
}
