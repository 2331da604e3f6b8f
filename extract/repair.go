package extract

import (
	"context"
	"fmt"
	"slices"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/schema"
	"github.com/seawall-go/seawall/internal/step"
)

// An extractor asks until an answer fits its schema.
type extractor struct {
	chatter seawall.Chatter
	format  schema.Format
	check   func(json []byte) (corrected []byte, fault error)
	repairs int
}

// chat returns the answer or, beside an error, the last reply if there was one.
func (e *extractor) chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	ctx, toolRan := step.Watch(ctx)
	e.setFormat(&req)

	var total chatter.Total
	var last *seawall.ChatResponse
	fail := func(err error) (*seawall.ChatResponse, error) {
		if toolRan.Load() {
			return last, chatter.Final(err)
		}
		return last, chatter.Typed(err)
	}
	for repair := 0; ; repair++ {
		resp, err := e.chatter.Chat(ctx, req)
		if err == nil && resp == nil {
			err = chatter.ErrNoAnswer
		}
		if err != nil {
			failure := chatter.Typed(err)
			failure.Attempts += total.Meta.Attempts
			return fail(failure)
		}
		total.Add(resp)
		last = withTotal(resp, total)

		if err := unusable(resp); err != nil {
			return fail(&seawall.Error{Meta: total.Meta, Err: err})
		}
		wrong, fault := e.clean(last)
		switch {
		case fault == nil:
			return last, nil
		case repair == e.repairs:
			return fail(&seawall.Error{Meta: total.Meta, Err: fmt.Errorf("%w: it does not fit the schema: %w", ErrInvalid, fault)})
		}
		req.Messages = e.appendRepair(req.Messages, wrong, fault)
		if toolRan.Load() {
			// To a tool loop this is a new request, and the tools would run again.
			req.ToolChoice = "none"
			chatter.DropExtra(&req, "tool_choice")
		}
	}
}

func (e *extractor) setFormat(req *seawall.ChatRequest) {
	format := &seawall.ResponseFormat{Schema: e.format.Schema, Strict: e.format.Strict}
	if req.ResponseFormat != nil {
		format.Name = req.ResponseFormat.Name
	}
	req.ResponseFormat = format
	chatter.DropExtra(req, "response_format")
}

// withTotal returns a copy of resp that accounts for the earlier replies too. A
// ChatFunc may give the same response to everybody, so resp is not changed.
func withTotal(resp *seawall.ChatResponse, total chatter.Total) *seawall.ChatResponse {
	out := new(*resp)
	out.Choices = slices.Clone(resp.Choices)
	out.Meta = total.Meta
	if out.Usage != total.Usage {
		out.Usage = total.Usage
		out.Raw = nil
	}
	return out
}

// unusable returns an error for a reply that asking again would not mend.
func unusable(resp *seawall.ChatResponse) error {
	switch {
	case resp.Meta.Source == chatter.SourceStatic && resp.Meta.Cause != nil:
		return fmt.Errorf("%w: the only reply was a canned one, after: %w", ErrInvalid, resp.Meta.Cause)
	case resp.Meta.Source == chatter.SourceStatic:
		return fmt.Errorf("%w: the only reply was a canned one", ErrInvalid)
	case len(resp.Choices) == 0:
		return fmt.Errorf("%w: the reply has no choices", ErrInvalid)
	}
	for _, c := range resp.Choices {
		switch finish := answer.Classify(c.FinishReason); {
		case c.Message.Refusal != "":
			return fmt.Errorf("%w: %w: the model said: %s", ErrInvalid, seawall.ErrContentFilter, c.Message.Refusal)
		case finish == answer.Filtered:
			return fmt.Errorf("%w: %w (finish reason %q)", ErrInvalid, seawall.ErrContentFilter, c.FinishReason)
		case finish == answer.Cut:
			return fmt.Errorf("%w: it was cut short (finish reason %q); raise MaxTokens", ErrInvalid, c.FinishReason)
		case finish == answer.Failed:
			return fmt.Errorf("%w: %w (finish reason %q)", ErrInvalid, seawall.ErrInterrupted, c.FinishReason)
		case len(c.Message.ToolCalls) > 0:
			return fmt.Errorf("%w: the model called a tool; extract from a tools.Loop, which runs it", ErrInvalid)
		}
	}
	return nil
}

// clean replaces the text of every choice by its JSON. If one does not fit, it
// changes nothing, and returns that choice's text and the fault.
func (e *extractor) clean(resp *seawall.ChatResponse) (wrong string, fault error) {
	texts := make([]string, len(resp.Choices))
	for i, c := range resp.Choices {
		written := withoutReasoning(c.Message.Content)
		text, fault := e.check(e.format.Unwrap([]byte(unfence(written))))
		if fault != nil {
			return written, fault
		}
		texts[i] = string(text)
	}
	for i, text := range texts {
		if m := &resp.Choices[i].Message; m.Content != text {
			m.Content = text
			resp.Raw = nil
		}
	}
	return "", nil
}

// appendRepair returns messages with the wrong answer and a request to correct it.
// The request repeats the schema, since some servers ignore the response format.
func (e *extractor) appendRepair(messages []seawall.Message, wrong string, fault error) []seawall.Message {
	messages = slices.Clip(messages)
	if wrong != "" { // providers refuse an empty turn
		messages = append(messages, seawall.Assistant(wrong))
	}
	const request = "Your answer cannot be used: %v\n\nAnswer again, with nothing but JSON that fits this schema:\n%s"
	return append(messages, seawall.User(fmt.Sprintf(request, fault, e.format.Schema)))
}
