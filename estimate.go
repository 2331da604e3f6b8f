package seawall

import "github.com/seawall-go/seawall/internal/wire"

// EstimateTokens guesses how many tokens text has, without a tokenizer: one for
// every four ASCII characters, and one for each Chinese, Japanese or Korean
// character.
func EstimateTokens(text string) int { return wire.EstimateText(text) }
