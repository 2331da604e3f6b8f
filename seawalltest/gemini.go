package seawalltest

import "cmp"

// geminiAPI is Google's generateContent.
var geminiAPI = &api{
	vendor: google,
	parse:  parseGemini,
	render: func(c *call, r Reply) body {
		if c.Stream {
			return geminiStream(c, compose(c, r))
		}
		return gemini(c, compose(c, r))
	},
	ping: "\n\n", // Google's SDK fails on a comment
}

type geminiContent struct {
	Role  string `json:"role"`
	Parts []struct {
		Text     string `json:"text"`
		Thought  bool   `json:"thought"`
		Response *struct {
			ID       string `json:"id"`
			Name     string `json:"name"`
			Response any    `json:"response"`
		} `json:"functionResponse"`
	} `json:"parts"`
}

func (g geminiContent) read() (text string, results []Message) {
	var texts []any
	for _, p := range g.Parts {
		if r := p.Response; r != nil {
			results = append(results, Message{Role: "tool", Content: encode(r.Response), ToolCallID: cmp.Or(r.ID, r.Name)})
		} else if !p.Thought {
			texts = append(texts, p.Text)
		}
	}
	return textOf(texts), results
}

func parseGemini(c *call) error {
	var body struct {
		Contents []geminiContent `json:"contents"`
		System   geminiContent   `json:"systemInstruction"`
		Config   struct {
			MaxOutputTokens int `json:"maxOutputTokens"`
		} `json:"generationConfig"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	c.MaxTokens = body.Config.MaxOutputTokens
	for _, content := range body.Contents {
		role := "user"
		if content.Role == "model" {
			role = "assistant"
		}
		text, results := content.read()
		c.addTurn(role, text, results)
	}
	system, _ := body.System.read()
	c.addSystem(system)
	return nil
}

var geminiReasons = map[string]string{"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}

// geminiReply is a plain reply or a chunk. Its usage counts the tokens made so
// far, and keeps the reasoning apart from the output, as Google does.
func geminiReply(c *call, a answer, parts []object, made int, last bool) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	if last {
		candidate["finishReason"] = cmp.Or(geminiReasons[a.finish], a.finish)
	}
	thoughts := min(made, a.reasoningTokens)
	return object{
		"responseId": c.ID, "modelVersion": c.model(), "candidates": []object{candidate},
		"usageMetadata": object{
			"promptTokenCount": c.promptTokens, "cachedContentTokenCount": a.cacheRead,
			"candidatesTokenCount": made - thoughts, "thoughtsTokenCount": thoughts, "totalTokenCount": c.promptTokens + made,
		},
	}
}

// functionCall returns the part for the answer's call i. Of parallel calls only
// the first has a signature.
func functionCall(c *call, a answer, i int) object {
	tc := a.calls[i]
	part := object{"functionCall": object{"id": tc.id, "name": tc.name, "args": tc.input()}}
	if i == 0 {
		part["thoughtSignature"] = c.signature()
	}
	return part
}

func gemini(c *call, a answer) body {
	var parts []object
	if len(a.reasoning) > 0 {
		parts = append(parts, object{"text": a.reasoning.String(), "thought": true})
	}
	if len(a.text) > 0 {
		parts = append(parts, object{"text": a.text.String()})
	}
	for i := range a.calls {
		parts = append(parts, functionCall(c, a, i))
	}
	return plain(geminiReply(c, a, parts, a.tokens, true), a.tokens)
}

func geminiStream(c *call, a answer) body {
	b := body{tokens: a.tokens}
	made := 0
	send := func(part object) {
		b.chunks = append(b.chunks, chunk{dataEvent(geminiReply(c, a, []object{part}, made, false)), made})
	}
	for _, p := range a.reasoning {
		made = p.tokens
		send(object{"text": p.text, "thought": true})
	}
	for _, p := range a.text {
		made = p.tokens
		send(object{"text": p.text})
	}
	for i, tc := range a.calls {
		if n := len(tc.arguments); n > 0 { // a call comes in one piece
			made = tc.arguments[n-1].tokens
		}
		send(functionCall(c, a, i))
	}
	b.closing = dataEvent(geminiReply(c, a, []object{{"text": ""}}, a.tokens, true))
	return b
}
