package seawalltest_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"
	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	plainCall  = `{"model":"m","messages":[{"role":"user","content":"one two"}]}`
	streamCall = `{"model":"m","stream":true,"stream_options":{"include_usage":true},"messages":[{"role":"user","content":"one two"}]}`
)

// A provider is a Server with a client for it.
type provider struct {
	*seawalltest.Server
	client *http.Client
}

// virtual runs f against an in-memory provider in virtual time.
func virtual(t *testing.T, o seawalltest.Options, f func(*testing.T, provider)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := seawalltest.NewInMemory(o)
		defer s.Close()
		f(t, provider{s, &http.Client{Transport: s.Transport()}})
	})
}

// everywhere runs f in memory and on a socket, which must behave alike.
func everywhere(t *testing.T, o seawalltest.Options, f func(*testing.T, provider)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { virtual(t, o, f) })
	t.Run("socket", func(t *testing.T) {
		s := seawalltest.NewServer(o)
		defer s.Close()
		client := &http.Client{Transport: new(http.Transport)}
		defer client.CloseIdleConnections()
		f(t, provider{s, client})
	})
}

type result struct {
	status int
	header http.Header
	body   string
	err    error
}

func (p provider) open(ctx context.Context, path, body string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, method, p.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer key")
	return p.client.Do(req)
}

func (p provider) do(ctx context.Context, path, body string) result {
	resp, err := p.open(ctx, path, body)
	if err != nil {
		return result{err: err}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Header, string(data), err}
}

func (p provider) chat(ctx context.Context, body string) result {
	return p.do(ctx, "/chat/completions", body)
}

func decode[T any](t *testing.T, data string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &v); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return v
}

// inOrder fails unless s holds every part, in order.
func inOrder(t *testing.T, s string, parts ...string) {
	t.Helper()
	rest := s
	for _, part := range parts {
		var ok bool
		if _, rest, ok = strings.Cut(rest, part); !ok {
			t.Fatalf("missing or out of order: %s\nin %s", part, s)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
