package seawall_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns a client of a simulated provider in memory. Both end with the test.
func connect(t testing.TB, o seawalltest.Options, opts ...seawall.Option) (*seawall.Client, *seawalltest.Server) {
	t.Helper()
	srv := seawalltest.NewInMemory(o)
	t.Cleanup(srv.Close)
	base := []seawall.Option{seawall.WithBaseURL(srv.URL), seawall.WithHTTPTransport(srv.Transport()), seawall.WithModel("test-model")}
	return mustNew(t, append(base, opts...)...), srv
}

func mustNew(t testing.TB, opts ...seawall.Option) *seawall.Client {
	t.Helper()
	c, err := seawall.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// virtual runs a subtest in virtual time.
func virtual(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func ask(prompt string) seawall.ChatRequest {
	return seawall.ChatRequest{Messages: []seawall.Message{seawall.User(prompt)}}
}

// collect reads a whole stream, and returns what had come before any error.
func collect(ctx context.Context, c seawall.Chatter, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	var acc seawall.Accumulator
	for chunk, err := range c.ChatStream(ctx, req) {
		if err != nil {
			return acc.Response(), err
		}
		acc.Add(chunk)
	}
	return acc.Response(), nil
}

// A caller makes a plain call or reads a stream.
type caller func(context.Context, seawall.Chatter, seawall.ChatRequest) (*seawall.ChatResponse, error)

func plainCall(ctx context.Context, c seawall.Chatter, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	return c.Chat(ctx, req)
}

// bothWays runs f in virtual time for plain calls and for streams.
func bothWays(t *testing.T, f func(*testing.T, caller)) {
	t.Helper()
	virtual(t, "plain", func(t *testing.T) { f(t, plainCall) })
	virtual(t, "stream", func(t *testing.T) { f(t, collect) })
}

// wantKind checks that err is an *Error that matches every one of kinds.
func wantKind(t testing.TB, err error, kinds ...error) *seawall.Error {
	t.Helper()
	e, ok := errors.AsType[*seawall.Error](err)
	if !ok {
		t.Fatalf("got %T %v, want an *Error that matches %v", err, err, kinds)
	}
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Fatalf("got %v, want it to match %q", err, kind)
		}
	}
	return e
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// together runs f n times at once, and returns its errors.
func together(n int, f func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = f(i) })
	}
	wg.Wait()
	return errs
}

// matching counts the errors that match kind, or with nil the successes.
func matching(errs []error, kind error) (n int) {
	for _, err := range errs {
		if errors.Is(err, kind) {
			n++
		}
	}
	return n
}
