package fallback_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// provider is a client and the simulated provider, in memory, that it calls.
type provider struct {
	*seawall.Client
	srv *seawalltest.Server
}

// newProvider returns a provider that by default answers "from NAME".
func newProvider(t *testing.T, name string, o seawalltest.Options, opts ...seawall.Option) provider {
	t.Helper()
	if o.Answer == nil {
		o.Answer = func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Text: "from " + name} }
	}
	srv := seawalltest.NewInMemory(o)
	t.Cleanup(srv.Close)
	c, err := seawall.New(append([]seawall.Option{
		seawall.WithBaseURL("http://" + name + ".test/v1"), seawall.WithHTTPTransport(srv.Transport()),
		seawall.WithModel("big"), seawall.WithAPIKey("key-of-" + name),
	}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return provider{c, srv}
}

var noRetry = seawall.WithRetry(seawall.Retry{MaxAttempts: 1})

func healthy(t *testing.T, name string, delay time.Duration) provider {
	t.Helper()
	return newProvider(t, name, seawalltest.Options{Delay: delay}, noRetry)
}

func failing(t *testing.T, name string, status int) provider {
	t.Helper()
	p := healthy(t, name, 0)
	p.fail(status)
	return p
}

// hung returns a silent provider, whose client has the default timeouts and retries.
func hung(t *testing.T, name string) provider {
	t.Helper()
	return newProvider(t, name, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Break: seawalltest.Stall}}})
}

func (p provider) fail(status int) { p.srv.SetFaults(seawalltest.Fault{Rate: 1, Status: status}) }

func (p provider) wantRequests(t *testing.T, n int) {
	t.Helper()
	if got := p.srv.Stats().Requests; got != n {
		t.Errorf("%v had %d requests, want %d", p.Client, got, n)
	}
}

func ask(prompt string) seawall.ChatRequest {
	return seawall.ChatRequest{Messages: []seawall.Message{seawall.User(prompt)}}
}

func restartable(prompt string) seawall.ChatRequest {
	req := ask(prompt)
	req.Options.Restart = true
	return req
}

// A way is a plain call or a stream that is read to its end.
type way func(seawall.Chatter, context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error)

//nolint:revive // the order of a method expression
func streamed(c seawall.Chatter, ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	var acc seawall.Accumulator
	var last error
	for chunk, err := range c.ChatStream(ctx, req) {
		if last != nil {
			panic("an error was not the last element")
		}
		acc.Add(chunk)
		last = err
	}
	return acc.Response(), last
}

// eachWay runs f in virtual time, for plain calls and for streams.
func eachWay(t *testing.T, name string, f func(*testing.T, way)) {
	t.Helper()
	for suffix, call := range map[string]way{"plain": seawall.Chatter.Chat, "stream": streamed} {
		inBubble(t, name+"/"+suffix, func(t *testing.T) { f(t, call) })
	}
}

func inBubble(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// deadline returns a context that ends after d, or with zero never.
func deadline(t *testing.T, d time.Duration) context.Context {
	if d == 0 {
		return t.Context()
	}
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// wantAnswer checks an answer. With causes it must be degraded by them all.
func wantAnswer(t *testing.T, resp *seawall.ChatResponse, err error, text, source string, causes ...error) {
	t.Helper()
	if err != nil {
		t.Errorf("got %v, want %q", err, text)
		return
	}
	if m := resp.Meta; resp.Text() != text || m.Source != source || m.Degraded != (len(causes) > 0) {
		t.Errorf("got %q with %+v, want %q from %s", resp.Text(), m, text, source)
	}
	if len(causes) > 0 {
		wantKind(t, resp.Meta.Cause, causes...)
	}
}

func wantKind(t *testing.T, err error, kinds ...error) *seawall.Error {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Errorf("got %v, want it to match %q", err, kind)
		}
	}
	e, ok := err.(*seawall.Error) //nolint:errorlint // it must be one, not only wrap one
	if !ok {
		t.Errorf("got %T %v, want a *seawall.Error", err, err)
		return new(seawall.Error)
	}
	return e
}

func wantElapsed(t *testing.T, start time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(start); got != want {
		t.Errorf("it took %v, want %v", got, want)
	}
}
