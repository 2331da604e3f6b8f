package wire

import "cmp"

// Usage counts tokens. It converts to seawall.Usage, whose sums it keeps.
type Usage struct {
	PromptTokens, CompletionTokens, TotalTokens int
	CachedTokens, ReasoningTokens               int
	CacheWriteTokens                            int
}

// Tokens is a count as a provider wrote it. Some relays write 12.0.
type Tokens float64

// Int returns the count, within bounds that keep sums from overflowing.
func (t Tokens) Int() int { return int(min(max(t, 0), maxTokens)) }

// OpenAIUsage is the "usage" of chat completions, Responses, embeddings and
// reranking, under every name that their servers give its fields.
type OpenAIUsage struct {
	Prompt     Tokens `json:"prompt_tokens"`
	Input      Tokens `json:"input_tokens"`
	Completion Count  `json:"completion_tokens"`
	Output     Count  `json:"output_tokens"`
	Total      Tokens `json:"total_tokens"`

	CacheHit   Tokens `json:"prompt_cache_hit_tokens"`     // DeepSeek
	Cached     Tokens `json:"cached_tokens"`               // Moonshot
	NumCached  Tokens `json:"num_cached_tokens"`           // Mistral
	CacheRead  Tokens `json:"cache_read_input_tokens"`     // relays to Claude
	CacheWrite Tokens `json:"cache_creation_input_tokens"` // relays to Claude
	Reasoning  Tokens `json:"reasoning_tokens"`            // SGLang

	PromptDetails     tokenDetails `json:"prompt_tokens_details"`
	InputDetails      tokenDetails `json:"input_tokens_details"`
	CompletionDetails tokenDetails `json:"completion_tokens_details"`
	OutputDetails     tokenDetails `json:"output_tokens_details"`
}

type tokenDetails struct {
	Cached     Tokens `json:"cached_tokens"`
	CacheWrite Tokens `json:"cache_write_tokens"`
	Reasoning  Tokens `json:"reasoning_tokens"`
}

// SaysNoOutput reports whether w gives the completion's tokens, as zero. w may be nil.
func (w *OpenAIUsage) SaysNoOutput() bool {
	if w == nil || (!w.Completion.Set && !w.Output.Set) {
		return false
	}
	return w.Completion.Tokens == 0 && w.Output.Tokens == 0
}

// Into overwrites u, unless w is nil or counts nothing.
func (w *OpenAIUsage) Into(u *Usage) {
	if w == nil {
		return
	}
	got := Usage{
		PromptTokens:     cmp.Or(w.Prompt, w.Input).Int(),
		CompletionTokens: cmp.Or(w.Completion.Tokens, w.Output.Tokens).Int(),
		TotalTokens:      w.Total.Int(),
		CachedTokens:     cmp.Or(w.PromptDetails.Cached, w.InputDetails.Cached, w.CacheHit, w.Cached, w.NumCached, w.CacheRead).Int(),
		CacheWriteTokens: cmp.Or(w.PromptDetails.CacheWrite, w.InputDetails.CacheWrite, w.CacheWrite).Int(),
		ReasoningTokens:  cmp.Or(w.CompletionDetails.Reasoning, w.OutputDetails.Reasoning, w.Reasoning).Int(),
	}
	got.gather(w.Completion.Set || w.Output.Set)
	if got.TotalTokens > 0 {
		*u = got
	}
}

// gather moves into the prompt and the completion what a provider counted outside
// them. The total shows that: it is then more than their sum.
func (u *Usage) gather(hasCompletion bool) {
	outside := func() int { return u.TotalTokens - u.PromptTokens - u.CompletionTokens }

	cache := u.CachedTokens + u.CacheWriteTokens
	if cache > 0 && u.PromptTokens > 0 && (cache > u.PromptTokens || (cache == outside() && cache != u.ReasoningTokens)) {
		u.PromptTokens += cache
	}
	switch {
	case u.ReasoningTokens > 0 && (u.ReasoningTokens > u.CompletionTokens || u.ReasoningTokens <= outside()):
		u.CompletionTokens += u.ReasoningTokens // xAI
	case u.ReasoningTokens == 0 && hasCompletion && u.PromptTokens > 0 && outside() > 0:
		// Gemini counts its thinking in the total alone.
		u.ReasoningTokens = outside()
		u.CompletionTokens += u.ReasoningTokens
	}
	u.TotalTokens = max(u.TotalTokens, u.PromptTokens+u.CompletionTokens)
}
