// Package answer says what a model's answer amounts to: how it ended, which
// part of its text is meant for the reader, and whether anything is.
package answer

import "strings"

// Finish is the class of a finish reason.
type Finish int

// The classes of finish reason.
const (
	// Finished means that the model ended its turn, with text or tool calls.
	Finished Finish = iota
	// Cut means that the answer is sound but stops early, usually at a token limit.
	Cut
	// Filtered means that moderation stopped the answer, or the model refused.
	Filtered
	// Failed means that the server or the model broke down.
	Failed
)

// finishWords are searched for in order, anywhere in a reason that has been
// reduced to its lower-case letters. The order settles reasons with two words:
// "function_call_filter: MALFORMED_FUNCTION_CALL" failed, "ERROR_TOXIC" was
// filtered, and "ERROR_LIMIT" was cut.
var finishWords = []struct {
	class Finish
	words []string
}{
	{Failed, strings.Fields(`malformed unexpectedtool toomanytool missingthought noimage puplimited
		ratelimit filtererror`)},
	{Filtered, strings.Fields(`filter safety prohibited blocklist blacklist blocked recitation spii refus
		sensitive guardrail moderat toxic policy censor modelarmor escalation jailbreak language imageother`)},
	{Cut, strings.Fields(`length maxtoken maxoutput maxcompletion maxmessage maxlen maxcontext contextwindow
		limit truncat repetition incomplete pause continuation`)},
	{Failed, strings.Fields(`error abort fail cancel timeout timedout interrupt insufficient overload exception`)},
}

// Classify returns the class of a finish reason in the words of any protocol,
// whatever its case, prefix or suffix. A reason that is empty or unknown is
// Finished, since servers have many words for a normal end.
func Classify(reason string) Finish {
	switch reason {
	case "", "stop", "tool_calls", "end_turn", "tool_use", "completed", "STOP":
		return Finished // nearly every reply, so it skips the search
	}
	letters := strings.Map(lowerLetter, reason)
	for _, group := range finishWords {
		for _, word := range group.words {
			if strings.Contains(letters, word) {
				return group.class
			}
		}
	}
	// Gemini's OTHER is too short a word to search for.
	if strings.TrimPrefix(letters, "finishreason") == "other" {
		return Failed
	}
	return Finished
}

// lowerLetter lowers an ASCII letter, and tells strings.Map to drop the rest.
func lowerLetter(r rune) rune {
	switch {
	case r >= 'a' && r <= 'z':
		return r
	case r >= 'A' && r <= 'Z':
		return r - 'A' + 'a'
	}
	return -1
}
