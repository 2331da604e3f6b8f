package httpchat

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/chatter"
)

const degradedHeader = "X-Seawall-Degraded"

// completion is a whole answer, or a chunk of one.
type completion struct {
	ID       string   `json:"id"`
	Object   string   `json:"object"`
	Created  int64    `json:"created"`
	Model    string   `json:"model"`
	Choices  []choice `json:"choices"`
	Usage    *usage   `json:"usage,omitempty"`
	Degraded string   `json:"degraded,omitempty"`
}

type choice struct {
	Index        int     `json:"index"`
	Message      *turn   `json:"message,omitempty"`
	Delta        *turn   `json:"delta,omitempty"`
	FinishReason *string `json:"finish_reason"`
}

// turn is the assistant's message, or a delta of it.
type turn struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	Refusal   string     `json:"refusal,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int     `json:"index,omitempty"`
	ID       string   `json:"id,omitempty"`
	Type     string   `json:"type,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	Prompt           struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	Completion struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

func newUsage(u seawall.Usage) *usage {
	out := &usage{PromptTokens: u.PromptTokens, CompletionTokens: u.CompletionTokens, TotalTokens: u.TotalTokens}
	out.Prompt.CachedTokens = u.CachedTokens
	out.Completion.ReasoningTokens = u.ReasoningTokens
	return out
}

// A reply writes the answer to one request.
type reply struct {
	*writer
	head completion // what all its chunks have in common
}

func newReply(w *writer, model string) *reply {
	// The id is the handler's own, since one answer may take several providers' calls.
	return &reply{writer: w, head: completion{ID: "chatcmpl-" + rand.Text(), Created: time.Now().Unix(), Model: model}}
}

// noteMeta says whether the answer is degraded, but not which host gave it.
func (r *reply) noteMeta(m seawall.Meta) {
	if !m.Degraded {
		return
	}
	r.head.Degraded = "fallback"
	if m.Source == chatter.SourceStatic || m.Source == chatter.SourceCache {
		r.head.Degraded = m.Source
	}
	if !r.streaming {
		r.w.Header().Set(degradedHeader, r.head.Degraded)
	}
}

// whole sends resp, or returns the error to send in its place.
func (r *reply) whole(resp *seawall.ChatResponse, err error) error {
	switch {
	case err != nil:
		return err
	case resp == nil || len(resp.Choices) == 0:
		return chatter.ErrNoAnswer
	}
	m := resp.Message()
	finish, err := finishReason(resp.Choices[0].FinishReason, len(m.ToolCalls) > 0)
	if err != nil {
		return err
	}
	message := &turn{Role: "assistant", Reasoning: m.Reasoning, Refusal: m.Refusal}
	if m.Content != "" || (len(m.ToolCalls) == 0 && m.Refusal == "") {
		message.Content = &m.Content
	}
	for _, c := range m.ToolCalls {
		f := function{Name: c.Name, Arguments: cmp.Or(c.Arguments, "{}")}
		message.ToolCalls = append(message.ToolCalls, toolCall{ID: c.ID, Type: "function", Function: f})
	}

	r.noteMeta(resp.Meta)
	out := r.head
	out.Object = "chat.completion"
	out.Model = cmp.Or(resp.Model, out.Model)
	out.Choices = []choice{{Message: message, FinishReason: &finish}}
	out.Usage = newUsage(resp.Usage)
	r.sendJSON(http.StatusOK, out)
	return nil
}

// finishReason returns OpenAI's word for a provider's. Typed SDKs know no others.
func finishReason(reason string, hasCalls bool) (string, error) {
	switch finish := answer.Classify(reason); {
	case finish == answer.Failed:
		return "", seawall.ErrInterrupted
	case finish == answer.Cut:
		return "length", nil
	case finish == answer.Filtered:
		return "content_filter", nil
	case hasCalls:
		return "tool_calls", nil
	default:
		return "stop", nil
	}
}
