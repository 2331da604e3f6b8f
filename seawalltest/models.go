package seawalltest

import (
	"hash/crc32"
	"time"
)

// Hosted returns the options of a hosted provider with no capacity limit. Its
// first token takes about 0.5s and each later one about 15ms, both log-normal.
// An answer has 20 to 500 tokens, always as many for the same prompt. For other
// lengths, replace Answer with a function that sets [Reply].Tokens.
func Hosted() Options {
	return Options{
		Answer:     typicalAnswer,
		Delay:      500 * time.Millisecond,
		Sigma:      0.4,
		ChunkDelay: 15 * time.Millisecond,
		ChunkSigma: 0.2,
	}
}

// Batching returns the options of a server like vLLM, with estimated costs for
// an 8B model on one GPU. A cache of 400,000 tokens is roomy and one of 40,000
// is tight. Its answers are those of [Hosted].
func Batching(cacheTokens int) Options {
	return Options{
		Answer: typicalAnswer,
		Batcher: &Batcher{
			CacheTokens:         cacheTokens,
			MaxRunning:          256,
			PromptTokensPerStep: 2048,
			Step:                12 * time.Millisecond,
			PerRequest:          100 * time.Microsecond,
			PerCachedToken:      85 * time.Nanosecond,
			PerPromptToken:      90 * time.Microsecond,
		},
	}
}

func typicalAnswer(r Request) Reply {
	const shortest, longest = 20, 500
	hash := crc32.ChecksumIEEE([]byte(r.Prompt))
	return Reply{Tokens: shortest + int(hash%(longest-shortest+1))}
}
