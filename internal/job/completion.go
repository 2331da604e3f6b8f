package job

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/checkpoint"
)

// completion returns the answer as a chat completion: the provider's own body if it
// is one, and otherwise one that is made from the response.
func completion(r *seawall.ChatResponse) jsontext.Value {
	var body struct {
		Choices jsontext.Value `json:"choices"`
	}
	if json.Unmarshal(r.Raw, &body, checkpoint.Lenient) == nil && body.Choices.Kind() == '[' {
		return r.Raw
	}

	choices := make([]map[string]any, len(r.Choices))
	for i, c := range r.Choices {
		if c.Message.Role == "" {
			c.Message.Role = "assistant"
		}
		choices[i] = map[string]any{"index": i, "message": c.Message, "finish_reason": chatFinishReason(c)}
	}
	usage := map[string]any{
		"prompt_tokens":     r.Usage.PromptTokens,
		"completion_tokens": r.Usage.CompletionTokens,
		"total_tokens":      r.Usage.TotalTokens,
	}
	if r.Usage.CachedTokens > 0 || r.Usage.CacheWriteTokens > 0 {
		usage["prompt_tokens_details"] = map[string]int{"cached_tokens": r.Usage.CachedTokens, "cache_write_tokens": r.Usage.CacheWriteTokens}
	}
	if r.Usage.ReasoningTokens > 0 {
		usage["completion_tokens_details"] = map[string]int{"reasoning_tokens": r.Usage.ReasoningTokens}
	}
	return encode(map[string]any{
		"id":      r.ID,
		"object":  "chat.completion",
		"created": time.Now().Unix(), // typed readers require it
		"model":   r.Model,
		"choices": choices,
		"usage":   usage,
	})
}

// chatFinishReason returns OpenAI's word for how a choice ended.
func chatFinishReason(c seawall.Choice) string {
	switch answer.Classify(c.FinishReason) {
	case answer.Cut:
		return "length"
	case answer.Filtered:
		return "content_filter"
	case answer.Failed:
		return c.FinishReason // OpenAI has none
	}
	if len(c.Message.ToolCalls) > 0 {
		return "tool_calls"
	}
	return "stop"
}

// AnswerText returns what a stored chat completion says to its reader: the first
// choice's text without a think block, or else its refusal, or else the JSON of its
// tool calls.
func AnswerText(body jsontext.Value) string {
	var completion struct {
		Choices []struct {
			Message struct {
				Content   jsontext.Value `json:"content"`
				Refusal   jsontext.Value `json:"refusal"`
				ToolCalls jsontext.Value `json:"tool_calls"`
			} `json:"message"`
		} `json:"choices"`
	}
	if json.Unmarshal(body, &completion, checkpoint.Lenient) != nil || len(completion.Choices) == 0 {
		return ""
	}
	m := completion.Choices[0].Message
	for _, content := range []jsontext.Value{m.Content, m.Refusal} {
		if text := answer.StripThink(contentText(content)); text != "" {
			return text
		}
	}
	if m.ToolCalls.Kind() == '[' {
		return string(m.ToolCalls)
	}
	return ""
}

// contentText reads a content that is a string or, as Mistral's may be, a list of parts.
func contentText(content jsontext.Value) (text string) {
	if content.Kind() != '[' {
		_ = json.Unmarshal(content, &text, checkpoint.Lenient) // anything else has no text
		return text
	}
	var parts []struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	_ = json.Unmarshal(content, &parts, checkpoint.Lenient) // as above
	for _, part := range parts {
		if part.Type == "text" {
			text += part.Text
		}
	}
	return text
}
