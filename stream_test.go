package seawall_test

import (
	"testing"

	"github.com/seawall-go/seawall/seawalltest"
)

func TestAnswerIsTheSameBothWays(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Text: "海堤 holds the sea", Reasoning: "think first"})
		resp, err := call(t.Context(), c, ask("what holds?"))
		if err != nil {
			t.Fatal(err)
		}
		if m := resp.Message(); m.Content != "海堤 holds the sea" || m.Reasoning != "think first" || resp.Choices[0].FinishReason != "stop" {
			t.Errorf("choices: %+v", resp.Choices)
		}
		if resp.Usage.CompletionTokens == 0 || resp.Meta.Attempts != 1 || resp.Meta.RequestID != srv.Requests()[0].ID {
			t.Errorf("usage %+v, meta %+v", resp.Usage, resp.Meta)
		}
	})
}
