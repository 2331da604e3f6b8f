package main

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/seawalltest"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("STREAM_TEST_SERVE") != "" {
		main()
		return
	}
	m.Run()
}

// A service is the program, running.
type service struct {
	t    *testing.T
	addr string
	cmd  *exec.Cmd
}

// command returns the program with only the given settings.
func command(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // this test's own binary
	cmd.Env = append([]string{"STREAM_TEST_SERVE=1"}, env...)
	return cmd
}

func launch(t *testing.T, env ...string) service {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := l.Addr().String()
	_ = l.Close()
	cmd := command(t, append(env, "ADDR="+addr)...)
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return service{t, addr, cmd}
}

// open sends a request, once the program listens.
func (s service) open(method, path, key, body string) *http.Response {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		req, _ := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.addr+path, strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer "+key)
		resp, err := http.DefaultClient.Do(req)
		if err == nil {
			return resp
		}
		if time.Since(began) > time.Minute {
			s.t.Fatal(err)
		}
	}
}

func (s service) call(method, path, key, body string) (status int, reply string) {
	resp := s.open(method, path, key, body)
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

const (
	completions = "/v1/chat/completions"
	question    = `{"model":"theirs","stream":true,"messages":[{"role":"user","content":"time"}]}`
)

func vendors(redisAddr string, primary, second *seawalltest.Server) []string {
	return []string{
		"REDIS_ADDR=" + redisAddr, "PRIMARY_URL=" + primary.URL, "PRIMARY_KEY=one", "PRIMARY_MODEL=big",
		"SECOND_URL=" + second.URL, "SECOND_KEY=two", "SECOND_MODEL=other",
	}
}

// start runs the program, and returns a function that asks it a question at /?q=.
func start(t *testing.T, redisAddr string, primary, second *seawalltest.Server) func() string {
	t.Helper()
	s := launch(t, vendors(redisAddr, primary, second)...)
	return func() string {
		_, reply := s.call(http.MethodGet, "/?q=time", "", "")
		return reply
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
			text += e.Text
			if e.Reset {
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
	if got := ask(); shown(got) != "现在是中午。\n\nNoon." || !strings.Contains(got, `{"reset":true,"text":"","turn":1}`) || !strings.HasSuffix(got, "event: done\ndata: true\n\n") {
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
		ask()
		if len(rdb.Keys(t.Context(), "PRIMARY:*tokens:big*").Val()) > 0 {
			return
		}
	}
	t.Error("Redis has no key for the primary's quota")
}

func TestItRunsWithNoSettingsAndShutsDownCleanly(t *testing.T) {
	s := launch(t)
	if _, got := s.call(http.MethodGet, "/?q=time", "", ""); !strings.HasPrefix(shown(got), "(simulated) It is ") {
		t.Errorf("got %s", got)
	}
	resp := s.open(http.MethodPost, completions, "", question)
	defer resp.Body.Close()
	if runtime.GOOS != "windows" {
		if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		if err := s.cmd.Wait(); err != nil {
			t.Errorf("after SIGTERM: %v", err)
		}
	}
	if got, _ := io.ReadAll(resp.Body); !strings.Contains(string(got), "(simulated)") || !strings.HasSuffix(string(got), "data: [DONE]\n\n") {
		t.Errorf("the answer in progress: got %s", got)
	}
}

func TestATenantsCapHoldsOverVendorsAndReplicas(t *testing.T) {
	addr := os.Getenv("SEAWALL_TEST_REDIS")
	if addr == "" {
		t.Skip("SEAWALL_TEST_REDIS is not set")
	}
	primary, second := provider(t, seawalltest.Options{}), provider(t, seawalltest.Options{})
	// A token costs 1, so one answer spends the cap. The tenants are new to this Redis.
	env := append(vendors(addr, primary, second), "MONTHLY_CAP=2", "PRIMARY_PRICE=1e6,1e6", "SECOND_PRICE=1e6,1e6",
		"TENANTS="+rand.Text()+"=key1, "+rand.Text()+"=key2")
	one, two := launch(t, env...), launch(t, env...)

	primary.Script(seawalltest.Reply{Status: 400})
	if status, got := one.call(http.MethodPost, completions, "key1", question); status != http.StatusOK || !strings.Contains(got, `"degraded":"fallback"`) {
		t.Fatalf("got %d %s", status, got)
	}
	if r := second.Requests()[0]; r.Model != "other" || r.MaxTokens != maxAnswerTokens {
		t.Errorf("the second vendor got %s", r.Body)
	}
	for key, want := range map[string]int{"key1": http.StatusTooManyRequests, "key2": http.StatusOK, "key3": http.StatusUnauthorized} {
		if status, got := two.call(http.MethodPost, completions, key, question); status != want {
			t.Errorf("%s: got %d %s, want %d", key, status, got, want)
		}
	}
	if _, got := one.call(http.MethodGet, "/?q=time", "key1", ""); got != "event: error\ndata: spend_limit\n\n" {
		t.Errorf("the other route, past the cap: got %s", got)
	}
	if status, _ := one.call(http.MethodGet, "/?q=time", "", ""); status != http.StatusUnauthorized {
		t.Errorf("the other route, with no key: got %d", status)
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	unused := provider(t, seawalltest.Options{})
	host, _, _ := strings.Cut(strings.TrimPrefix(unused.URL, "http://"), "/")
	for want, env := range map[string][]string{
		"TENANTS":          {"TENANTS=acme"},
		"MONTHLY_CAP":      {"MONTHLY_CAP=-5"},
		"SECOND_PROTOCOL":  {"SECOND_PROTOCOL=smoke"},
		"PRIMARY_PRICE is": {"PRIMARY_PRICE=3"},
		"needs PRIMARY_":   {"PRIMARY_URL=" + unused.URL, "MONTHLY_CAP=5"},
		"PRIMARY_URL":      {"PRIMARY_URL=nonsense"},
	} {
		env = append(env, "ADDR=127.0.0.1:0", "REDIS_ADDR="+host)
		if out, err := command(t, env...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%v: got %s, %v", env, out, err)
		}
	}
}
