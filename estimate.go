package seawall

import (
	"encoding/json"
	"unicode/utf8"
)

const (
	// tokensPerMessage stands for the role and the markers around a message.
	tokensPerMessage = 3
	// An image or other media is billed by its size on screen or in time, which
	// its bytes do not show. These are OpenAI's prices for a typical image.
	tokensPerImage, tokensPerSmallImage = 765, 85
	// maxCost keeps sums of estimates from overflowing.
	maxCost = 1 << 28
)

// EstimateTokens guesses how many tokens text has, without a tokenizer: one for
// every four ASCII characters, and one for each Chinese, Japanese or Korean
// character.
func EstimateTokens(text string) int {
	runes := utf8.RuneCountInString(text)
	wide := (len(text) - runes) / 2 // a CJK character has two bytes more than one
	return (max(runes-wide, 0)+3)/4 + wide
}

// chatCost estimates what a provider will charge against its limit for req.
func (c *config) chatCost(req *ChatRequest) int {
	n := 0
	for i := range req.Messages {
		n += c.messageCost(&req.Messages[i])
	}
	for _, t := range req.Tools {
		n += c.textCost(t.Name) + c.textCost(t.Description) + c.schemaCost(t.Parameters)
	}
	if req.ResponseFormat != nil {
		n += c.schemaCost(req.ResponseFormat.Schema)
	}
	for _, name := range [...]string{"messages", "tools", "response_format"} {
		n += c.schemaCost(req.Extra[name])
	}
	limit := max(req.count("max_tokens", req.MaxTokens), req.count("max_completion_tokens", req.MaxCompletionTokens))
	return withAnswers(n, limit, req.count("n", req.N))
}

func withAnswers(prompt, limit, choices int) int {
	return int(min(float64(prompt)+float64(max(limit, 0))*float64(max(choices, 1)), maxCost))
}

func (c *config) messageCost(m *Message) int {
	n := tokensPerMessage + c.textCost(m.Content)
	for _, p := range m.Parts {
		switch {
		case p.ImageDetail == "low":
			n += tokensPerSmallImage
		case p.ImageURL != "":
			n += tokensPerImage
		default:
			n += c.textCost(p.Text) + c.schemaCost(p.Raw)
		}
	}
	for _, t := range m.ToolCalls {
		n += c.textCost(t.Name) + c.textCost(t.Arguments)
	}
	return n
}

func (c *config) textCost(text string) int {
	if text == "" {
		return 0
	}
	return min(max(c.estimate(text), 0), maxCost)
}

// schemaCost estimates a value that is given like Tool.Parameters. What cannot be
// encoded costs nothing, since it will not be sent.
func (c *config) schemaCost(v any) int {
	if raw, ok := v.([]byte); v == nil || ok && raw == nil {
		return 0
	}
	text, _ := schemaJSON(v)
	var decoded any
	_ = json.Unmarshal(text, &decoded)
	return c.valueCost(decoded, true)
}

// valueCost estimates decoded JSON. The names of its fields count only where the
// model is shown them, as in a schema.
func (c *config) valueCost(v any, names bool) (n int) {
	switch v := v.(type) {
	case string:
		return c.textCost(v)
	case float64:
		return 1 // input that is tokens already
	case []any:
		for _, item := range v {
			n += c.valueCost(item, names)
		}
	case map[string]any:
		for name, field := range v {
			switch name {
			case "image_url", "input_audio", "file", "file_data", "video_url":
				n += tokensPerImage
			case "role", "type":
				n += tokensPerMessage
			default:
				if n += c.valueCost(field, names); names {
					n++
				}
			}
		}
	}
	return n
}
