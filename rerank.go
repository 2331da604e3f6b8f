package seawall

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
