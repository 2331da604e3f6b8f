package wire

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/dialect"
)

// RerankRequest is a request to rank documents, in the form that Cohere, Jina, vLLM
// and llama.cpp share.
type RerankRequest struct {
	Query     string
	Documents []string
	TopN      int
}

// Ranking is the reply to a [RerankRequest], with the best result first.
type Ranking struct {
	Results []Ranked
	Usage   Usage
}

// Ranked is the score of one document.
type Ranked struct {
	Index int
	Score float64
}

// Size estimates r. A reranker reads the query once for each document.
func (r *RerankRequest) Size(e Estimator) Size {
	query := e.Text(r.Query)
	var s Size
	for _, d := range r.Documents {
		s.AddPrompt(query + e.Text(d))
	}
	return s
}

// wanted returns how many results to ask for.
func (r *RerankRequest) wanted() int {
	if r.TopN > 0 {
		return min(r.TopN, len(r.Documents))
	}
	return len(r.Documents)
}

// Encode returns the body that asks to for r.
func (r *RerankRequest) Encode(to Target) []byte {
	e := newTextsEncoder(r.Documents)
	e.OptionalText("model", to.Model)
	e.Text("query", r.Query)
	e.texts("documents", r.Documents)
	e.OptionalInt("top_n", r.wanted()) // some servers have a small default
	e.Close("}")
	return e.Buf
}

type rankedJSON struct {
	Index     *int     `json:"index"`
	Relevance *float64 `json:"relevance_score"`
	Score     *float64 `json:"score"`
}

// Decode reads the reply to r. It sorts the results and cuts them to TopN, since
// not every server does.
func (r *RerankRequest) Decode(body []byte) (*Ranking, error) {
	var reply struct {
		Envelope
		Results []rankedJSON `json:"results"`
		Data    []rankedJSON `json:"data"` // Voyage
		Usage   *OpenAIUsage `json:"usage"`
		Meta    struct {
			Tokens *OpenAIUsage `json:"tokens"`
		} `json:"meta"` // Cohere
	}
	var results []rankedJSON // TEI sends the bare list
	if json.Unmarshal(body, &results, dialect.Lenient) != nil || len(results) == 0 || results[0].Index == nil {
		if err := DecodeBody(body, &reply); err != nil {
			return nil, err
		}
		results = slices.Concat(reply.Results, reply.Data)
	}
	if len(results) == 0 {
		return nil, Missing(body, "results")
	}
	ranked, err := r.check(results)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(ranked, func(a, b Ranked) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Index-b.Index) })
	out := &Ranking{Results: ranked[:min(len(ranked), r.wanted())]}
	reply.Meta.Tokens.Into(&out.Usage)
	reply.Usage.Into(&out.Usage)
	if out.Usage.PromptTokens == 0 {
		out.Usage.PromptTokens = out.Usage.TotalTokens - out.Usage.CompletionTokens
	}
	return out, nil
}

func (r *RerankRequest) check(results []rankedJSON) ([]Ranked, error) {
	ranked := make([]Ranked, 0, len(r.Documents))
	seen := make([]bool, len(r.Documents))
	for n, result := range results {
		score := cmp.Or(result.Relevance, result.Score)
		if result.Index == nil || score == nil {
			return nil, Malformed(fmt.Sprintf("result %d lacks its index or its score", n))
		}
		i := *result.Index
		if i < 0 || i >= len(seen) || seen[i] {
			return nil, Malformed(fmt.Sprintf("document index %d is out of range or repeated", i))
		}
		seen[i] = true
		ranked = append(ranked, Ranked{Index: i, Score: *score})
	}
	return ranked, nil
}
