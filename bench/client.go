package main

import (
	"context"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
)

const (
	model  = "test-model"
	apiKey = "test-key"

	bareName     = "bare"
	failsafeName = "failsafe"
	seawallName  = "seawall"
)

// A client is one way to call the provider.
type client interface {
	// chat returns the answer's id, which names the request that produced it.
	chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error)
	stream(ctx context.Context, prompt string, each func(text string)) error
	close()
}

type contender struct {
	name  string
	build func(settings) (client, error)
}

// contenders starts with bare, which the others are divided by.
var contenders = []contender{
	{bareName, newBare},
	{"go-openai", newGoOpenAI},
	{"openai-go", newOpenAIGo},
	{failsafeName, newFailsafe},
	{seawallName, newSeawall},
}

// An endpoint is where a provider is. A nil transport is the network.
type endpoint struct {
	url       string
	transport http.RoundTripper
}

// settings are what a scenario tells every client. Each uses those it has a
// place for.
type settings struct {
	endpoint
	fallback      *endpoint
	pool          []seawall.Endpoint // in place of the url, all behind the transport
	fallbackModel string             // to ask at the same endpoint, in place of a second one

	// untuned leaves seawall at its defaults, whatever the next group says.
	untuned bool
	options []seawall.Option // more for seawall

	read                   time.Duration
	attempts               int
	baseDelay, maxDelay    time.Duration
	inFlight               int
	breakerWindow, openFor time.Duration

	adaptive bool
	hedge    bool
	tokens   limiter.Rate
	replicas int             // how many clients share the tokens
	shared   limiter.Factory // through which they share them
}

func defaults(e endpoint) settings {
	return settings{
		endpoint: e, read: 500 * time.Millisecond,
		attempts: 3, baseDelay: 100 * time.Millisecond, maxDelay: 400 * time.Millisecond,
		inFlight: 50, breakerWindow: time.Second, openFor: time.Second, replicas: 1,
	}
}

func (s settings) chained() bool { return s.fallback != nil || s.fallbackModel != "" }

// httpClient gives the peers a pool of connections. With net/http's default of
// two they would spend the run on handshakes.
func (e endpoint) httpClient() *http.Client {
	if e.transport != nil {
		return &http.Client{Transport: e.transport}
	}
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
}
