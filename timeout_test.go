package seawall_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

var noRetry = seawall.WithRetry(seawall.Retry{MaxAttempts: 1})

func wantElapsed(t *testing.T, start time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(start); took < least || took > most {
		t.Errorf("took %v, want %v to %v", took, least, most)
	}
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not mention %q", err, part)
		}
	}
}

func TestKeepAlivesAreNotProgress(t *testing.T) {
	for name, reply := range map[string]seawalltest.Reply{
		"silence":     {Break: seawalltest.Stall},
		"keep-alives": {Delay: time.Hour, KeepAlive: time.Second},
		"midway":      {Text: "one two three four", Break: seawalltest.StallMidway, KeepAlive: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, call caller) {
				c, srv := connect(t, seawalltest.Options{}, noRetry)
				srv.Script(reply)
				start := time.Now()
				_, err := call(t.Context(), c, ask("hi"))
				wantKind(t, err, seawall.ErrReadTimeout, seawall.ErrTimeout)
				wantText(t, err, "30s", "raise Timeouts.")
				wantElapsed(t, start, 30*time.Second, 30*time.Second)
			})
		})
	}
}

func TestRoleChunksAreNotProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, noRetry, seawall.WithTimeouts(seawall.Timeouts{FirstToken: 5 * time.Second}))
		srv.Script(seawalltest.Reply{
			Body: strings.Repeat(`data: {"choices":[{"delta":{"role":"assistant","content":""}}]}`+"\n\n", 100), ChunkDelay: time.Second,
		})
		start := time.Now()
		_, err := collect(t.Context(), c, ask("hi"))
		wantText(t, err, "Timeouts.FirstToken")
		wantElapsed(t, start, 5*time.Second, 5*time.Second)
	})
}

func TestLongHealthyStreamIsNotCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, seawall.WithTimeouts(seawall.Timeouts{FirstToken: 5 * time.Minute}))
		text := strings.Repeat("word ", 200)
		srv.Script(seawalltest.Reply{Text: text, Delay: 4 * time.Minute, ChunkDelay: 29 * time.Second})
		if resp, err := collect(t.Context(), c, ask("hi")); err != nil || resp.Text() != text {
			t.Fatalf("got %d bytes, %v", len(resp.Text()), err)
		}
	})
}

func TestSlowConsumerIsNotASlowProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := connect(t, seawalltest.Options{ChunkDelay: time.Second})
		var text string
		for chunk, err := range c.ChatStream(t.Context(), ask("one two three")) {
			if err != nil {
				t.Fatal(err)
			}
			text += chunk.Text
			time.Sleep(time.Hour)
		}
		if !strings.Contains(text, "one two three") {
			t.Errorf("got %q", text)
		}
	})
}

func TestTotalCoversRetriesAndTheWholeStream(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{}, seawall.WithTimeouts(seawall.Timeouts{Total: 5 * time.Second}))
		srv.Script(seawalltest.Reply{Status: 500}, seawalltest.Reply{Text: strings.Repeat("word ", 20), ChunkDelay: time.Second})
		start := time.Now()
		_, err := call(t.Context(), c, ask("hi"))
		wantKind(t, err, seawall.ErrTimeout, context.DeadlineExceeded)
		wantText(t, err, "Timeouts.Total")
		wantElapsed(t, start, 5*time.Second, 5*time.Second)
	})
}

func TestDeadlineKeepsTheLastRealCause(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Status: 503}, seawalltest.Reply{Break: seawalltest.Stall})
		_, err := call(within(t, 5*time.Second), c, ask("hi"))
		if e := wantKind(t, err, seawall.ErrTimeout, context.DeadlineExceeded, seawall.ErrServer); e.Attempts != 2 {
			t.Errorf("%d attempts", e.Attempts)
		}
	})
}

func TestConnectTimeout(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		hung := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, errors.New("never connected")
		}}
		c := mustNew(t, seawall.WithBaseURL("http://127.0.0.1:1/v1"), seawall.WithHTTPTransport(hung), noRetry)
		start := time.Now()
		_, err := call(t.Context(), c, ask("hi"))
		wantKind(t, err, seawall.ErrConnectTimeout, seawall.ErrTimeout)
		wantText(t, err, "Timeouts.Connect")
		wantElapsed(t, start, 3*time.Second, 3*time.Second)
	})
}

func TestCallOptionsOverrideFieldByField(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Break: seawalltest.Stall}}})
		ctx := seawall.WithCallOptions(t.Context(), seawall.CallOptions{
			MaxAttempts: 1, Timeouts: seawall.Timeouts{Read: time.Minute}, Header: http.Header{"x-a": {"ctx"}, "X-B": {"ctx"}},
		})
		req := ask("hi")
		req.Options = seawall.CallOptions{Timeouts: seawall.Timeouts{Read: 2 * time.Second}, Header: http.Header{"X-A": {"field"}}}
		start := time.Now()
		_, err := call(ctx, c, req)
		wantKind(t, err, seawall.ErrReadTimeout)
		wantElapsed(t, start, 2*time.Second, 2*time.Second)
		if h := srv.Requests()[0].Header; h.Get("X-A") != "field" || h.Get("X-B") != "ctx" {
			t.Errorf("headers: %v", h)
		}

		req.Options.Timeouts.Read = -time.Second
		_, err = call(ctx, c, req)
		wantKind(t, err, seawall.ErrBadRequest)
		wantText(t, err, "Timeouts.Read")
	})
}

func TestTimeoutsCanBeOff(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, _ := connect(t, seawalltest.Options{Delay: 24 * time.Hour, ChunkDelay: time.Hour}, seawall.WithTimeouts(seawall.Timeouts{Read: seawall.Off}))
		if _, err := call(t.Context(), c, ask("one two")); err != nil {
			t.Fatal(err)
		}
	})
}
