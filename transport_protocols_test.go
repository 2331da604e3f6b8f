package seawall_test

import (
	"context"
	"errors"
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

// A vendorStream is one protocol's answer, in its three parts, and what it may send
// in place of one.
type vendorStream struct {
	opening, output, closing string
	ping, failure, empty     string
	plain                    string
}

var (
	messagesStream = vendorStream{
		opening: events(`{"type":"message_start","message":{"usage":{"input_tokens":6,"cache_read_input_tokens":4}}}`,
			`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`),
		output: events(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}`),
		closing: events(`{"type":"content_block_stop","index":0}`,
			`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":5}}`, `{"type":"message_stop"}`),
		ping:    "event: ping\n" + events(`{"type":"ping"}`),
		failure: `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`,
		empty:   events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":0}}`, `{"type":"message_stop"}`),
		plain: `{"content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn",` +
			`"usage":{"input_tokens":6,"cache_read_input_tokens":4,"output_tokens":5}}`,
	}
	geminiStream = vendorStream{
		opening: events(`{"candidates":[{"content":{"role":"model"}}]}`),
		output:  events(`{"candidates":[{"content":{"parts":[{"text":"Hi"}]}}]}`),
		closing: events(`{"candidates":[{"finishReason":"STOP"}],` + geminiUsage + `}`),
		ping:    events(`{"usageMetadata":{"trafficType":"ON_DEMAND"}}`),
		failure: `{"error":{"code":503,"message":"Overloaded","status":"UNAVAILABLE"}}`,
		empty:   events(`{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":10}}`),
		plain:   `{"candidates":[{"content":{"parts":[{"text":"Hi"}]},"finishReason":"STOP"}],` + geminiUsage + `}`,
	}
)

const (
	geminiUsage = `"usageMetadata":{"promptTokenCount":10,"cachedContentTokenCount":4,"candidatesTokenCount":5}`
	onVertex    = "/projects/p/locations/l/publishers/"
)

var vendorUsage = seawall.Usage{PromptTokens: 10, CachedTokens: 4, CompletionTokens: 5, TotalTokens: 15}

func (v vendorStream) whole() string { return v.opening + v.output + v.closing }

// vendorAddresses are all for the model "m".
var vendorAddresses = map[string]struct {
	plainPath, streamPath string
	vendorStream
}{
	"Messages":         {"/messages", "/messages", messagesStream},
	"Claude on Vertex": {onVertex + "anthropic/models/m:rawPredict", onVertex + "anthropic/models/m:streamRawPredict", messagesStream},
	"Gemini":           {"/models/m:generateContent", "/models/m:streamGenerateContent?alt=sse", geminiStream},
}

// A scene writes one reply's body, and is over when its request is cancelled.
type scene func(ctx context.Context, w io.Writer)

func says(body string) scene {
	return func(_ context.Context, w io.Writer) { _, _ = io.WriteString(w, body) }
}

// pings says start, then ping every second for that long, and then rest.
func pings(start, ping string, d time.Duration, rest string) scene {
	return func(ctx context.Context, w io.Writer) {
		_, _ = io.WriteString(w, start)
		for range d / time.Second {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
				_, _ = io.WriteString(w, ping)
			}
		}
		_, _ = io.WriteString(w, rest)
	}
}

// staged returns a client whose requests get a 200 with each scene in turn, the last
// one repeating, and the report of its latest call.
func staged(t *testing.T, scenes []scene, opts ...seawall.Option) (relayed, *seawall.CallEvent) {
	t.Helper()
	provider := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		play := scenes[0]
		if len(scenes) > 1 {
			scenes = scenes[1:]
		}
		body, w := io.Pipe()
		go func() {
			play(r.Context(), w)
			_ = w.CloseWithError(r.Context().Err())
		}()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body}, nil
	})
	done := new(seawall.CallEvent)
	observer := seawall.Observer{CallDone: func(_ context.Context, e seawall.CallEvent) { *done = e }}
	return newRelayed(t, seawalltest.Options{}, append(opts, seawall.WithHTTPTransport(provider), seawall.WithObserver(observer))...), done
}

