package job

import (
	"fmt"
	"time"
)

// Summary counts the rows of a run. Its fields are those of batchfile.Summary, which
// describes them.
type Summary struct {
	Rows                           int
	Done, Resumed                  int
	Failed                         int
	Truncated                      int
	Refused, Filtered, OffSchema   int
	PromptTokens, CompletionTokens int64
	Elapsed                        time.Duration
	ErrorsPath                     string
}

// String returns a few lines for a person to read.
func (s Summary) String() string {
	text := fmt.Sprintf("%d of %d rows done (%d in this run), %d failed, %d left; %d prompt and %d completion tokens in %v.",
		s.Done, s.Rows, s.Done-s.Resumed, s.Failed, s.Rows-s.Done-s.Failed,
		s.PromptTokens, s.CompletionTokens, s.Elapsed.Round(100*time.Millisecond))
	if s.Truncated > 0 {
		text += fmt.Sprintf("\nAnswers cut short by a token limit: %d. Their finish_reason is \"length\".", s.Truncated)
	}
	if s.Refused > 0 {
		text += fmt.Sprintf("\nRows that the model refused: %d. They count as done, and their message has a refusal.", s.Refused)
	}
	if s.Filtered > 0 {
		text += fmt.Sprintf("\nAnswers filtered by the provider's moderation: %d. They count as done; see their finish_reason.", s.Filtered)
	}
	if s.OffSchema > 0 {
		text += fmt.Sprintf("\nAnswers that do not fit the schema of their response_format: %d. They count as done.", s.OffSchema)
	}
	if s.Failed > 0 {
		text += fmt.Sprintf("\nThe failures are in %s; the next run tries them again.", s.ErrorsPath)
	}
	return text
}
