package seawalltest

import (
	"cmp"
	"errors"
	"slices"
)

var rerankAPI = &api{vendor: openAI, parse: parseRerank, render: rerank}

func parseRerank(c *call) error {
	var body struct {
		Model     string   `json:"model"`
		Query     string   `json:"query"`
		Documents []string `json:"documents"`
		TopN      int      `json:"top_n"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	if body.Query == "" || body.TopN < 0 {
		return errors.New("query must be set, and top_n must not be negative")
	}
	c.Model = body.Model
	c.Prompt = body.Query
	c.Input = body.Documents
	c.topN = body.TopN
	return nil
}

// rerank scores each document by the words that it shares with the query.
func rerank(c *call, _ Reply) body {
	type result struct {
		Index int     `json:"index"`
		Score float32 `json:"relevance_score"`
	}
	query := embed(c.Prompt, defaultDimensions)
	results := make([]result, len(c.Input))
	for i, document := range c.Input {
		results[i].Index = i
		for n, x := range embed(document, defaultDimensions) {
			results[i].Score += x * query[n]
		}
	}
	slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(b.Score, a.Score) })
	if c.topN > 0 {
		results = results[:min(c.topN, len(results))]
	}
	return plain(object{
		"id": c.ID, "model": c.model(), "results": results,
		"usage": object{"prompt_tokens": c.promptTokens, "total_tokens": c.promptTokens},
	}, 0)
}
