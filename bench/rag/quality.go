package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/seawall-go/seawall/rag"
)

var qualityTargets = map[string]float64{
	"cranfield": 0.39, "stard-pooled": 0.54, "stard-traditional-corpus": 0.53, "stard-traditional-queries": 0.53,
}

type query struct {
	Text     string
	Relevant []string
}

func quality(ctx context.Context, folder string) (rows []row, err error) {
	sets, err := filepath.Glob(filepath.Join(folder, "*", "corpus.jsonl"))
	if err != nil || len(sets) == 0 {
		return nil, fmt.Errorf("%s has no folder with a corpus.jsonl", folder)
	}
	for _, corpus := range sets {
		r, err := rankSet(ctx, filepath.Dir(corpus))
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func rankSet(ctx context.Context, set string) (row, error) {
	docs, _, err := rag.ReadDocuments(filepath.Join(set, "corpus.jsonl")) // only empty documents are skipped
	if err != nil {
		return row{}, err
	}
	queries, err := readQueries(filepath.Join(set, "queries.jsonl"))
	if err != nil {
		return row{}, err
	}
	ours, err := newSeawall(ctx, docs, rag.IndexOptions{})
	if err != nil {
		return row{}, err
	}
	analyzer := "en"
	if strings.ContainsFunc(docs[0].Text, func(r rune) bool { return unicode.Is(unicode.Han, r) }) {
		analyzer = "cjk"
	}
	theirs, closeIndex, err := newBleve(docs, analyzer)
	if err != nil {
		return row{}, err
	}
	var means [2]float64
	for i, s := range []search{ours, theirs} {
		for _, q := range queries {
			ids, err := s(ctx, q.Text, 100)
			if err != nil {
				return row{}, err
			}
			means[i] += ndcg10(ids, q.Relevant) / float64(len(queries))
		}
	}
	name := filepath.Base(set)
	r := row{measure: "nDCG@10, " + name, seawall: fmt.Sprintf("%.4f", means[0]), peer: fmt.Sprintf("bleve %.4f", means[1])}
	if target, ok := qualityTargets[name]; ok {
		r.target = fmt.Sprint("≥ ", target)
		r.missed = means[0] < target
	}
	return r, closeIndex()
}

func readQueries(path string) (queries []query, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for d := json.NewDecoder(f); d.More(); {
		var q query
		if err := d.Decode(&q); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if len(q.Relevant) == 0 {
			return nil, fmt.Errorf(`%s: query %d lists nothing as "relevant"`, path, len(queries)+1)
		}
		queries = append(queries, q)
	}
	return queries, nil
}

// ndcg10 scores a ranking by document, each standing where its best passage does.
func ndcg10(ids, relevant []string) float64 {
	var gain, ideal float64
	var seen []string
	for _, id := range ids {
		if len(seen) == 10 || slices.Contains(seen, id) {
			continue
		}
		seen = append(seen, id)
		if slices.Contains(relevant, id) {
			gain += 1 / math.Log2(float64(len(seen)+1))
		}
	}
	for i := range min(10, len(relevant)) {
		ideal += 1 / math.Log2(float64(i+2))
	}
	return gain / ideal
}
