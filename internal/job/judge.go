package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/schema"
)

// Flaws are what can be wrong with an answer that has something in it.
type Flaws struct{ Truncated, Refused, Filtered, OffSchema bool }

// judge returns the main flaw of a reply, and the problem that it would be if the
// row failed for it. An empty reply has a problem and no flaw. offSchema is the
// fault that the schema found, or nil.
func judge(resp *seawall.ChatResponse, offSchema error) (Flaws, *checkpoint.Problem) {
	problem := func(code, format string, args ...any) *checkpoint.Problem {
		return &checkpoint.Problem{Code: code, Message: fmt.Sprintf(format, args...)}
	}
	var cut *checkpoint.Problem
	for _, c := range resp.Choices {
		finish := answer.Classify(c.FinishReason)
		switch {
		case c.Message.Refusal != "":
			return Flaws{Refused: true}, problem("refused", "the model refused: %s", c.Message.Refusal)
		case finish == answer.Filtered:
			return Flaws{Filtered: true}, problem("content_filter", "a content filter stopped the answer (finish reason %q)", c.FinishReason)
		case finish == answer.Failed:
			return Flaws{}, problem("interrupted", "the provider broke off the answer (finish reason %q)", c.FinishReason)
		case finish == answer.Cut:
			cut = problem("truncated", "a token limit cut the answer short (finish reason %q); raise -max-tokens", c.FinishReason)
		}
	}
	empty := !slices.ContainsFunc(resp.Choices, func(c seawall.Choice) bool { return !isEmpty(c.Message) })
	switch {
	case empty && cut != nil:
		return Flaws{}, cut
	case empty:
		return Flaws{}, problem("empty", "the answer is empty, or has only reasoning")
	case cut != nil:
		return Flaws{Truncated: true}, cut
	case offSchema != nil:
		return Flaws{OffSchema: true}, problem("off_schema", "%v", offSchema)
	}
	return Flaws{}, nil
}

func isEmpty(m seawall.Message) bool {
	return len(m.Parts) == 0 && answer.Empty(m.Content, m.Refusal, len(m.ToolCalls))
}

// maxFormats bounds the schemas that a formatChecker keeps parsed.
const maxFormats = 64

// formatChecker checks answers against their rows' own response_format. The zero
// value is ready, and it is safe for concurrent use.
type formatChecker struct {
	mu     sync.Mutex
	parsed map[string]*schema.Schema // by their text; nil for one that cannot be used
}

func (f *formatChecker) check(format *seawall.ResponseFormat, resp *seawall.ChatResponse) error {
	if format == nil {
		return nil
	}
	s := f.parse(format.Schema)
	for _, c := range resp.Choices {
		if len(c.Message.ToolCalls) > 0 {
			continue // the format is that of the final answer
		}
		text := []byte(answer.StripThink(c.Message.Content))
		if !json.Valid(text) {
			return errors.New("the answer is not JSON, which its response_format asks for")
		}
		if s == nil {
			continue
		}
		if _, err := s.Check(text); err != nil {
			return fmt.Errorf("the answer does not fit the schema of its response_format: %w", err)
		}
	}
	return nil
}

// parse returns nil if there is no schema, or one that only the provider understands.
func (f *formatChecker) parse(given any) *schema.Schema {
	var text []byte
	switch given := given.(type) {
	case nil:
		return nil
	case string:
		text = []byte(given)
	case []byte:
		text = given
	default:
		text, _ = json.Marshal(given) // it was decoded from JSON
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if s, known := f.parsed[string(text)]; known {
		return s
	}
	if f.parsed == nil || len(f.parsed) == maxFormats {
		f.parsed = map[string]*schema.Schema{}
	}
	s, err := schema.Parse(text)
	if err != nil {
		s = nil
	}
	f.parsed[string(text)] = s
	return s
}
