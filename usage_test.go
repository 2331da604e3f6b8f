package seawall_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestRidesOutAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := seawalltest.NewInMemory(seawalltest.Options{})
		defer provider.Close()
		client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithHTTPTransport(provider.Transport()))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()

		provider.Script(seawalltest.Reply{Break: seawalltest.Stall}, seawalltest.Reply{Text: "At six."})
		start := time.Now()
		resp, err := client.Chat(t.Context(), seawall.ChatRequest{Model: "m", Messages: []seawall.Message{seawall.User("When?")}})
		if err != nil || resp.Text() != "At six." || time.Since(start) < 30*time.Second {
			t.Errorf("got %q, %v after %v", resp.Text(), err, time.Since(start))
		}
	})
}
