package rag

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// An Outcome says what kind of answer was given.
type Outcome int

// The outcomes. The zero Outcome is none of them.
const (
	// Generated is the model's answer from the sources.
	Generated Outcome = iota + 1
	// Excerpt is the start of the best source, because generation was late or failed.
	Excerpt
	// NoMatch means that the whole search finished and found nothing relevant, or
	// nothing that reaches Options.MinMatch. The model was not called.
	NoMatch
	// Unavailable means that retrieval was late or failed.
	Unavailable
)

var outcomeNames = [...]string{Generated: "generated", Excerpt: "excerpt", NoMatch: "no_match", Unavailable: "unavailable"}

// String returns "generated", "excerpt", "no_match" or "unavailable".
func (o Outcome) String() string {
	if o < Generated || o > Unavailable {
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
	return outcomeNames[o]
}

// MarshalText returns the same as String.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText accepts what MarshalText returns for one of the four outcomes.
func (o *Outcome) UnmarshalText(text []byte) error {
	for known := Generated; known <= Unavailable; known++ {
		if string(text) == known.String() {
			*o = known
			return nil
		}
	}
	return fmt.Errorf("%w: %q is not an outcome", ErrInvalid, text)
}

// An Answer is what to tell the user, and how it came about.
type Answer struct {
	Text string // never empty

	// Sources are the passages in the prompt, best first. The citation [1] is
	// Sources[0].
	Sources []Hit

	Outcome Outcome

	// Partial says that Sources come from only part of the search: the keywords when
	// embedding the question was late, or the first order when reranking was.
	Partial bool

	// Truncated says that the model was stopped, usually by MaxTokens, before it
	// had finished Text.
	Truncated bool

	// BadCitations are the numbers that Text cites, as [7] or [1, 7], and that no
	// source has, in ascending order. Brackets in code are not citations.
	BadCitations []int

	// Cause says why the outcome is Excerpt or Unavailable, why Partial is set,
	// or why a follow-up was not rewritten, and is otherwise nil. A stage that was late matches
	// [context.DeadlineExceeded] and [seawall.ErrTimeout]. It is for logs: it may
	// quote the provider or hold a stack.
	Cause error

	// Response is the model's reply if Text is the model's, and otherwise nil. It
	// has the usage, which fallback answered, and any <think> block that Text leaves out.
	Response *seawall.ChatResponse

	Timings Timings
}

// Timings are how long each stage took, or was waited for.
type Timings struct {
	Retrieve, Generate, Total time.Duration
	Rewrite, Rerank           time.Duration // zero if the stage did not run
}

// Wording is the text of answers that the model did not write. The defaults are
// in Chinese if the question has Chinese in it, and otherwise in English.
type Wording struct {
	// Excerpt must contain "{excerpt}", which stands for the passage. The default
	// is that alone.
	Excerpt string
	// NoMatch and Unavailable are the whole text for those outcomes.
	NoMatch, Unavailable string
}

const excerptMark = "{excerpt}"

var (
	english = Wording{
		NoMatch:     "Sorry, I found nothing about that.",
		Unavailable: "Sorry, I cannot look that up right now. Please try again shortly.",
	}
	chinese = Wording{
		NoMatch:     "抱歉，没有找到相关信息。",
		Unavailable: "抱歉，暂时无法查询，请稍后再试。",
	}
)

// fallbackText words a, to which the model contributed nothing.
func (o *Options) fallbackText(question string, a *Answer) string {
	defaults := english
	if strings.ContainsFunc(question, func(r rune) bool { return unicode.Is(unicode.Han, r) }) {
		defaults = chinese
	}
	switch a.Outcome {
	case Excerpt:
		return strings.ReplaceAll(cmp.Or(o.Wording.Excerpt, excerptMark), excerptMark, excerpt(a.Sources[0].Text, o.ExcerptLength))
	case NoMatch:
		return cmp.Or(o.Wording.NoMatch, defaults.NoMatch)
	default:
		return cmp.Or(o.Wording.Unavailable, defaults.Unavailable)
	}
}

// excerpt returns at most length code points of text; all of it if length is Off.
func excerpt(text string, length int) string {
	text = strings.TrimSpace(strings.ToValidUTF8(text, "\ufffd"))
	for i := range text {
		if length == 0 {
			return ingest.Clip(text, i)
		}
		length--
	}
	return text
}
