package main

import (
	"context"

	"github.com/blevesearch/bleve/v2"
	_ "github.com/blevesearch/bleve/v2/analysis/lang/cjk" // registers the analyzer
	_ "github.com/blevesearch/bleve/v2/analysis/lang/en"  // likewise
	"github.com/blevesearch/bleve/v2/index/scorch"

	"github.com/seawall-go/seawall/rag"
)

// A search returns the document IDs of its k best hits.
type search func(ctx context.Context, question string, k int) ([]string, error)

func newSeawall(ctx context.Context, docs []rag.Document, o rag.IndexOptions) (search, error) {
	index, err := rag.NewIndex(o)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, question string, k int) (ids []string, err error) {
		hits, err := index.Retrieve(ctx, rag.Query{Text: question, K: k})
		for _, h := range hits {
			ids = append(ids, h.ID)
		}
		return ids, err
	}, index.Add(ctx, docs...)
}

// newBleve builds bleve's current index type in memory, with BM25 and without the
// stored fields and positions that ranking does not need.
func newBleve(docs []rag.Document, analyzer string) (s search, closeIndex func() error, err error) {
	field := bleve.NewTextFieldMapping()
	field.Store = false
	field.IncludeTermVectors = false
	field.IncludeInAll = false
	field.DocValues = false
	mapping := bleve.NewIndexMapping()
	mapping.DefaultAnalyzer = analyzer
	mapping.DefaultField = "text"
	mapping.ScoringModel = "bm25"
	mapping.DefaultMapping.AddFieldMappingsAt("text", field)
	index, err := bleve.NewUsing("", mapping, scorch.Name, scorch.Name, nil)
	if err != nil {
		return nil, nil, err
	}
	// An index in memory never merges its segments, so it is given one.
	batch := index.NewBatch()
	for _, d := range docs {
		if err := batch.Index(d.ID, map[string]string{"text": d.Title + "\n" + d.Text}); err != nil {
			return nil, nil, err
		}
	}
	return func(ctx context.Context, question string, k int) (ids []string, err error) {
		result, err := index.SearchInContext(ctx, bleve.NewSearchRequestOptions(bleve.NewMatchQuery(question), k, 0, false))
		if err != nil {
			return nil, err
		}
		for _, h := range result.Hits {
			ids = append(ids, h.ID)
		}
		return ids, nil
	}, index.Close, index.Batch(batch)
}
