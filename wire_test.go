package seawall_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
)

// wireCase is a file of testdata/wire, whose README explains the fields.
type wireCase struct {
	About, Source, Call string
	Responses           []wireReply
	Want                wireWant
}

type wireReply struct {
	Status    int // 200 by default
	Headers   map[string]string
	Body, End string
}

type wireWant struct {
	Text, Reasoning, Error string
	ErrorContains          string             `json:"error_contains"`
	FinishReason           string             `json:"finish_reason"`
	ToolCalls              []seawall.ToolCall `json:"tool_calls"`
	TotalTokens            int                `json:"total_tokens"`
	MinWait                int                `json:"min_wait_ms"`
	Vectors                [][]float32
	Requests               int
}

var wireKinds = map[string]error{
	"auth": seawall.ErrAuth, "quota": seawall.ErrQuotaExhausted, "rate_limit": seawall.ErrRateLimited,
	"context_length": seawall.ErrContextLength, "content_filter": seawall.ErrContentFilter, "bad_request": seawall.ErrBadRequest,
	"server": seawall.ErrServer, "interrupted": seawall.ErrInterrupted, "protocol": seawall.ErrProtocol,
}

// wirePlayer plays recorded bytes, with none of the habits of a server.
type wirePlayer struct {
	replies []wireReply
	trickle bool     // a byte at a time
	sent    []string // the requests' bodies
}

func (p *wirePlayer) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := p.replies[min(len(p.sent), len(p.replies)-1)]
	var sent []byte
	if r.Body != nil {
		sent, _ = io.ReadAll(r.Body)
	}
	p.sent = append(p.sent, string(sent))

	var body io.Reader = strings.NewReader(reply.Body)
	if reply.End == "abort" {
		body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	if p.trickle {
		body = iotest.OneByteReader(body)
	}
	header := http.Header{}
	for name, v := range reply.Headers {
		header.Set(name, v)
	}
	return &http.Response{StatusCode: cmp.Or(reply.Status, http.StatusOK), Header: header, Body: io.NopCloser(body), ContentLength: -1}, nil
}

func (p *wirePlayer) client(t testing.TB, opts ...seawall.Option) *seawall.Client {
	t.Helper()
	// The backoff is too short to pass for a wait that the provider asked for.
	return mustNew(t, append([]seawall.Option{
		seawall.WithBaseURL("http://provider.test/v1"), seawall.WithHTTPTransport(p), seawall.WithModel("m"),
		seawall.WithRetry(seawall.Retry{MaxAttempts: 3, BaseDelay: time.Millisecond}),
	}, opts...)...)
}

func playing(replies ...wireReply) *wirePlayer { return &wirePlayer{replies: replies} }

// run plays the case in virtual time, whole and then a byte at a time.
func (w wireCase) run(t *testing.T) {
	t.Helper()
	for _, trickle := range []bool{false, true} {
		if trickle && len(w.Responses[0].Body) > 1<<20 {
			break // too slow, and the shorter long lines show the same
		}
		synctest.Test(t, func(t *testing.T) {
			p := &wirePlayer{replies: w.Responses, trickle: trickle}
			start := time.Now()
			got, err := w.call(t, p.client(t))
			want := w.Want
			if want.Error != "" {
				wantKind(t, err, wireKinds[want.Error])
				wantText(t, err, want.ErrorContains)
				got.ToolCalls, want.Vectors = nil, nil
			} else if err != nil {
				t.Fatal(err)
			}
			if took := time.Since(start); took < time.Duration(want.MinWait)*time.Millisecond {
				t.Errorf("came back after %v, want at least %d ms", took, want.MinWait)
			}
			got.Requests, want.Requests = len(p.sent), cmp.Or(want.Requests, 1)
			got.Error, got.ErrorContains, got.MinWait = want.Error, want.ErrorContains, want.MinWait
			if want.FinishReason == "" {
				got.FinishReason = ""
			}
			if want.TotalTokens == 0 {
				got.TotalTokens = 0
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("trickle %v:\n got %+v\nwant %+v", trickle, got, want)
			}
		})
	}
}

func (w wireCase) call(t *testing.T, c *seawall.Client) (got wireWant, err error) {
	t.Helper()
	if w.Call == "embed" {
		resp, err := c.Embed(t.Context(), seawall.EmbedRequest{Input: slices.Repeat([]string{"text"}, len(w.Want.Vectors))})
		if resp != nil {
			got.Vectors, got.TotalTokens = resp.Vectors, resp.Usage.TotalTokens
		}
		return got, err
	}
	resp, err := wireChat(t.Context(), c, w.Call == "stream", ask("hi"))
	if resp == nil || len(resp.Choices) == 0 {
		return got, err
	}
	m := resp.Message()
	got = wireWant{Text: m.Content, Reasoning: m.Reasoning, FinishReason: resp.Choices[0].FinishReason, TotalTokens: resp.Usage.TotalTokens}
	for _, call := range m.ToolCalls {
		if call.ID == "" && err == nil {
			t.Errorf("tool call %+v has no id to answer it by", call)
		}
		got.ToolCalls = append(got.ToolCalls, seawall.ToolCall{Name: call.Name, Arguments: call.Arguments})
	}
	return got, err
}