func TestTransportRetriesAStreamUntilItsFirstOutput(t *testing.T) {
	for name, v := range vendorAddresses {
		for fault, first := range map[string]scene{
			"an error event": says(v.opening + events(v.failure)),
			"a cut":          says(v.opening),
			"only pings":     pings(v.opening, v.ping, time.Hour, ""),
			"an empty reply": says(v.opening + v.empty),
		} {
			virtual(t, name+"/"+fault, func(t *testing.T) {
				r, done := staged(t, []scene{first, says(v.whole())})
				start := time.Now()
				got, err := r.do(t.Context(), http.MethodPost, v.streamPath, streamBody)
				if err != nil || got.body != v.whole() || time.Since(start) > 32*time.Second {
					t.Fatalf("got %q, %v after %v", got.body, err, time.Since(start))
				}
				if done.Meta.Attempts != 2 || done.Model != "m" || !done.Stream || done.Usage != vendorUsage {
					t.Errorf("reported %+v", done)
				}
			})
		}
	}
}

func TestTransportFailsAStreamAfterItsFirstOutput(t *testing.T) {
	for name, v := range vendorAddresses {
		begun := v.opening + v.output
		for kind, fault := range map[error]scene{
			seawall.ErrServer:      says(begun + events(v.failure)),
			seawall.ErrInterrupted: says(begun),
			seawall.ErrReadTimeout: pings(begun, v.ping, time.Hour, ""),
			seawall.ErrProtocol:    says(begun + events(`{"type":]`) + v.closing),
		} {
			virtual(t, name+"/"+seawall.ErrorKind(kind), func(t *testing.T) {
				r, _ := staged(t, []scene{fault})
				got, err := r.do(t.Context(), http.MethodPost, v.streamPath, streamBody)
				if e := wantKind(t, err, kind); e.Attempts != 1 || got.body != begun {
					t.Errorf("got %q after %d attempts", got.body, e.Attempts)
				}
				wantIdle(t, r.Client)
			})
		}
	}
}

func TestTransportFailsEveryCut(t *testing.T) {
	for name, v := range vendorAddresses {
		virtual(t, name, func(t *testing.T) {
			whole := strings.TrimSpace(v.whole())
			var cuts []scene
			for i := range len(whole) {
				cuts = append(cuts, says(whole[:i]))
			}
			r, _ := staged(t, cuts, noRetry, seawall.WithBreaker(seawall.Breaker{ErrorRate: seawall.Off}))
			for i := range cuts {
				if _, err := r.do(t.Context(), http.MethodPost, v.streamPath, streamBody); !errors.Is(err, seawall.ErrInterrupted) {
					t.Fatalf("cut to %q: %v", whole[:i], err)
				}
			}
		})
	}
}

func TestTransportChecksAPlainReplyAndSettlesItsQuota(t *testing.T) {
	for name, v := range vendorAddresses {
		virtual(t, name, func(t *testing.T) {
			var l ledger
			quota := seawall.WithQuota(seawall.Quota{Model: "m", Tokens: limiter.PerMinute(1e6), Factory: l.factory})
			r, done := staged(t, []scene{says(v.plain), says(v.failure), says(v.plain[:20]), says(v.plain)}, quota)
			for _, attempts := range []int{1, 3} {
				got, err := r.do(t.Context(), http.MethodPost, v.plainPath, plainBody)
				if err != nil || got.body != v.plain || done.Meta.Attempts != attempts || done.Usage != vendorUsage {
					t.Fatalf("got %q, %v; reported %+v", got.body, err, done)
				}
				if charged := l.add("tokens:m", 0); attempts == 1 && charged != vendorUsage.TotalTokens {
					t.Errorf("charged %d tokens", charged)
				}
			}
		})
	}
}

