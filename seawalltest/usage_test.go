package seawalltest_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// docs/testing.md shows this test.
func TestMySettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := seawalltest.Hosted() // or seawalltest.Batching(400_000)
		options.Faults = []seawalltest.Fault{{Rate: 0.2, Status: 500}}
		provider := seawalltest.NewInMemory(options)
		defer provider.Close()
		client, err := seawall.New(
			seawall.WithBaseURL(provider.URL), seawall.WithHTTPTransport(provider.Transport()), seawall.WithModel("m"),
			seawall.WithRetry(seawall.Retry{MaxAttempts: 4}), // the settings to try
		)
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()

		var failed atomic.Int64
		var wg sync.WaitGroup
		for i := range 300 {
			time.Sleep(500 * time.Millisecond) // calls arrive whether or not earlier ones have ended
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				question := seawall.User(fmt.Sprint("Question ", i))
				if _, err := client.Chat(ctx, seawall.ChatRequest{Messages: []seawall.Message{question}}); err != nil {
					failed.Add(1)
				}
			})
		}
		wg.Wait()
		if failed.Load() > 6 {
			t.Errorf("%d of 300 calls failed, after %d requests", failed.Load(), provider.Stats().Requests)
		}
	})
}
