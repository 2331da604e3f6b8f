package chat_test

import (
	"testing"

	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

const head = `{"id":"chatcmpl-0123456789","object":"chat.completion","created":1700000000,"model":"test-model",`

func BenchmarkChatEvent(b *testing.B) {
	e := sse.Event{Data: []byte(head + `"choices":[{"index":0,"delta":{"content":" there"},"finish_reason":null}]}`)}
	s := chat.Protocol{}.NewStream(wire.StreamOptions{Limit: 1 << 20})
	b.ReportAllocs()
	for b.Loop() {
		if output, _, err := s.Event(e); !output {
			b.Fatal(err)
		}
		s.Take()
	}
}

func BenchmarkDecode(b *testing.B) {
	body := []byte(head + `"choices":[{"index":0,"message":{"role":"assistant","content":"Hello there"},"finish_reason":"stop"}],` +
		`"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12}}`)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := (chat.Protocol{}).Decode(body, wire.Target{}); err != nil {
			b.Fatal(err)
		}
	}
}
