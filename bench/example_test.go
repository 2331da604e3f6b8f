package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// One client puts both SDKs behind the same defenses.
func Example_transport() {
	provider := seawalltest.NewServer(seawalltest.Options{Answer: shortAnswer})
	defer provider.Close()
	baseURL, key := provider.URL, apiKey

	wall, err := seawall.New(seawall.WithBaseURL(baseURL))
	if err != nil {
		panic(err)
	}
	defer wall.Close()
	guarded := &http.Client{Transport: wall.Transport()}

	// openai-go
	official := openai.NewClient(option.WithBaseURL(baseURL), option.WithAPIKey(key), option.WithHTTPClient(guarded))

	// go-openai
	config := goopenai.DefaultConfig(key)
	config.BaseURL, config.HTTPClient = baseURL, guarded
	community := goopenai.NewClientWithConfig(config)

	for _, c := range []client{&openAIGo{sdk: official}, goOpenAI{sdk: community}} {
		_, text, err := c.chat(context.Background(), "When is high tide?", 0)
		fmt.Println(text, err)
	}
	fmt.Println(wall.Stats().Calls, "calls")
	// Output:
	// High tide is at a quarter past six. <nil>
	// High tide is at a quarter past six. <nil>
	// 2 calls
}
