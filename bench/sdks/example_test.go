package sdks

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"google.golang.org/genai"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// One client puts Anthropic's and Google's SDKs behind the same defenses.
func Example() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	ctx := context.Background()
	baseURL := strings.TrimSuffix(provider.URL, "/v1")
	key := "sk-test"

	wall, err := seawall.New(seawall.WithBaseURL(provider.URL))
	if err != nil {
		panic(err)
	}
	defer wall.Close()
	guarded := &http.Client{Transport: wall.Transport()}

	claude := anthropic.NewClient(option.WithHTTPClient(guarded), option.WithBaseURL(baseURL), option.WithAPIKey(key))

	gemini, err := genai.NewClient(ctx, &genai.ClientConfig{
		HTTPClient:  guarded,
		Backend:     genai.BackendGeminiAPI,
		APIKey:      key,
		HTTPOptions: genai.HTTPOptions{BaseURL: baseURL},
	})
	if err != nil {
		panic(err)
	}

	provider.Script(seawalltest.Reply{Text: "From Claude."}, seawalltest.Reply{Text: "From Gemini."})
	message, err := claude.Messages.New(ctx, anthropic.MessageNewParams{
		Model:     "m",
		MaxTokens: 100,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello"))},
	})
	if err != nil {
		panic(err)
	}
	content, err := gemini.Models.GenerateContent(ctx, "m", genai.Text("Hello"), nil)
	if err != nil {
		panic(err)
	}
	fmt.Println(message.Content[0].Text, content.Text(), wall.Stats().Calls, "calls")
	// Output: From Claude. From Gemini. 2 calls
}
