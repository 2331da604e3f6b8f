package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/seawalltest"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("STREAM_TEST_SERVE") != "" {
		main()
	}
	m.Run()
}

// start runs the program, and returns a function that asks it a question.
func start(t *testing.T, redisAddr string, primary, second *seawalltest.Server) func() string {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := l.Addr().String()
	_ = l.Close()
	cmd := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // this test's own binary
	cmd.Env = append(os.Environ(), "STREAM_TEST_SERVE=1", "ADDR="+addr, "REDIS_ADDR="+redisAddr,
		"PRIMARY_URL="+primary.URL, "PRIMARY_KEY=one", "PRIMARY_MODEL=big", "SECOND_URL="+second.URL, "SECOND_KEY=two", "SECOND_MODEL=other")
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return func() string {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/?q=time", nil)
		for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
			resp, err := http.DefaultClient.Do(req)
			if err == nil {
				defer resp.Body.Close()
				body, _ := io.ReadAll(resp.Body)
				return string(body)
			}
			if time.Since(began) > time.Minute {
				t.Fatal(err)
			}
		}
	}
}

func provider(t *testing.T, o seawalltest.Options) *seawalltest.Server {
	s := seawalltest.NewServer(o)
	t.Cleanup(s.Close)
	return s
}

// shown returns the text that a page would show for the events.
func shown(events string) (text string) {
	for line := range strings.Lines(events) {
		var e struct {
			Text  string
			Reset bool
		}
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &e) == nil {
			if text += e.Text; e.Reset {
				text = ""
			}
		}
	}
	return text
}

func TestToolCallAndRescueWithoutRedis(t *testing.T) {
	away := httptest.NewServer(http.NotFoundHandler()) // it does not speak Redis
	defer away.Close()
	primary, second := provider(t, seawalltest.Options{APIKey: "one"}), provider(t, seawalltest.Options{APIKey: "two"})
	ask := start(t, away.Listener.Addr().String(), primary, second)

	tool := seawalltest.Reply{ToolCalls: []seawalltest.ToolCall{{Name: "now", Arguments: "{}"}}}
	primary.Script(tool, seawalltest.Reply{Text: "one two three four", Break: seawalltest.Garble}, seawalltest.Reply{Status: 401})
	second.Script(seawalltest.Reply{Text: "现在是中午。\n\nNoon."})
	if got := ask(); shown(got) != "现在是中午。\n\nNoon." || !strings.Contains(got, `"reset":true`) || !strings.HasSuffix(got, "event: done\ndata: true\n\n") {
		t.Fatalf("got %s", got)
	}
	if r := second.Requests()[0]; r.Model != "other" || len(r.Messages) != 3 || r.Messages[2].Role != "tool" {
		t.Errorf("the second provider got %s", r.Body)
	}

	primary.Script(tool, tool, tool, tool, tool, seawalltest.Reply{Status: 400})
	second.Script(seawalltest.Reply{Status: 400})
	for _, want := range []string{"done\ndata: false", "error\ndata: bad_request"} {
		if got := ask(); !strings.HasSuffix(got, "event: "+want+"\n\n") {
			t.Errorf("got %s, want the event %q", got, want)
		}
	}
}

func TestQuotaIsKeptInRedis(t *testing.T) {
	addr := os.Getenv("SEAWALL_TEST_REDIS")
	if addr == "" {
		t.Skip("SEAWALL_TEST_REDIS is not set")
	}
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	defer rdb.Close()
	ask := start(t, addr, provider(t, seawalltest.Options{}), provider(t, seawalltest.Options{}))
	// On a busy machine a decision may time out, and be made locally.
	for began := time.Now(); time.Since(began) < 20*time.Second; time.Sleep(100 * time.Millisecond) {
		if ask(); len(rdb.Keys(t.Context(), "PRIMARY:*tokens:big*").Val()) > 0 {
			return
		}
	}
	t.Error("Redis has no key for the primary's quota")
}

func TestUnderSixtyLines(t *testing.T) {
	src, err := os.ReadFile("main.go")
	if n := bytes.Count(src, []byte("\n")); err != nil || n >= 60 {
		t.Errorf("main.go has %d lines; error %v", n, err)
	}
}
