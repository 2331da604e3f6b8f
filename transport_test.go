package seawall_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

const (
	plainBody  = `{"model":"m","messages":[{"role":"user","content":"one two three four"}]}`
	streamBody = `{"model":"m","stream":true,"messages":[{"role":"user","content":"one two three four"}]}`
)

// relayed is someone else's HTTP client behind a seawall.
type relayed struct {
	*seawall.Client
	*seawalltest.Server
}

func newRelayed(t *testing.T, o seawalltest.Options, opts ...seawall.Option) relayed {
	t.Helper()
	c, srv := connect(t, o, opts...)
	return relayed{c, srv}
}

func (r relayed) open(ctx context.Context, method, path, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return (&http.Client{Transport: r.Client.Transport()}).Do(req)
}

type relayedReply struct {
	status int
	header http.Header
	body   string
}

func (r relayed) do(ctx context.Context, method, path, body string) (relayedReply, error) {
	resp, err := r.open(ctx, method, path, body)
	if err != nil {
		return relayedReply{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	return relayedReply{resp.StatusCode, resp.Header, string(got)}, err
}

func TestTransportChangesNothingAndAddsNoCredentials(t *testing.T) {
	event := `data: {"choices":[{"delta":{"content":"海"}}]}`
	for name, tc := range map[string]struct{ path, request, reply string }{
		"plain":       {"/chat/completions", plainBody, "\n\n" + `{ "choices":[{"message":{"content":"hi"}}], "odd":1.50 }`},
		"stream":      {"/chat/completions", streamBody, ": hello\r\n\r\n" + event + "\r\n\r\n: keep-alive\n\n" + event + "\n\ndata: [DONE]\n\n"},
		"no [DONE]":   {"/chat/completions", streamBody, event + "\n\n" + `data: {"choices":[{"finish_reason":"stop"}]}`},
		"long stream": {"/chat/completions", streamBody, strings.Repeat(event+"\n\n", 5000) + "data: [DONE]\n\n"},
		"responses":   {"/responses", `{"model":"m","stream":true,"input":"hi"}`, "event: response.completed\n" + `data: {"type":"response.completed"}` + "\n\n"},
		"embeddings":  {"/embeddings", `{"model":"m","input":["hi"]}`, `{"data":[{"embedding":"AAAAAA=="}]}`},
	} {
		virtual(t, name, func(t *testing.T) {
			r := newRelayed(t, seawalltest.Options{}, seawall.WithAPIKey("sk-ours"), seawall.WithHeader("X-Ours", "yes"), seawall.WithMaxReplyBytes(10_000))
			r.Script(seawalltest.Reply{Status: 500}, seawalltest.Reply{Body: `{"error":{"message":"inside a 200"}}`}, seawalltest.Reply{Body: tc.reply})
			got, err := r.do(t.Context(), http.MethodPost, tc.path, tc.request)
			if err != nil || got.body != tc.reply {
				t.Fatalf("got %.200q, %v", got.body, err)
			}
			for _, sent := range r.Requests() {
				if string(sent.Body) != tc.request || sent.Header.Get("Authorization")+sent.Header.Get("X-Ours") != "" {
					t.Errorf("sent %s with %v", sent.Body, sent.Header)
				}
			}
			wantIdle(t, r.Client)
		})
	}
}

func TestTransportReturnsTheLastErrorReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelayed(t, seawalltest.Options{})
		bad := seawalltest.Reply{Status: 502, Body: "<html>bad gateway</html>"}
		r.Script(bad, bad, bad)
		got, err := r.do(t.Context(), http.MethodPost, "/chat/completions", plainBody)
		if err != nil || got.status != 502 || got.body != bad.Body || got.header.Get("X-Should-Retry") != "false" || r.Server.Stats().Requests != 3 {
			t.Errorf("got %+v, %v after %d requests", got, err, r.Server.Stats().Requests)
		}
	})
}

func TestTransportFailsABrokenStream(t *testing.T) {
	for path, body := range map[string]string{"/chat/completions": streamBody, "/responses": `{"model":"m","stream":true,"input":"one two three four"}`} {
		for how, kind := range map[seawalltest.Break]error{
			seawalltest.Cut: seawall.ErrInterrupted, seawalltest.StallMidway: seawall.ErrReadTimeout, seawalltest.Garble: seawall.ErrProtocol,
		} {
			virtual(t, path[1:]+"/"+seawall.ErrorKind(kind), func(t *testing.T) {
				r := newRelayed(t, seawalltest.Options{})
				r.Script(seawalltest.Reply{Delay: time.Hour, KeepAlive: time.Second}, seawalltest.Reply{Break: how, KeepAlive: time.Second})
				got, err := r.do(t.Context(), http.MethodPost, path, body)
				if e := wantKind(t, err, kind); e.Attempts != 2 || !strings.Contains(got.body, "one") || !strings.HasSuffix(got.body, "\n\n") {
					t.Errorf("got %q after %d attempts", got.body, e.Attempts)
				}
				wantIdle(t, r.Client)
			})
		}
	}
}

