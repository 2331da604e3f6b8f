package seawall_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
)

func refusing(message string) wireReply {
	return wireReply{Status: http.StatusBadRequest, Body: fmt.Sprintf(`{"error":{"message":%q}}`, message)}
}

// A server that refuses another vendor's turn is sent what it asks for, and from
// then on at the first try.
func TestAToolLoopSurvivesAFailover(t *testing.T) {
	for message, accepts := range map[string]func(body string) bool{
		"Tool call id was toolu_1 but must be a-z, A-Z, 0-9, with a length of 9.": func(body string) bool {
			return !strings.Contains(body, "toolu_1")
		},
		"Function call is missing a thought_signature in functionCall parts.": func(body string) bool {
			return strings.Contains(body, "skip_thought_signature_validator")
		},
		"The `reasoning_content` in the thinking mode must be passed back to the API.": func(body string) bool {
			return strings.Count(body, `"reasoning_content":""`) == 2
		},
	} {
		req := seawall.ChatRequest{Tools: []seawall.Tool{{Name: "weather"}}, Messages: midToolLoop(t, seawall.AnthropicMessages, false)}
		req.Messages = append(req.Messages, seawall.Assistant("Rain."), seawall.User("And tomorrow?"))
		c := answering(func(_ *http.Request, body string) wireReply {
			if !accepts(body) {
				return refusing(message)
			}
			return wireReply{Body: wireAnswer}
		}).client(t, noRetry)
		for _, attempts := range []int{2, 1} {
			if resp, err := c.Chat(t.Context(), req); err != nil || resp.Meta.Attempts != attempts {
				t.Errorf("%s: %+v, %v", message, resp, err)
			}
		}

		// It is not sent again if nothing would change, nor a third time.
		for _, tc := range []struct {
			req      seawall.ChatRequest
			attempts int
		}{{ask("hi"), 1}, {req, 2}} {
			_, err := playing(refusing(message)).client(t).Chat(t.Context(), tc.req)
			if e := wantKind(t, err, seawall.ErrBadRequest); e.Attempts != tc.attempts {
				t.Errorf("%s: %v", message, err)
			}
		}
	}
}

func TestARefusedSignatureIsLeftOutOfThatCallOnly(t *testing.T) {
	for p, message := range map[seawall.Protocol]string{
		seawall.OpenAIChat:        "Corrupted thought signature.",
		seawall.OpenAIResponses:   "The encrypted content for item rs_1 could not be verified.",
		seawall.AnthropicMessages: "messages.1.content.0: Invalid `signature` in `thinking` block",
	} {
		player := playing(refusing(message), vendors[p].reply(false))
		c := player.client(t, speaking(p)...)
		req := seawall.ChatRequest{Messages: midToolLoop(t, p, false)}
		for range 2 {
			if _, err := c.Chat(t.Context(), req); err != nil {
				t.Fatal(err)
			}
		}
		for i, want := range []bool{true, false, true} {
			if strings.Contains(player.sent[i], vendors[p].secret) != want {
				t.Errorf("%v, request %d: %s", p, i+1, player.sent[i])
			}
		}
	}
}

func TestThinkingIsLeftOutOfAnotherVendorsToolLoop(t *testing.T) {
	p := seawall.AnthropicMessages
	player := playing(refusing("messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `text`."), vendors[p].reply(false))
	c := player.client(t, speaking(p)...)
	req := seawall.ChatRequest{
		Messages: midToolLoop(t, seawall.OpenAIResponses, false),
		Extra:    map[string]any{"thinking": map[string]any{"type": "enabled", "budget_tokens": 1024}},
	}
	for range 2 {
		if _, err := c.Chat(t.Context(), req); err != nil {
			t.Fatal(err)
		}
	}
	for i, want := range []bool{true, false, true} {
		if strings.Contains(player.sent[i], "budget_tokens") != want {
			t.Errorf("request %d: %s", i+1, player.sent[i])
		}
	}
}

func TestAnEmbedderThatRefusesTheFormat(t *testing.T) {
	c := answering(func(_ *http.Request, body string) wireReply {
		if strings.Contains(body, "encoding_format") {
			return refusing("Value 'float' supplied for argument 'encoding_format' is not valid")
		}
		return wireReply{Body: `{"data":[{"embedding":[0.5,1]}]}`}
	}).client(t)
	req := seawall.EmbedRequest{Input: []string{"a"}}
	for _, attempts := range []int{2, 1} {
		if resp, err := c.Embed(t.Context(), req); err != nil || resp.Meta.Attempts != attempts {
			t.Errorf("%+v, %v", resp, err)
		}
	}
	req.Dimensions = 3
	_, err := c.Embed(t.Context(), req)
	wantKind(t, err, seawall.ErrProtocol)
	wantText(t, err, "Dimensions asked for 3")
}

func TestModelsAndHealthAtAnthropic(t *testing.T) {
	server := answering(func(r *http.Request, _ string) wireReply {
		switch {
		case r.Header.Get("X-Api-Key") != "sk-secret" || r.Header.Get("Anthropic-Version") == "":
			return wireReply{Status: 401, Body: `{"type":"error","error":{"type":"authentication_error","message":"Invalid bearer token"}}`}
		case r.URL.Query().Get("after_id") == "":
			return wireReply{Body: `{"data":[{"id":"a"},{"id":"b&c"}],"has_more":true,"last_id":"b&c"}`}
		case r.URL.Query().Get("after_id") == "b&c":
			return wireReply{Body: `{"data":[{"id":"d"}],"has_more":false,"last_id":"d"}`}
		}
		return refusing("no such cursor")
	})
	for _, p := range []seawall.Protocol{seawall.OpenAIChat, seawall.AnthropicMessages} {
		if err := server.client(t, speaking(p)...).Health(t.Context()); err != nil {
			t.Errorf("%v: %v", p, err)
		}
		if models, err := server.client(t, speaking(p)...).Models(t.Context()); err != nil || len(models) != 3 || models[2].ID != "d" {
			t.Errorf("%v: %v, %v", p, models, err)
		}
		wrong := server.client(t, append(speaking(p), seawall.WithAPIKey("sk-wrong"))...)
		wantKind(t, wrong.Health(t.Context()), seawall.ErrAuth)
	}

	stuck := playing(wireReply{Body: `{"data":[{"id":"a"}],"has_more":true}`})
	if models, err := stuck.client(t).Models(t.Context()); err != nil || len(models) != 1 || len(stuck.sent) != 2 {
		t.Errorf("a server that ignores the cursor: %v, %v, %d requests", models, err, len(stuck.sent))
	}
}

func TestHealthWhereTheListIsSomethingElse(t *testing.T) {
	other := wireReply{Body: `{"status":"ok"}`}
	if err := playing(other, refusing("messages is required")).client(t).Health(t.Context()); err != nil {
		t.Errorf("the API: %v", err)
	}
	wantKind(t, playing(other).client(t).Health(t.Context()), seawall.ErrProtocol)
}
