package pacer

import (
	"math"

	"github.com/seawall-go/seawall/internal/dialect"
)

// usage holds moving averages over recent answers. They predict the charge of a
// request to quotas that count what it really uses.
type usage struct {
	answers                          float64
	estimated, prompt, input, output float64
}

func (u *usage) add(cost Cost, prompt, cached, output int) {
	const memory = 32
	u.answers = min(u.answers+1, memory)
	u.estimated += (float64(cost.Input) - u.estimated) / u.answers
	u.prompt += (float64(prompt) - u.prompt) / u.answers
	u.input += (float64(prompt-cached) - u.input) / u.answers
	u.output += (float64(output) - u.output) / u.answers
}

// charge returns what a request is expected to take from a quota of each unit.
func (u *usage) charge(cost Cost) amounts {
	input := float64(cost.Input)
	prompt := input
	if u.estimated > 0 {
		prompt *= u.prompt / u.estimated
		input *= u.input / u.estimated
	}
	output := int64(math.Ceil(u.output))
	if cost.Output > 0 {
		output = min(output, int64(cost.Output))
	}
	return amounts{
		dialect.Requests:     1,
		dialect.Tokens:       int64(math.Ceil(prompt)) + int64(cost.Output),
		dialect.InputTokens:  int64(math.Ceil(input)),
		dialect.OutputTokens: max(output, 1),
	}
}
