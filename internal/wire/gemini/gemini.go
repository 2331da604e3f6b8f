// Package gemini checks replies of Google's generateContent, for Transport. The
// typed calls reach Gemini through its OpenAI-compatible endpoint instead.
package gemini

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

// maxCandidates bounds what one stream can make its reader remember.
const maxCandidates = 128

// Checker is the [wire.Checker] of generateContent.
type Checker struct{}

// reply is a whole reply, or one event of a stream.
type reply struct {
	wire.Envelope
	Candidates     []candidate `json:"candidates"`
	PromptFeedback struct {
		BlockReason string `json:"blockReason"`
	} `json:"promptFeedback"`
	Usage usage  `json:"usageMetadata"`
	Model string `json:"modelVersion"`
}

type candidate struct {
	Index   int `json:"index"`
	Content struct {
		Parts []part `json:"parts"`
	} `json:"content"`
	FinishReason      string       `json:"finishReason"`
	ContinuationToken wire.Present `json:"continuationToken"`
}

// part is the size of what the model wrote in a part. It is zero only for a part that
// holds no more than an empty text.
type part int

func (p *part) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	object, err := d.ReadValue()
	for name, value := range wire.Members(object) {
		switch {
		case string(name) == "thought" || string(value) == `""` || string(value) == "null":
		case string(name) == "text" || string(name) == "functionCall":
			*p += part(len(value))
		default:
			*p++ // the bytes of an image or a signature say nothing of its tokens
		}
	}
	return err
}

func (c *candidate) size() int {
	n := 0
	for _, p := range c.Content.Parts {
		n += int(p)
	}
	return n
}

func (c *candidate) finished() bool {
	return c.FinishReason != "" && c.FinishReason != "FINISH_REASON_UNSPECIFIED"
}

// progresses reports whether c moves the answer on. A continuation token does,
// since the SDK resumes a broken stream from the last one that it was given.
func (c *candidate) progresses() bool {
	return c.size() > 0 || c.finished() || bool(c.ContinuationToken)
}

// failure returns the error for a candidate that broke off, or nil.
func (r *reply) failure(body []byte) error {
	for _, c := range r.Candidates {
		if answer.Classify(c.FinishReason) == answer.Failed {
			return wire.BrokeOff(body, c.FinishReason)
		}
	}
	return nil
}

// empty reports whether r ends normally with no parts, and counts no output. Gemini
// leaves out a count that is zero.
func (r *reply) empty() bool {
	for _, c := range r.Candidates {
		if c.FinishReason != "STOP" || c.size() > 0 {
			return false
		}
	}
	return len(r.Candidates) > 0 && r.Usage.Prompt > 0 && r.Usage.Candidates+r.Usage.Thoughts == 0
}

type usage struct {
	Prompt     wire.Tokens `json:"promptTokenCount"`
	ToolPrompt wire.Tokens `json:"toolUsePromptTokenCount"`
	Cached     wire.Tokens `json:"cachedContentTokenCount"`
	Candidates wire.Tokens `json:"candidatesTokenCount"`
	Thoughts   wire.Tokens `json:"thoughtsTokenCount"`
	Total      wire.Tokens `json:"totalTokenCount"`
}

// into overwrites u, unless w counts nothing. Gemini counts thoughts outside the
// answer, and what its own tools fetched outside the prompt.
func (w usage) into(u *wire.Usage) {
	prompt := (w.Prompt + w.ToolPrompt).Int()
	completion := (w.Candidates + w.Thoughts).Int()
	total := max(w.Total.Int(), prompt+completion)
	if total == 0 {
		return
	}
	*u = wire.Usage{
		PromptTokens:     prompt,
		CompletionTokens: completion,
		TotalTokens:      total,
		CachedTokens:     w.Cached.Int(),
		ReasoningTokens:  w.Thoughts.Int(),
	}
}

// Inspect implements [wire.Checker]. A blocked prompt is a sound reply, which the
// caller reads for itself.
func (Checker) Inspect(body []byte) (wire.Usage, error) {
	var r reply
	var u wire.Usage
	if err := wire.DecodeBody(body, &r); err != nil {
		return u, err
	}
	r.Usage.into(&u)
	if r.empty() {
		return u, wire.ErrEmptyAnswer
	}
	return u, r.failure(body)
}

// NewStream implements [wire.Checker]. Its stream only checks, and has no deltas.
func (Checker) NewStream(o wire.StreamOptions) wire.Stream {
	return &stream{Output: wire.Output{StreamOptions: o}}
}

// A stream has no closing event. It is whole once every candidate has a finish
// reason, and usage may still follow that.
type stream struct {
	wire.Output
	finished []bool // by the candidate's index
	blocked  bool
	output   bool
	size     int // of all the parts so far
}

func (s *stream) Head() wire.Head { return wire.Head{Model: s.Model, OutputBytes: s.size} }

func (s *stream) Event(e sse.Event) (output, last bool, err error) {
	if wire.IsDone(e) {
		return false, true, nil
	}
	var r reply
	if err := wire.DecodeEvent(e, &r); err != nil {
		return false, false, err
	}
	r.Usage.into(&s.Counts)
	s.Model = cmp.Or(r.Model, s.Model)
	if err := r.failure(e.Data); err != nil {
		return false, false, err
	}
	if !s.output && r.empty() {
		return false, false, wire.ErrEmptyAnswer
	}
	if r.PromptFeedback.BlockReason != "" {
		s.blocked = true
		output = true
	}
	for _, c := range r.Candidates {
		if c.Index < 0 || c.Index >= maxCandidates {
			return false, false, fmt.Errorf("%w: candidate index %d is not between 0 and %d", dialect.ErrMalformed, c.Index, maxCandidates-1)
		}
		for len(s.finished) <= c.Index {
			s.finished = append(s.finished, false)
		}
		s.finished[c.Index] = s.finished[c.Index] || c.finished()
		s.size += c.size()
		output = output || c.progresses()
	}
	s.output = s.output || output
	return output, false, nil
}

func (s *stream) End() error {
	switch {
	case s.blocked:
		return nil
	case len(s.finished) == 0 || slices.Contains(s.finished, false):
		return fmt.Errorf("%w: the stream had no finishReason", dialect.ErrIncomplete)
	case len(s.finished) < s.Choices:
		return fmt.Errorf("%w: %d of %d candidates came", dialect.ErrIncomplete, len(s.finished), s.Choices)
	}
	return nil
}