func TestTransportPassesWhatTheSDKMayUnderstand(t *testing.T) {
	m := messagesStream
	for name, tc := range map[string]struct {
		path, request, reply string
		attempts             int
	}{
		"a field of another type":   {"/chat/completions", plainBody, `{"object":7,"choices":[{"message":{"content":"Hi"}}]}`, 1},
		"an unfamiliar event":       {"/messages", streamBody, m.opening + events(`{"type":"note","index":"a"}`) + m.output + m.closing, 1},
		"a blocked prompt":          {"/models/m:generateContent", "{}", `{"promptFeedback":{"blockReason":"SAFETY"}}`, 1},
		"a stream as one array":     {"/models/m:streamGenerateContent", "{}", "[" + geminiStream.plain + "]", 1},
		"Bedrock's frames":          {"/model/anthropic.m/invoke-with-response-stream", "{}", "\x00\x00\x01\xff:event-type", 1},
		"an image from Bedrock":     {"/model/painter/invoke", "{}", "\x89PNG", 1},
		"the last empty stream":     {"/messages", streamBody, m.opening + m.empty, 3},
		"the last empty chunks":     {"/chat/completions", streamBody, events(`{"choices":[{"finish_reason":"stop"}],"usage":{"completion_tokens":0}}`, "[DONE]"), 3},
		"the last empty response":   {"/responses", streamBody, events(`{"type":"response.completed","response":{"output":[],"usage":{"output_tokens":0}}}`), 3},
		"the last empty reply":      {"/chat/completions", plainBody, `{"choices":[{"message":{},"finish_reason":"stop"}],"usage":{"completion_tokens":0}}`, 3},
		"an empty answer, not safe": {"/messages", `{"model":"m","stream":true,"thread":{"type":"create"}}`, m.opening + m.empty, 1},
	} {
		virtual(t, name, func(t *testing.T) {
			r, done := staged(t, []scene{says(tc.reply)})
			got, err := r.do(t.Context(), http.MethodPost, tc.path, tc.request)
			if err != nil || got.body != tc.reply || done.Meta.Attempts != tc.attempts {
				t.Errorf("got %q, %v after %d attempts", got.body, err, done.Meta.Attempts)
			}
			wantIdle(t, r.Client)
		})
	}
}