func TestTransportHoldsTheSlotUntilTheBodyEnds(t *testing.T) {
	for name, end := range map[string]func(relayed, io.ReadCloser, context.CancelFunc){
		"read":          func(_ relayed, body io.ReadCloser, _ context.CancelFunc) { _, _ = io.Copy(io.Discard, body) },
		"closed":        func(_ relayed, body io.ReadCloser, _ context.CancelFunc) { _ = body.Close() },
		"cancelled":     func(_ relayed, _ io.ReadCloser, cancel context.CancelFunc) { cancel() },
		"client closed": func(r relayed, _ io.ReadCloser, _ context.CancelFunc) { _ = r.Client.Close() },
		"closed while read": func(_ relayed, body io.ReadCloser, _ context.CancelFunc) {
			time.AfterFunc(time.Millisecond, func() { _ = body.Close() })
			_, _ = io.Copy(io.Discard, body)
		},
	} {
		virtual(t, name, func(t *testing.T) {
			r := newRelayed(t, seawalltest.Options{ChunkDelay: time.Second}, limited(1, seawall.Off))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := r.open(ctx, http.MethodPost, "/chat/completions", streamBody)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = resp.Body.Close() }()
			_, err = r.Chat(t.Context(), ask("the typed calls share the limit"))
			wantKind(t, err, seawall.ErrOverloaded)
			end(r, resp.Body, cancel)
			synctest.Wait()
			wantIdle(t, r.Client)
		})
	}
}

func TestTransportReplaysOnlyWhatIsSafe(t *testing.T) {
	for name, tc := range map[string]struct {
		method, path, body string
		requests           int
	}{
		"a list":         {http.MethodGet, "/models", "", 3},
		"a response":     {http.MethodPost, "/responses", `{"model":"m","input":"hi"}`, 3},
		"a conversation": {http.MethodPost, "/responses", `{"model":"m","input":"hi","conversation":"c1"}`, 1},
		"background":     {http.MethodPost, "/responses", `{"model":"m","input":"hi","background":true}`, 1},
		"an upload":      {http.MethodPost, "/files", "data", 1},
		"a deletion":     {http.MethodDelete, "/files/1", "", 1},
	} {
		virtual(t, name, func(t *testing.T) {
			sent := 0
			down := roundTripFunc(func(r *http.Request) (*http.Response, error) {
				sent++
				if r.Body != nil {
					if body, _ := io.ReadAll(r.Body); string(body) != tc.body {
						t.Errorf("sent %q", body)
					}
				}
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
			})
			r := newRelayed(t, seawalltest.Options{}, seawall.WithHTTPTransport(down))
			got, err := r.do(t.Context(), tc.method, tc.path, tc.body)
			if err != nil || got.status != 503 || sent != tc.requests {
				t.Errorf("status %d, %v after %d requests", got.status, err, sent)
			}
			if final := got.header.Get("X-Should-Retry") == "false"; final != (tc.requests > 1) {
				t.Errorf("after %d requests the SDK is told %v", sent, got.header)
			}
		})
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTransportChargesTheQuotaAndTakesCallOptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		r := newRelayed(t, failing(500), seawall.WithQuota(seawall.Quota{Model: "m", Tokens: limiter.PerMinute(1e6), Factory: l.factory}))
		body := `{"model":"m","max_tokens":1000,"messages":[{"role":"user","content":[{"type":"text","text":"` + strings.Repeat(`\u6d77`, 200) +
			`"},{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("A", 1<<20) + `"}}]}]}`
		ctx := seawall.WithCallOptions(t.Context(), seawall.CallOptions{MaxAttempts: 1})
		if _, err := r.do(ctx, http.MethodPost, "/chat/completions", body); err != nil {
			t.Fatal(err)
		}
		if n := l.add("tokens:m", 0); n < 1300 || n > 2100 {
			t.Errorf("charged %d tokens", n)
		}
	})
}
