package rag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall/rag/internal/ingest"
)

const (
	// rankOffset is the customary constant of reciprocal rank fusion.
	rankOffset = 60
	// fuseDepth is the least that each retriever is asked for: a passage that
	// several rank just outside the top K deserves to be in it.
	fuseDepth = 20
)

// Fuse returns a Retriever that asks all of retrievers at once, for at least 20
// hits each, and merges them by reciprocal rank, so their scores need not be
// comparable. Hits with the same ID and Text count as one.
//
// It stops waiting shortly before the context's deadline (a fifth of the time
// left, at most 100 ms) and uses those that finished. If any is late, fails or
// panics, the others' hits come with an error that matches [ErrPartial] and the
// cause; if all do, there is only the error. One that has 1,000 calls still
// running past their deadlines is skipped until some return.
func Fuse(retrievers ...Retriever) Retriever {
	retrievers = slices.Clone(retrievers)
	guards := make([]guard, len(retrievers))
	return RetrieverFunc(func(ctx context.Context, q Query) ([]Hit, error) {
		if len(retrievers) == 0 || slices.Contains(retrievers, nil) {
			return nil, errors.New("rag: Fuse needs one or more retrievers, none of them nil")
		}
		return fuse(ctx, q, guards, retrievers...)
	})
}

func fuse(parent context.Context, q Query, guards []guard, retrievers ...Retriever) ([]Hit, error) {
	k, err := ingest.CheckQuery(q.Text, q.K)
	if err != nil {
		return nil, err
	}
	ctx, cancel := early(parent, 5, 100*time.Millisecond)
	defer cancel()
	q.K = max(k, fuseDepth)
	q.Filter = maps.Clone(q.Filter) // an abandoned call may read it after we return

	lists := make([][]Hit, len(retrievers))
	errs := make([]error, len(retrievers))
	var wg sync.WaitGroup
	for i, r := range retrievers {
		wg.Go(func() { lists[i], errs[i] = guards[i].retrieve(ctx, r, q) })
	}
	wg.Wait()

	hits := merge(lists)
	hits = hits[:min(len(hits), k)]
	switch err := errors.Join(errs...); {
	case err == nil:
		return hits, nil
	case errors.Is(parent.Err(), context.Canceled):
		return nil, fmt.Errorf("rag: search: %w", parent.Err())
	case len(hits) == 0 && !slices.Contains(errs, nil):
		return nil, fmt.Errorf("rag: every search failed: %w", err)
	default:
		return hits, fmt.Errorf("%w: %w", ErrPartial, err)
	}
}

// merge ranks the hits of all lists. Ties go to the earlier list.
func merge(lists [][]Hit) []Hit {
	type key struct{ id, text string }
	type place struct{ index, list int }
	var hits []Hit
	seen := make(map[key]place)
	for n, list := range lists {
		for rank, h := range list {
			h.Score = 1 / float64(rankOffset+rank+1)
			p, ok := seen[key{h.ID, h.Text}]
			if !ok {
				p.index = len(hits)
				hits = append(hits, h)
			} else if p.list != n {
				hits[p.index].Score += h.Score
			}
			seen[key{h.ID, h.Text}] = place{p.index, n}
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits
}
