package rag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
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
// comparable. Hits with the same ID and Text count as one, unless they
// stand under different headings.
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
	q, _, err := q.check()
	if err != nil {
		return nil, err
	}
	ctx, cancel := early(parent, 5, 100*time.Millisecond)
	defer cancel()
	k := q.K
	q.K = max(k, fuseDepth)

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
	var (
		hits     []Hit
		lastList []int // for each hit, the last list that had it
		places   = make(map[key][]int)
	)
	for n, list := range lists {
		for rank, h := range list {
			h.Score = 1 / float64(rankOffset+rank+1)
			k := key{h.ID, h.Text}
			found := slices.IndexFunc(places[k], func(i int) bool { return sameSection(hits[i], h) })
			if found < 0 {
				places[k] = append(places[k], len(hits))
				hits = append(hits, h)
				lastList = append(lastList, n)
				continue
			}
			if i := places[k][found]; lastList[i] != n {
				hits[i].Score += h.Score
				hits[i].Match = max(hits[i].Match, h.Match)
				lastList[i] = n
			}
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits
}

// sameSection allows for a retriever that knows no headings.
func sameSection(a, b Hit) bool {
	return len(a.Headings) == 0 || len(b.Headings) == 0 || slices.Equal(a.Headings, b.Headings)
}
