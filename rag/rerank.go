package rag

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// A Reranker orders texts by their relevance to a query. A [*seawall.Client] is one.
// It must be safe for concurrent use.
type Reranker interface {
	Rerank(context.Context, seawall.RerankRequest) (*seawall.RerankResponse, error)
}

// Rerank has a model choose the TopK passages from more candidates. The sources
// then have its scores. If it is late or fails, they keep the first order, and
// Answer.Partial is set. The zero value does no reranking.
type Rerank struct {
	Reranker Reranker

	// Model is the model asked for. A client's default is that of [seawall.WithModel].
	Model string

	// Candidates is how many passages are retrieved for it, at least TopK. The
	// default is 20, or twice TopK if that is more.
	Candidates int

	// Timeout is its deadline. Default 500 ms, and never over half of the time left;
	// seawall.Off leaves only that bound.
	Timeout time.Duration
}

// rerank leaves the best TopK of a's sources.
func (p *Pipeline) rerank(ctx context.Context, a *Answer, question string) {
	o := p.opts.Rerank
	if o.Reranker == nil || len(a.Sources) < 2 {
		return
	}
	start := time.Now()
	ctx, cancel := optional(ctx, o.Timeout)
	defer cancel()
	req := seawall.RerankRequest{Model: o.Model, Query: question, TopN: min(len(a.Sources), p.opts.TopK)}
	for _, h := range a.Sources {
		req.Documents = append(req.Documents, ingest.InContext(h.Title, h.Headings, h.Text))
	}
	resp, err := guarded(ctx, &p.reranking, func() (*seawall.RerankResponse, error) { return o.Reranker.Rerank(ctx, req) })
	if err == nil {
		a.Sources, err = reorder(a.Sources, resp)
	}
	a.Sources = slices.Clip(a.Sources[:min(len(a.Sources), req.TopN)])
	a.Timings.Rerank = time.Since(start)
	if err != nil {
		a.Partial = true
		a.addCause("reranking", nameLimit(ctx, err, "Rerank.Timeout", o.Timeout, start))
	}
}

// reorder returns the hits that resp names, in its order. With an error it returns
// hits as they are.
func reorder(hits []Hit, resp *seawall.RerankResponse) ([]Hit, error) {
	if resp == nil || len(resp.Results) == 0 {
		return hits, fmt.Errorf("%w: the reply has no results", seawall.ErrProtocol)
	}
	var ordered []Hit
	used := make([]bool, len(hits))
	for _, r := range resp.Results {
		if r.Index < 0 || r.Index >= len(hits) || used[r.Index] {
			return hits, fmt.Errorf("%w: the reply has the index %d twice, or it is not one of %d", seawall.ErrProtocol, r.Index, len(hits))
		}
		used[r.Index] = true
		h := hits[r.Index]
		h.Score = r.Score
		ordered = append(ordered, h)
	}
	return ordered, nil
}