func TestSilentThinkingOutlastsOnlyTheDefaultTimeout(t *testing.T) {
	m := messagesStream
	thinking := m.opening + events(`{"type":"content_block_start","index":1,"content_block":{"type":"thinking","thinking":""}}`)
	afterOutput := m.opening + m.output + strings.TrimPrefix(thinking, m.opening)
	for name, tc := range map[string]struct {
		start    string
		silence  time.Duration
		timeouts seawall.Timeouts
		want     error
	}{
		"before any output": {start: thinking, silence: 4 * time.Minute},
		"after output":      {start: afterOutput, silence: 4 * time.Minute},
		"too long":          {start: thinking, silence: 11 * time.Minute, want: seawall.ErrReadTimeout},
		"too long, midway":  {start: afterOutput, silence: 6 * time.Minute, want: seawall.ErrReadTimeout},
		"Read is set":       {thinking, time.Minute, seawall.Timeouts{Read: 30 * time.Second}, seawall.ErrReadTimeout},
		"FirstToken is set": {thinking, time.Minute, seawall.Timeouts{FirstToken: 30 * time.Second}, seawall.ErrReadTimeout},
	} {
		virtual(t, name, func(t *testing.T) {
			r, _ := staged(t, []scene{pings(tc.start, m.ping, tc.silence, m.output+m.closing)}, seawall.WithTimeouts(tc.timeouts))
			if _, err := r.do(t.Context(), http.MethodPost, "/messages", streamBody); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func TestTransportWaitsForWhatItCannotRetry(t *testing.T) {
	for path, body := range map[string]string{"/images/generations": "{}", "/responses": `{"model":"m","conversation":"c1"}`} {
		virtual(t, path[1:], func(t *testing.T) {
			r, _ := staged(t, []scene{pings("", "", 3*time.Minute, "{}")})
			if got, err := r.do(t.Context(), http.MethodPost, path, body); err != nil || got.body != "{}" {
				t.Errorf("got %q, %v", got.body, err)
			}
		})
	}
}

func TestTransportKeepsBreakersApart(t *testing.T) {
	const chat = "/chat/completions"
	for name, tc := range map[string]struct{ down, alike, other, endpoint string }{
		"Azure deployments": {"/deployments/east" + chat, "/deployments/east" + chat + "?a=1", "/deployments/west" + chat, "east"},
		"models in a path":  {"/models/a:generateContent", "/models/a:generateContent?a=1", "/models/b:generateContent", ""},
		"other paths":       {"/batches/batch_1/cancel", "/batches/batch_2/cancel", "/images/generations", "/v1/batches/*/cancel"},
	} {
		virtual(t, name, func(t *testing.T) {
			provider := roundTripFunc(func(r *http.Request) (*http.Response, error) {
				if strings.HasSuffix(r.URL.Path, tc.down) {
					return &http.Response{StatusCode: http.StatusServiceUnavailable}, nil
				}
				return &http.Response{StatusCode: http.StatusNoContent}, nil
			})
			r := newRelayed(t, seawalltest.Options{}, seawall.WithHTTPTransport(provider), noRetry,
				seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 3, OpenFor: time.Minute}))
			for range 3 {
				_, _ = r.do(t.Context(), http.MethodPost, tc.down, plainBody)
			}
			if m := r.Client.Stats().Models[0]; m.Breaker != seawall.BreakerOpen || m.Endpoint != tc.endpoint {
				t.Errorf("stats %+v", m)
			}
			_, err := r.do(t.Context(), http.MethodPost, tc.alike, plainBody)
			wantKind(t, err, seawall.ErrCircuitOpen)
			if _, err := r.do(t.Context(), http.MethodPost, tc.other, plainBody); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestUploadTimesOutOnlyIfItStalls(t *testing.T) {
	const piece, pieces = 32 << 10, 20
	for _, path := range []string{"/files", "/chat/completions"} {
		for gap, want := range map[time.Duration]error{4 * time.Second: nil, 6 * time.Second: seawall.ErrReadTimeout} {
			virtual(t, path[1:]+"/"+gap.String(), func(t *testing.T) {
				slowLink := roundTripFunc(func(r *http.Request) (*http.Response, error) {
					for {
						if _, err := io.CopyN(io.Discard, r.Body, piece); err != nil {
							return &http.Response{StatusCode: http.StatusNoContent}, nil //nolint:nilerr // the end of the body
						}
						select {
						case <-r.Context().Done():
							return nil, r.Context().Err()
						case <-time.After(gap):
						}
					}
				})
				r := newRelayed(t, seawalltest.Options{}, seawall.WithHTTPTransport(slowLink), seawall.WithTimeouts(seawall.Timeouts{Read: 5 * time.Second}))
				if _, err := r.do(t.Context(), http.MethodPost, path, strings.Repeat(" ", piece*pieces)); !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			})
		}
	}
}

func TestTransportKeepsASignedHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent http.Header
		provider := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			sent = r.Header
			return &http.Response{StatusCode: http.StatusNoContent}, nil
		})
		r := newRelayed(t, seawalltest.Options{}, seawall.WithHTTPTransport(provider))
		for signed, want := range map[string]string{"host": "", "accept-encoding;host": "gzip"} {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL+"/model/anthropic.m/invoke", strings.NewReader("{}"))
			req.Header = http.Header{"Accept-Encoding": {"gzip"}, "Authorization": {"AWS4-HMAC-SHA256 SignedHeaders=" + signed}}
			resp, err := r.Client.Transport().RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			_ = resp.Body.Close()
			if got := sent.Get("Accept-Encoding"); got != want || req.Header.Get("Accept-Encoding") != "gzip" {
				t.Errorf("signed %s: sent %q, and left the caller %v", signed, got, req.Header)
			}
		}
	})
}