func wireChat(ctx context.Context, c seawall.Chatter, stream bool, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	if stream {
		return collect(ctx, c, req)
	}
	return c.Chat(ctx, req)
}

func wireFiles(t testing.TB) map[string]wireCase {
	t.Helper()
	paths, _ := filepath.Glob("testdata/wire/*.json")
	if len(paths) == 0 {
		t.Fatal("no wire cases")
	}
	cases := map[string]wireCase{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var w wireCase
		d := json.NewDecoder(strings.NewReader(string(data)))
		d.DisallowUnknownFields() // an expectation must not go unchecked
		if err := d.Decode(&w); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		cases[strings.TrimSuffix(filepath.Base(path), ".json")] = w
	}
	return cases
}

func TestWireCases(t *testing.T) {
	for name, w := range wireFiles(t) {
		t.Run(name, w.run)
	}
}

// maxSeed keeps the huge bodies out of the tests that try every variation of one.
const maxSeed = 4 << 10

// Wherever the bytes stop, the caller gets the whole answer or an error.
func TestWireCutAnywhereIsWholeOrAnError(t *testing.T) {
	for name, w := range wireFiles(t) {
		good := w.Responses[len(w.Responses)-1]
		if w.Want.Error != "" || len(good.Body) > maxSeed {
			continue
		}
		t.Run(name, func(t *testing.T) {
			p := playing(good)
			c := p.client(t, noRetry, noBreaker)
			for n := range len(good.Body) {
				p.replies[0].Body, p.replies[0].End = good.Body[:n], []string{"", "abort"}[n%2]
				got, err := w.call(t, c)
				if err != nil && !errors.Is(err, seawall.ErrInterrupted) {
					t.Fatalf("cut at %d: %v", n, err)
				}
				if err == nil && (got.Text != w.Want.Text || !slices.Equal(got.ToolCalls, w.Want.ToolCalls) || !reflect.DeepEqual(got.Vectors, w.Want.Vectors)) {
					t.Fatalf("cut at %d: %+v passed as whole", n, got)
				}
			}
		})
	}
}

// Any reply to any call ends in a usable result or in an error of a known kind.
func FuzzReply(f *testing.F) {
	for _, w := range wireFiles(f) {
		for _, r := range w.Responses {
			if len(r.Body) < maxSeed {
				f.Add(r.Body, r.Status != http.StatusOK, r.Headers["Content-Type"] == "text/event-stream")
			}
		}
	}
	for _, tc := range streamDialects {
		if len(tc.body) < maxSeed {
			f.Add(tc.body, false, true)
		}
	}
	f.Fuzz(func(t *testing.T, body string, refused, labelled bool) {
		reply := wireReply{Body: body}
		if refused {
			reply.Status = http.StatusBadRequest
		}
		if labelled {
			reply.Headers = eventStream
		}
		p := playing(reply)
		// A client for each call, since a throttle would pause the next.
		fresh := func() *seawall.Client { return p.client(t, noRetry) }
		check := func(err error) bool {
			if kind := seawall.ErrorKind(err); kind == "other" || refused && err == nil {
				t.Fatalf("kind %q: %v", kind, err)
			}
			return err == nil
		}
		for _, stream := range []bool{false, true} {
			resp, err := wireChat(t.Context(), fresh(), stream, ask("hi"))
			if !check(err) {
				continue
			}
			for _, choice := range resp.Choices {
				p.replies = []wireReply{{Body: wireAnswer}}
				if _, err := fresh().Chat(t.Context(), seawall.ChatRequest{Messages: []seawall.Message{choice.Message}}); err != nil {
					t.Fatal(err)
				}
				if sent := p.sent[len(p.sent)-1]; !json.Valid([]byte(sent)) {
					t.Fatalf("the answer was sent back as %s", sent)
				}
			}
			p.replies = []wireReply{reply}
		}
		if resp, err := fresh().Embed(t.Context(), seawall.EmbedRequest{Input: []string{"a", "b"}}); check(err) {
			if v := resp.Vectors; len(v) != 2 || len(v[0]) == 0 || len(v[0]) != len(v[1]) {
				t.Fatalf("vectors %v", v)
			}
		}
		_, err := fresh().Models(t.Context())
		check(err)
	})
}
