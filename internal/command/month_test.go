package command

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// This test is inside the package because a run, with its files and sockets, cannot
// have a fake clock.
func TestMaxCostHoldsWhenTheMonthEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := seawalltest.NewInMemory(seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
			return seawalltest.Reply{Body: `{"choices":[{"message":{"content":"Yes."}}],"usage":{"prompt_tokens":1,"completion_tokens":1}}`}
		}})
		defer provider.Close()
		cost := &costFlags{price: &seawall.Price{Output: 1e6}, maxCost: 10, capped: true}
		options := append(cost.options([]string{"m"}), seawall.WithBaseURL(provider.URL), seawall.WithHTTPTransport(provider.Transport()))
		client, err := seawall.New(options...)
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()

		for range 20 {
			_, err = client.Chat(t.Context(), seawall.ChatRequest{Model: "m", Messages: []seawall.Message{seawall.User("?")}, MaxTokens: 1})
			time.Sleep(5 * 24 * time.Hour)
		}
		if paid := provider.Stats().Requests; paid != 10 || !errors.Is(err, seawall.ErrSpendLimit) {
			t.Errorf("%d requests at 1 each under a cap of 10, and then %v", paid, err)
		}
	})
}
