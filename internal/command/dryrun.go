package command

import (
	"fmt"
	"io"
	"math"
	"strings"
	"unicode"

	"github.com/seawall-go/seawall/internal/job"
)

// What a dry run assumes, since it asks the provider nothing.
const (
	assumedAnswerTokens    = 200
	assumedSecondsToAnswer = 1
	assumedTokensPerSecond = 50
)

// printPlan prints a dry run. A row with no limit is taken to get an answer of
// typicalAnswer tokens, which is zero for embeddings.
func printPlan[Req any](w io.Writer, f *jobFlags, p job.Plan[Req], show func(Req) string, typicalAnswer int) {
	printf(w, "Dry run: nothing is sent or written.\n")
	for _, note := range p.Notes {
		printf(w, "Note: %s.\n", note)
	}
	printf(w, "%d rows, %d done already, %d to ask in %d requests.\n", p.Rows, p.Done, p.Ask, p.Requests)
	if p.Unaskable > 0 {
		printf(w, "Rows that are empty in the columns used, and will fail without being sent: %d.\n", p.Unaskable)
	}
	if p.First == nil {
		return
	}
	printf(w, "\nThe first prompt, for the row %q:\n%s\n", p.First.ID, terminalSafe(show(p.First.Request)))

	answerTokens := p.AnswerLimits + int64(p.Unlimited)*int64(typicalAnswer)
	bound := "about"
	printf(w, "Tokens: about %d in", p.PromptTokens)
	switch {
	case answerTokens == 0:
		printf(w, ".\n")
	case p.Unlimited == 0:
		bound = "up to about"
		printf(w, ", and at most %d out.\n", answerTokens)
	default:
		printf(w, ", and %d out if an answer has %d; -max-tokens sets a limit.\n", answerTokens, typicalAnswer)
	}

	requests := float64(p.Requests)
	perRequest := assumedSecondsToAnswer + min(float64(answerTokens)/requests, float64(typicalAnswer))/assumedTokensPerSecond
	time := job.Seconds(math.Ceil(requests/float64(f.pace.Concurrency)) * perRequest)
	why := fmt.Sprintf("with %d requests at once, if each takes %.1fs", f.pace.Concurrency, perRequest)
	if byQuota := f.quota().Time(requests, float64(p.PromptTokens+answerTokens)); byQuota > time {
		time = byQuota
		why = "which the quota sets"
	}
	printf(w, "Time: about %v, %s.\n", time, why)

	if f.cost.price == nil {
		printf(w, "For the cost, give -price IN,OUT, for a million tokens.\n")
		return
	}
	printf(w, "Cost: %s %s.\n", bound, job.Money(f.cost.of(p.PromptTokens, answerTokens)))
}

// terminalSafe replaces the control characters that could act on a terminal.
func terminalSafe(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
