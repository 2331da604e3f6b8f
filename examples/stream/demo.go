package main

import (
	"log"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// simulate starts a provider that calls the tool and then quotes its result, and
// makes it both of the vendors in s.
func simulate(s *settings) *seawalltest.Server {
	provider := seawalltest.NewServer(seawalltest.Options{
		Keep: -1, Delay: 100 * time.Millisecond, ChunkDelay: 20 * time.Millisecond,
		Answer: func(r seawalltest.Request) seawalltest.Reply {
			if n := len(r.Messages); n > 0 && r.Messages[n-1].Role == "tool" {
				return seawalltest.Reply{Text: "(simulated) It is " + r.Messages[n-1].Content + "."}
			}
			return seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "now", Arguments: "{}"}}}
		},
	})
	for _, name := range []string{"PRIMARY", "SECOND"} {
		s.vendors = append(s.vendors, vendor{name: name, url: provider.URL, model: "simulated", price: &seawall.Price{Input: 1, Output: 4}})
	}
	log.Print("using a simulated provider; set PRIMARY_URL, PRIMARY_KEY and PRIMARY_MODEL for a real one")
	return provider
}
