package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/seawall-go/seawall"
)

// sdkCosts each compare seawall with one SDK alone.
var sdkCosts = []scenario{
	sdkCost("sdk-openai-go", "Agent-sized call, openai-go over Transport", agentLoad, 1.3, newPlainOpenAIGo, overTransport(newPlainOpenAIGo)),
	sdkCost("sdk-go-openai", "Agent-sized call, go-openai over Transport", agentLoad, 1.3, newGoOpenAI, overTransport(newGoOpenAI)),
	sdkCost("sdk-messages", "Messages call, beside anthropic-sdk-go",
		workload{reply: cannedMessage(), do: oneCall, units: 1}, 1, newMessagesSDK, speaking(seawall.AnthropicMessages)),
	sdkCost("sdk-messages-chunk", "Messages chunk",
		workload{reply: cannedMessageStream(), do: oneStream, units: streamChunks}, 1, newMessagesSDK, speaking(seawall.AnthropicMessages)),
	sdkCost("sdk-responses", "Responses call, beside openai-go",
		workload{reply: cannedResponse(), do: oneCall, units: 1}, 1, newResponsesSDK, speaking(seawall.OpenAIResponses)),
	sdkCost("sdk-responses-chunk", "Responses chunk",
		workload{reply: cannedResponseStream(), do: oneStream, units: streamChunks}, 1, newResponsesSDK, speaking(seawall.OpenAIResponses)),
}

type builder = func(settings) (client, error)

func sdkCost(name, title string, w workload, maxRatio float64, alone, with builder) scenario {
	s := costScenario(name, title, w, maxRatio, 0)
	s.heading = "Cost beside an SDK"
	s.figures[1].name = "time over the SDK"
	s.variants = []contender{{"SDK alone", alone}, {seawallName, with}}
	return s
}

func newPlainOpenAIGo(s settings) (client, error) { return openAIGoOver(s.url, s.httpClient()), nil }

// overTransport returns a builder of the same SDK over seawall's Transport.
func overTransport(sdk builder) builder {
	return func(s settings) (client, error) {
		defended, err := s.connect(defenses(s)...)
		if err != nil {
			return nil, err
		}
		s.transport = defended.Transport() // over a canned reply, it has nothing to close
		return sdk(s)
	}
}

func speaking(p seawall.Protocol) builder {
	return func(s settings) (client, error) { return seawallWith(s, append(defenses(s), seawall.WithProtocol(p))) }
}

// messagesSDK is anthropic-sdk-go.
type messagesSDK struct {
	sdk  anthropic.Client
	http *http.Client
}

func newMessagesSDK(s settings) (client, error) {
	hc := s.httpClient()
	base := anthropicoption.WithBaseURL(strings.TrimSuffix(s.url, "/v1"))
	return &messagesSDK{anthropic.NewClient(base, anthropicoption.WithAPIKey(apiKey), anthropicoption.WithHTTPClient(hc)), hc}, nil
}

func (*messagesSDK) request(prompt string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: model, MaxTokens: 1024, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
	}
}

func (c *messagesSDK) chat(ctx context.Context, prompt string, _ int) (id, text string, err error) {
	message, err := c.sdk.Messages.New(ctx, c.request(prompt))
	if err != nil {
		return "", "", err
	}
	return message.ID, message.Content[0].Text, nil
}

func (c *messagesSDK) stream(ctx context.Context, prompt string, each func(string)) error {
	s := c.sdk.Messages.NewStreaming(ctx, c.request(prompt))
	defer s.Close()
	for s.Next() {
		each(s.Current().Delta.Text)
	}
	return s.Err()
}

func (c *messagesSDK) close() { c.http.CloseIdleConnections() }

// responsesSDK is openai-go on the Responses API.
type responsesSDK struct{ *openAIGo }

func newResponsesSDK(s settings) (client, error) {
	return responsesSDK{openAIGoOver(s.url, s.httpClient())}, nil
}

func (responsesSDK) request(prompt string) responses.ResponseNewParams {
	return responses.ResponseNewParams{Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)}}
}

func (c responsesSDK) chat(ctx context.Context, prompt string, _ int) (id, text string, err error) {
	resp, err := c.sdk.Responses.New(ctx, c.request(prompt))
	if err != nil {
		return "", "", err
	}
	return resp.ID, resp.OutputText(), nil
}

func (c responsesSDK) stream(ctx context.Context, prompt string, each func(string)) error {
	s := c.sdk.Responses.NewStreaming(ctx, c.request(prompt))
	defer s.Close()
	for s.Next() {
		each(s.Current().Delta)
	}
	return s.Err()
}

// namedEvents returns a stream of Messages or Responses. Each event is its type, a
// space and its other fields.
func namedEvents(opening []string, delta string, closing ...string) canned {
	events := opening
	for i := range streamChunks {
		events = append(events, fmt.Sprintf(delta, chunkText(i)))
	}
	var body strings.Builder
	for _, e := range append(events, closing...) {
		kind, fields, _ := strings.Cut(e, " ")
		fmt.Fprintf(&body, "event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, fields)
	}
	return canned{"text/event-stream", body.String()}
}

func messageJSON(content, stop string) string {
	return `{"id":"msg_01XFDUDYJgAACzvnptvVoYEL","type":"message","role":"assistant","model":"test-model","content":[` + content + `],` +
		`"stop_reason":` + stop + `,"stop_sequence":null,` +
		`"usage":{"input_tokens":512,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,"output_tokens":256}}`
}

func cannedMessage() canned {
	return canned{"application/json", messageJSON(`{"type":"text","text":"`+prose[:replyBytes]+`"}`, `"end_turn"`)}
}

func cannedMessageStream() canned {
	return namedEvents(
		[]string{`message_start ,"message":` + messageJSON("", "null"), `content_block_start ,"index":0,"content_block":{"type":"text","text":""}`},
		`content_block_delta ,"index":0,"delta":{"type":"text_delta","text":%q}`,
		`content_block_stop ,"index":0`, `message_delta ,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":256}`, "message_stop",
	)
}

func itemJSON(text string) string {
	return `{"type":"message","id":"msg_67ccd2bf17f0819081ff3bb2cf6508e6","status":"completed","role":"assistant",` +
		`"content":[{"type":"output_text","text":"` + text + `","annotations":[]}]}`
}

func responseJSON(status, output string) string {
	return `{"id":"resp_67ccd2bed1ec8190b14f964abc054267","object":"response","created_at":1741476542,"status":"` + status + `","error":null,` +
		`"incomplete_details":null,"model":"test-model","output":[` + output + `],"store":false,"tools":[],` +
		`"usage":{"input_tokens":512,"output_tokens":256,"total_tokens":768}}`
}

func cannedResponse() canned {
	return canned{"application/json", responseJSON("completed", itemJSON(prose[:replyBytes]))}
}

func cannedResponseStream() canned {
	var text strings.Builder
	for i := range streamChunks {
		text.WriteString(chunkText(i))
	}
	whole := itemJSON(text.String())
	return namedEvents(
		[]string{`response.created ,"response":` + responseJSON("in_progress", ""), `response.output_item.added ,"output_index":0,"item":` + itemJSON("")},
		`response.output_text.delta ,"item_id":"msg_67ccd2bf17f0819081ff3bb2cf6508e6","output_index":0,"content_index":0,"delta":%q`,
		`response.output_item.done ,"output_index":0,"item":`+whole, `response.completed ,"response":`+responseJSON("completed", whole),
	)
}
