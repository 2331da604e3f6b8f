package seawall

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
)

// RerankRequest asks which documents best answer a query.
type RerankRequest struct {
	// Model defaults to the one given by [WithModel].
	Model, Query string
	Documents    []string
	// TopN is how many results to return at most. Zero means all.
	TopN int
}

// RerankResponse is the order that a reranker chose. The caller owns it.
type RerankResponse struct {
	// Results has the best document first.
	Results []RerankResult
	Usage   Usage
	Meta    Meta
}

// RerankResult is the score of one document.
type RerankResult struct {
	// Index is the document's position in the request.
	Index int
	// Score is higher for a better match. Each model has its own scale, which may
	// include negative numbers.
	Score float64
}

// Rerank orders documents by how well they answer a query. It posts to "rerank"
// under the base URL, in the form that Cohere, Jina, vLLM and llama.cpp take, and
// goes through the same defenses as Chat. Use [WithCallOptions] to adjust a call.
// With no documents it sends nothing. Errors are of type [*Error].
func (c *Client) Rerank(ctx context.Context, req RerankRequest) (*RerankResponse, error) {
	if err := c.cfg.checkTakesTexts("Rerank"); err != nil {
		return nil, err
	}
	switch {
	case strings.TrimSpace(req.Query) == "":
		return nil, &Error{Err: badRequest("RerankRequest.Query is empty; give the question to rank by")}
	case req.TopN < 0:
		return nil, &Error{Err: badRequest("RerankRequest.TopN is %d; use a positive value, or zero for all", req.TopN)}
	case len(req.Documents) == 0:
		return new(RerankResponse), nil
	}

	r := wire.RerankRequest{Query: req.Query, Documents: req.Documents, TopN: req.TopN}
	j := job{
		info:    CallInfo{Operation: "rerank", Model: cmp.Or(req.Model, c.cfg.model)},
		cost:    costOf(r.Size(c.cfg.estimate)),
		content: []byte(req.Query),
		texts:   req.Documents,
		only:    (*target).takesTexts,
		encode: func(_ *call, t *target, to wire.Target) (*http.Request, error) {
			return t.endpoint.request(t.endpoint.rerankURL, r.Encode(to)), nil
		},
	}
	ranking, meta, err := fetch(ctx, c, j, func(a *attempt, body []byte) (*wire.Ranking, error) {
		ranking, err := r.Decode(body)
		if err != nil {
			a.noteUnusable(body)
			return nil, err
		}
		a.usage = Usage(ranking.Usage)
		return ranking, nil
	})
	if err != nil {
		return nil, err
	}
	results := convert(ranking.Results, func(r wire.Ranked) RerankResult { return RerankResult(r) })
	return &RerankResponse{Results: results, Usage: Usage(ranking.Usage), Meta: meta}, nil
}
