package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const vertex = "/v1/projects/p/locations/l/publishers/"

func TestAddresses(t *testing.T) {
	for target, want := range map[string]string{ //nolint:gosec // "tokens" is in paths, which are no credentials
		"/v1/chat/completions/":                                   "chat chat.Protocol body",
		"/openai/deployments/east/chat/completions?api-version=1": "chat chat.Protocol body east",
		"/v1/embeddings":                                          "embeddings chat.Protocol body",
		"/openai/v1/responses":                                    "responses responses.Protocol body",
		"/v1/messages?beta=true":                                  "chat anthropic.Protocol body",
		"/anthropic/v1/messages":                                  "chat anthropic.Protocol body",
		vertex + "anthropic/models/c@1:rawPredict":                "chat anthropic.Protocol c@1",
		vertex + "anthropic/models/c@1:streamRawPredict":          "chat anthropic.Protocol c@1 stream",
		"/model/us.anthropic.c-v1%3A0/invoke":                     "chat anthropic.Protocol us.anthropic.c-v1:0",
		"/model/arn%3Aaws%3Ainference-profile%2Fx/invoke":         "chat anthropic.Protocol arn:aws:inference-profile/x",
		"/model/anthropic.c/invoke-with-response-stream":          "chat anthropic.Protocol anthropic.c stream opaque",
		"/model/amazon.titan/invoke":                              "chat anthropic.Protocol amazon.titan opaque",
		"/v1beta/models/g:generateContent":                        "generate_content gemini.Checker g",
		vertex + "google/models/g:streamGenerateContent?alt=sse":  "generate_content gemini.Checker g stream",
		"/v1/tunedModels/mine:streamGenerateContent":              "generate_content gemini.Checker mine stream opaque",
		"/v1/models/e:batchEmbedContents":                         "embeddings gemini.Checker e",
		"/v1/messages/count_tokens":                               "other /v1/messages/count_tokens",
		"/v1/messages/batches":                                    "other /v1/messages/batches",
		"/v1/threads/thread_aB1/messages":                         "other /v1/threads/*/messages",
		"/v1/responses/resp_1/cancel":                             "other /v1/responses/*/cancel",
		"/v1/completions":                                         "other /v1/completions",
		"/v1beta/models/g-2:countTokens":                          "other /v1beta/models/g-2:countTokens",
		"/openai/deployments/art2/images/generations":             "other /openai/deployments/art2/images/generations",
		vertex + "anthropic/models/count-tokens:rawPredict":       "other " + vertex + "anthropic/models/count-tokens:rawPredict",
		vertex + "mistralai/models/m:rawPredict":                  "other " + vertex + "mistralai/models/m:rawPredict",
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, target, nil)
		a := Of(r)
		words := []string{a.Operation}
		if a.Checker != nil {
			d := a.Checker.Describe(r.URL, []byte(`{"model":"body"}`), nil)
			words = append(words, fmt.Sprintf("%T", a.Checker), d.Model)
			if d.Stream {
				words = append(words, "stream")
			}
		}
		if a.Opaque {
			words = append(words, "opaque")
		}
		if got := strings.TrimSpace(strings.Join(append(words, a.Resource), " ")); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestOnlyAPostGenerates(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/chat/completions", nil)
	if a := Of(r); a.Operation != "other" {
		t.Errorf("a list of stored completions is %q", a.Operation)
	}
}
