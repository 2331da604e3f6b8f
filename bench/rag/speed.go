package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/philippgille/chromem-go"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
)

// race asks both engines each question in turn, so that they share any noise. It
// returns their median times, and the share of hits that they have in common.
func race(ctx context.Context, ours, theirs search, questions []string, k int) (medians [2]time.Duration, common float64, err error) {
	runtime.GC()
	var times [2][]time.Duration
	shared := 0
	for _, q := range questions {
		var found [2][]string
		for i, s := range []search{ours, theirs} {
			start := time.Now()
			found[i], err = s(ctx, q, k)
			if err != nil {
				return medians, 0, err
			}
			times[i] = append(times[i], time.Since(start))
		}
		for _, id := range found[1] {
			if slices.Contains(found[0], id) {
				shared++
			}
		}
	}
	return [2]time.Duration{median(times[0]), median(times[1])}, float64(shared) / float64(k*len(questions)), nil
}

// keywordSpeed uses made-up words with the Zipf frequencies of real ones.
func keywordSpeed(ctx context.Context, passages int) ([]row, error) {
	random := rand.New(rand.NewPCG(1, 1))
	zipf := rand.NewZipf(random, 1.1, 10, 50_000)
	text := func(words int) string {
		list := make([]string, words)
		for i := range list {
			list[i] = "w" + strconv.FormatUint(zipf.Uint64(), 10)
		}
		return strings.Join(list, " ")
	}
	docs := make([]rag.Document, passages)
	for i := range docs {
		docs[i] = rag.Document{ID: strconv.Itoa(i), Text: text(40 + random.IntN(81))}
	}
	questions := make([]string, 300)
	for i := range questions {
		questions[i] = text(3 + random.IntN(6))
	}

	start := time.Now()
	ours, err := newSeawall(ctx, docs, rag.IndexOptions{})
	if err != nil {
		return nil, err
	}
	between := time.Now()
	theirs, closeIndex, err := newBleve(docs, "en")
	if err != nil {
		return nil, err
	}
	build := row{
		measure: fmt.Sprintf("Indexing %d passages", passages),
		seawall: fmt.Sprintf("%.1f s", between.Sub(start).Seconds()), peer: fmt.Sprintf("bleve %.1f s", time.Since(between).Seconds()),
	}
	t, _, err := race(ctx, ours, theirs, questions, 10)
	if err != nil {
		return nil, err
	}
	return []row{build, {"Keyword query, median", ms(t[0]), "bleve " + ms(t[1]), "faster", t[0] >= t[1]}}, closeIndex()
}

// unchanged compares adding documents a second time with indexing them.
func unchanged(ctx context.Context, nodeFolder string) ([]row, error) {
	docs, _, err := readNode(nodeFolder)
	if err != nil {
		return nil, err
	}
	var first, second []time.Duration
	for range 5 {
		start := time.Now()
		index, err := keywordIndex(ctx, docs)
		if err != nil {
			return nil, err
		}
		first = append(first, time.Since(start))
		start = time.Now()
		if err := index.Add(ctx, docs...); err != nil {
			return nil, err
		}
		second = append(second, time.Since(start))
	}
	ratio := median(second).Seconds() / median(first).Seconds()
	return []row{{"Adding Node's pages again, as a share of indexing them", fmt.Sprintf("%.1f%%", 100*ratio), "", "≤ 10%", ratio > 0.1}}, nil
}

// table is an embedder that looks its vectors up, so that only the search is timed.
type table map[string][]float32

func (t table) Embed(_ context.Context, req seawall.EmbedRequest) (*seawall.EmbedResponse, error) {
	resp := new(seawall.EmbedResponse)
	for _, text := range req.Input {
		resp.Vectors = append(resp.Vectors, t[text])
	}
	return resp, nil
}

func vectorSpeed(ctx context.Context, passages int) ([]row, error) {
	const dimensions, k = 768, 5
	random := rand.New(rand.NewPCG(2, 2))
	vectors := make(table)
	names := func(prefix string, n int) []string {
		list := make([]string, n)
		for i := range list {
			list[i] = prefix + strconv.Itoa(i)
			v := make([]float32, dimensions)
			for j := range v {
				v[j] = float32(random.NormFloat64())
			}
			vectors[list[i]] = v
		}
		return list
	}
	var docs []rag.Document
	var theirDocs []chromem.Document
	for _, name := range names("p", passages) {
		docs = append(docs, rag.Document{ID: name, Text: name})
		theirDocs = append(theirDocs, chromem.Document{ID: name, Content: name, Embedding: vectors[name]})
	}
	questions := names("q", 40) // they share no keyword with a passage

	ours, err := newSeawall(ctx, docs, rag.IndexOptions{Embedder: vectors, MinSimilarity: seawall.Off})
	if err != nil {
		return nil, err
	}
	collection, err := chromem.NewDB().CreateCollection("bench", nil, func(_ context.Context, text string) ([]float32, error) {
		return vectors[text], nil
	})
	if err != nil {
		return nil, err
	}
	if err := collection.AddDocuments(ctx, theirDocs, runtime.GOMAXPROCS(0)); err != nil {
		return nil, err
	}
	theirs := func(ctx context.Context, question string, k int) (ids []string, err error) {
		results, err := collection.Query(ctx, question, k, nil, nil)
		for _, r := range results {
			ids = append(ids, r.ID)
		}
		return ids, err
	}
	t, common, err := race(ctx, ours, theirs, questions, k)
	return []row{
		{fmt.Sprintf("Top %d of %d x %d vectors, median", k, passages, dimensions), ms(t[0]), "chromem-go " + ms(t[1]), "a third", 3*t[0] > t[1]},
		{"Hits in common with chromem-go", fmt.Sprintf("%.0f%%", 100*common), "", "100%", common < 1},
	}, err
}
