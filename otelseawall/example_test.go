package otelseawall_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/otelseawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleNewObserver() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Status: 503})
	spans := tracetest.NewSpanRecorder()
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	observer, err := otelseawall.NewObserver(otelseawall.Options{TracerProvider: tracing})
	if err != nil {
		log.Print(err)
		return
	}
	client, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithObserver(observer),
		seawall.WithModel("small"), seawall.WithRetry(seawall.Retry{BaseDelay: time.Millisecond}))
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
	chat := fallback.Chain(fallback.Options{Observer: observer}, client, fallback.Static("Please try again."))

	_, _ = chat.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}})
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
		for _, event := range span.Events() {
			fmt.Println("-", event.Name)
		}
	}
	// Output:
	// chat small
	// - seawall.attempt
	// - seawall.retry
	// - seawall.attempt
}

func ExampleRegisterStats() {
	client, err := seawall.New(seawall.WithBaseURL("http://localhost:8080/v1"))
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	gauges, err := otelseawall.RegisterStats("primary", client, otelseawall.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(gauges.Unregister())
	// Output: <nil>
}
