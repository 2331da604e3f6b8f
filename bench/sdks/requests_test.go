package sdks

import (
	"context"
	"crypto/sha1" //nolint:gosec // the WebSocket handshake asks for it
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"
)

func errOf[T any](_ T, err error) error { return err }

// requests has one of each kind that an SDK sends, apart from plain generation.
var requests = map[string]func(context.Context, connection) error{
	"moderation": func(ctx context.Context, c connection) error {
		return errOf(c.openAI().Moderations.New(ctx, openai.ModerationNewParams{Input: openai.ModerationNewParamsInputUnion{OfString: openai.String("x")}}))
	},
	"image": func(ctx context.Context, c connection) error {
		return errOf(c.openAI().Images.Generate(ctx, openai.ImageGenerateParams{Prompt: "x"}))
	},
	"transcription": func(ctx context.Context, c connection) error {
		return errOf(c.openAI().Audio.Transcriptions.New(ctx, openai.AudioTranscriptionNewParams{Model: "m", File: strings.NewReader("sound")}))
	},
	"speech": func(ctx context.Context, c connection) error {
		reply, err := c.openAI().Audio.Speech.New(ctx, openai.AudioSpeechNewParams{Model: "m", Input: "x"})
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		return errOf(io.ReadAll(reply.Body))
	},
	"embedding": func(ctx context.Context, c connection) error {
		return errOf(c.openAI().Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "m", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("x")}}))
	},
	"conversation": func(ctx context.Context, c connection) error {
		params := responseParams("m")
		params.Conversation.OfString = openai.String("conv_1")
		return errOf(c.openAI().Responses.New(ctx, params))
	},
	"background": func(ctx context.Context, c connection) error {
		params := responseParams("m")
		params.Background = openai.Bool(true)
		return errOf(c.openAI().Responses.New(ctx, params))
	},
	"cancel": func(ctx context.Context, c connection) error {
		return errOf(c.openAI().Responses.Cancel(ctx, "resp_1"))
	},
	"retrieve": func(ctx context.Context, c connection) error { return errOf(c.openAI().Files.Get(ctx, "file-1")) },
	"delete":   func(ctx context.Context, c connection) error { return errOf(c.openAI().Files.Delete(ctx, "file-1")) },
	"Claude's token count": func(ctx context.Context, c connection) error {
		return errOf(c.anthropic().Messages.CountTokens(ctx, anthropic.MessageCountTokensParams{Model: "m", Messages: claudePrompt}))
	},
	"Claude's batch": func(ctx context.Context, c connection) error {
		return errOf(c.anthropic().Messages.Batches.New(ctx, anthropic.MessageBatchNewParams{}))
	},
	"Gemini's token count": func(ctx context.Context, c connection) error {
		return errOf(c.google(ctx, genai.BackendGeminiAPI).Models.CountTokens(ctx, "m", genai.Text("x"), nil))
	},
	"Gemini's embedding": func(ctx context.Context, c connection) error {
		return errOf(c.google(ctx, genai.BackendGeminiAPI).Models.EmbedContent(ctx, "m", genai.Text("x"), nil))
	},
}

// A mishap is what becomes of one request.
type mishap func(*http.Request) (*http.Response, error)

func replies(status int, body io.Reader) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}, nil
}

func succeeds(*http.Request) (*http.Response, error) {
	return replies(http.StatusOK, strings.NewReader("{}"))
}

func refuses(status int) mishap {
	return func(*http.Request) (*http.Response, error) {
		return replies(status, strings.NewReader(`{"error":{"message":"not now"}}`))
	}
}

func resets(*http.Request) (*http.Response, error) { return nil, errors.New("connection reset") }

func breaksOff(*http.Request) (*http.Response, error) {
	return replies(http.StatusOK, io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrUnexpectedEOF)))
}

func takesMinutes(r *http.Request) (*http.Response, error) {
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case <-time.After(4 * time.Minute):
		return succeeds(r)
	}
}

// flaky is a provider that has its mishaps and then succeeds.
type flaky struct {
	mishaps []mishap

	mu   sync.Mutex
	seen []string
}

