package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/shared"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/seawall-go/seawall"
)

const agentTools, agentMessages = 20, 40

// An agent is a client that can also send agentRequest. Each has the request ready
// in its own types.
type agent interface {
	turn(context.Context) (text string, err error)
}

func oneTurn(c client) error {
	text, err := c.(agent).turn(context.Background())
	return checkAnswer(text, err)
}

// agentRequest is a turn in the middle of an agent's work, about 30 KB of JSON. Half
// of its rounds are a tool call and its result.
var agentRequest = sync.OnceValue(func() seawall.ChatRequest {
	req := seawall.ChatRequest{Model: model, Messages: []seawall.Message{seawall.System(prose[:1024]), seawall.User(prose[:300])}}
	for i := range agentTools {
		schema := fmt.Appendf(nil, `{"type":"object","properties":{"file":{"type":"string","description":%q},`+
			`"lines":{"type":"array","items":{"type":"integer"}},"mode":{"type":"string","enum":["read","write","append"]}},`+
			`"required":["file"],"additionalProperties":false}`, prose[i:i+80])
		req.Tools = append(req.Tools, seawall.Tool{Name: fmt.Sprint("tool_", i), Description: prose[i : i+160], Parameters: schema})
	}
	for i := 0; len(req.Messages) < agentMessages; i++ {
		if i%2 == 1 {
			req.Messages = append(req.Messages, seawall.Assistant(prose[i:i+400]), seawall.User(prose[i:i+200]))
			continue
		}
		call := seawall.ToolCall{ID: fmt.Sprint("call_", i), Name: req.Tools[i].Name, Arguments: `{"file":"main.go","lines":[1,80],"mode":"read"}`}
		req.Messages = append(req.Messages,
			seawall.Message{Role: "assistant", ToolCalls: []seawall.ToolCall{call}},
			seawall.ToolResult(call.ID, prose[i:i+400]+"\n\t\"quoted\"\n"+prose[:400]))
	}
	return req
})

// agentAs returns agentRequest in another client's type.
func agentAs[T any]() T {
	var request T
	body, err := json.Marshal(agentRequest())
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	if err != nil {
		panic(err) // the request is a constant
	}
	return request
}

func (c walled) turn(ctx context.Context) (string, error) {
	resp, err := c.Chat(ctx, agentRequest())
	return resp.Text(), err
}

type bareAgentRequest struct {
	Model    string `json:"model"`
	Messages []struct {
		bareMessage
		ToolCallID string `json:"tool_call_id,omitempty"`
		ToolCalls  []struct {
			ID       string `json:"id"`
			Type     string `json:"type"`
			Function struct {
				Name      string `json:"name"`
				Arguments string `json:"arguments"`
			} `json:"function"`
		} `json:"tool_calls,omitempty"`
	} `json:"messages"`
	Tools []struct {
		Type     string `json:"type"`
		Function struct {
			Name        string          `json:"name"`
			Description string          `json:"description"`
			Parameters  json.RawMessage `json:"parameters"`
		} `json:"function"`
	} `json:"tools"`
}

var bareAgent = sync.OnceValue(agentAs[*bareAgentRequest])

func (c bare) turn(ctx context.Context) (string, error) {
	_, text, err := c.complete(ctx, bareAgent())
	return text, err
}

var goOpenAIAgent = sync.OnceValue(func() goopenai.ChatCompletionRequest {
	req := agentAs[goopenai.ChatCompletionRequest]()
	for i, tool := range bareAgent().Tools {
		req.Tools[i].Function.Parameters = tool.Function.Parameters
	}
	return req
})

func (c goOpenAI) turn(ctx context.Context) (string, error) {
	resp, err := c.sdk.CreateChatCompletion(ctx, goOpenAIAgent())
	if err != nil {
		return "", err
	}
	return resp.Choices[0].Message.Content, nil
}

// openAIGoAgent has its schemas as maps, the one form that this SDK takes.
var openAIGoAgent = sync.OnceValue(func() openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: model}
	for _, m := range agentRequest().Messages {
		params.Messages = append(params.Messages, openAIGoMessage(m))
	}
	for _, tool := range agentAs[goopenai.ChatCompletionRequest]().Tools {
		f := tool.Function
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(shared.FunctionDefinitionParam{
			Name: f.Name, Description: openai.String(f.Description), Parameters: f.Parameters.(map[string]any),
		}))
	}
	return params
})

func openAIGoMessage(m seawall.Message) openai.ChatCompletionMessageParamUnion {
	switch m.Role {
	case "system":
		return openai.SystemMessage(m.Content)
	case "user":
		return openai.UserMessage(m.Content)
	case "tool":
		return openai.ToolMessage(m.Content, m.ToolCallID)
	}
	message := openai.AssistantMessage(m.Content)
	for _, call := range m.ToolCalls {
		message.OfAssistant.ToolCalls = append(message.OfAssistant.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{
			OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
				ID: call.ID, Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: call.Arguments},
			},
		})
	}
	return message
}

func (c *openAIGo) turn(ctx context.Context) (string, error) {
	resp, err := c.sdk.Chat.Completions.New(ctx, openAIGoAgent())
	if err != nil {
		return "", err
	}
	return resp.Choices[0].Message.Content, nil
}