func (f *flaky) RoundTrip(r *http.Request) (*http.Response, error) {
	var size int64
	if r.Body != nil {
		size, _ = io.Copy(io.Discard, r.Body)
		_ = r.Body.Close()
	}
	f.mu.Lock()
	n := len(f.seen)
	f.seen = append(f.seen, fmt.Sprint(r.Method, r.URL, r.ContentLength, size))
	f.mu.Unlock()
	next := succeeds
	if n < len(f.mishaps) {
		next = f.mishaps[n]
	}
	reply, err := next(r)
	if reply != nil {
		reply.Request = r
	}
	return reply, err
}

func TestWhatSucceedsBareSucceedsThroughTransport(t *testing.T) {
	// Transport sends these again itself. Any other must be sent exactly as without it.
	retried := []string{"embedding", "retrieve", "Gemini's embedding"}
	for trouble, mishaps := range map[string][]mishap{
		"healthy":            nil,
		"two 429s":           {refuses(429), refuses(429)},
		"two 500s":           {refuses(500), refuses(500)},
		"a 408 and a 409":    {refuses(408), refuses(409)},
		"two resets":         {resets, resets},
		"a body breaks off":  {breaksOff},
		"a slow answer":      {takesMinutes},
		"down for all tries": slices.Repeat([]mishap{refuses(503)}, 20),
	} {
		for kind, call := range requests {
			t.Run(kind+"/"+trouble, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					const url = "https://provider.test/v1"
					bare := &flaky{mishaps: mishaps}
					bareErr := call(t.Context(), connection{url, &http.Client{Transport: bare}})
					under := &flaky{mishaps: mishaps}
					wall, c := guard(t, connection{url, &http.Client{Transport: under}})
					err := call(t.Context(), c)

					if (bareErr == nil || mishaps == nil) && err != nil {
						t.Errorf("the bare SDK gets %v, and through Transport: %v", bareErr, err)
					}
					if len(under.seen) > 3 || (!slices.Contains(retried, kind) && !slices.Equal(under.seen, bare.seen)) {
						t.Errorf("sent %q, and the bare SDK %q", under.seen, bare.seen)
					}
					if held := wall.Stats().InFlight; held != 0 {
						t.Errorf("%d slots held", held)
					}
				})
			})
		}
	}
}

// bothWays runs f bare and through Transport, against h on a real socket.
func bothWays(t *testing.T, h http.HandlerFunc, f func(t *testing.T, c connection, slotsHeld func() int)) {
	server := httptest.NewServer(h)
	defer server.Close()
	bare := connection{server.URL + "/v1", server.Client()}
	t.Run("bare", func(t *testing.T) { f(t, bare, func() int { return 0 }) })
	t.Run("Transport", func(t *testing.T) {
		wall, c := guard(t, bare)
		f(t, c, func() int { return wall.Stats().InFlight })
	})
}

func TestWebSocket(t *testing.T) {
	greet := func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		sum := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")) //nolint:gosec // the handshake asks for it
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
			base64.StdEncoding.EncodeToString(sum[:]))
		_, _ = conn.Read(make([]byte, 1024)) // the client's message
		const textFrame, event = "\x81", `{"type":"response.created"}`
		fmt.Fprintf(conn, "%s%c%s", textFrame, len(event), event)
	}
	bothWays(t, greet, func(t *testing.T, c connection, slotsHeld func() int) {
		conn, err := c.openAI().Responses.Connect(t.Context(), responses.ResponseConnectionOptions{})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if err := conn.SendRaw(t.Context(), []byte(`{"type":"response.create"}`)); err != nil {
			t.Fatal(err)
		}
		if event, err := conn.Recv(t.Context()); err != nil || event.Type != "response.created" {
			t.Errorf("received %q, %v", event.Type, err)
		}
		if slotsHeld() != 0 {
			t.Error("an open WebSocket holds a slot")
		}
	})
}

func TestBackgroundStreamGivesItsIDAtOnce(t *testing.T) {
	queued := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: ", `{"type":"response.created","response":{"id":"resp_1","status":"queued"}}`, "\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
	bothWays(t, queued, func(t *testing.T, c connection, _ func() int) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		params := responseParams("m")
		params.Background = openai.Bool(true)
		s := c.openAI().Responses.NewStreaming(ctx, params)
		defer s.Close()
		if !s.Next() || s.Current().Response.ID != "resp_1" {
			t.Errorf("no id: %v", s.Err())
		}
	})
}
