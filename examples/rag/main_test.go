package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A service is the program, running until its test ends or stop is called.
type service struct {
	*testing.T
	ready   chan struct{}
	started string // the output up to the curl line
	url     string // from that line
	stop    func()
}

var curlLine = regexp.MustCompile(`curl -X POST "(.*)"`)

func (s *service) Write(line []byte) (int, error) {
	if s.url == "" {
		s.started += string(line)
		if m := curlLine.FindSubmatch(line); m != nil {
			s.url = string(m[1])
			close(s.ready)
		}
	}
	return len(line), nil
}

func start(t *testing.T, set settings) *service {
	t.Helper()
	set.addr = "127.0.0.1:0"
	set.minMatch = defaultMinMatch
	if set.rpm == 0 {
		set.rpm = 100
	}
	ctx, cancel := context.WithCancel(t.Context())
	s, done := &service{T: t, ready: make(chan struct{})}, make(chan error, 1)
	go func() { done <- run(ctx, set, log.New(s, "", 0)) }()
	select {
	case err := <-done:
		t.Fatal(err)
	case <-s.ready:
	}
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

// want sends a request and checks the status, and that the reply has parts in order.
func (s *service) want(route, body string, status int, parts ...string) string {
	s.Helper()
	method, path, _ := strings.Cut(route, " ")
	base, _, _ := strings.Cut(s.url, "/rag/")
	req, _ := http.NewRequestWithContext(s.Context(), method, base+path, strings.NewReader(body))
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.Fatal(err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		s.Errorf("%s: got %d %s (%v), want %d", route, resp.StatusCode, reply, err, status)
	}
	wantInOrder(s.T, string(reply), parts...)
	return string(reply)
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("%s\nlacks %q", text, part)
			return
		}
	}
}

const query = "POST /rag/query"

func TestDemo(t *testing.T) {
	s := start(t, settings{})
	wantInOrder(t, s.started, "SIMULATED", "shop FAQ")
	var reply struct {
		Answer  string
		Outcome rag.Outcome
		Sources []rag.Hit
	}
	_, params, _ := strings.Cut(s.url, "?")
	err := json.Unmarshal([]byte(s.want(query+"?"+params, "", 200)), &reply)
	if err != nil || reply.Outcome != rag.Generated || reply.Sources[0].ID != "returns" || !strings.Contains(reply.Answer, "30 days") {
		t.Errorf("the printed curl line gave %+v, %v", reply, err)
	}
	s.want(query, "\ufeff"+`{"question": "运费是多少？", "history": [{"role": "user", "content": "你好"}]}`, 200, "包邮", `"generated"`)
	s.want(query, `{"question": "refund", "filter": {"lang": "zh"}}`, 200, `"no_match"`, `"sources":[]`)
	s.want(query+"?question=refund&stream=true", "", 200, "event: sources", "event: text", "event: done", `"generated"`)
	s.want(query, `{"question": "refund", "where": [{"key": "lang", "any_of": ["zh", "en"]}]}`, 200, `"id":"refunds","line":1`)
	s.want(query, `{"question": "refund", "where": [{"key": "lang", "any_of": ["zh"]}]}`, 200, `"no_match"`)
	s.want(query, `{"question": "Which planet has the longest year?"}`, 200, `"no_match"`)
	s.want(query, `{"question": "And abroad?", "history": [{"role": "user", "content": "How long does shipping take?"}]}`, 200, `"id":"shipping"`)
	s.want("GET /healthz", "", 200, "ok")
	s.want("GET /other", "", 404)
}

func TestBadRequests(t *testing.T) {
	s := start(t, settings{rpm: 8})
	s.want(query, "", 400, "no question")
	s.want(query, `{"question": " ", "stream": true}`, 400, "empty")
	s.want(query, "question=refund", 400, "send JSON")
	s.want(query, `{"question": "refund", "filters": {}}`, 400, "filters")
	s.want(query, `{"question": "refund", "history": [{"role": "system"}]}`, 400, "role")
	s.want(query+"?question=100%", "", 400, "percent-encode")
	s.want(query+"?question=%C4%E3", "", 400, "UTF-8")
	s.want(query, strings.Repeat(" ", maxBody+1), 413, "256 KiB")
	s.want(query+"?question=refund", "", 429)
	s.want("GET /rag/query", "", 405)
	s.want("GET /healthz", "", 200)
}

func TestFaults(t *testing.T) {
	// slow-model is left out for its ten seconds; package rag tests it in virtual time.
	for name, want := range map[string][]string{
		"failed-model":     {`"cause":"server"`, `"excerpt"`},
		"cut-stream":       {"event: text", "event: reset", "event: text", "event: done", `"excerpt"`},
		"slow-embedding":   {`"cause":"timeout"`}, // partial, unless a loaded machine makes the keywords late too
		"slow-retrieval":   {`"cause":"timeout"`, `"unavailable"`},
		"failed-retrieval": {`"unavailable"`},
	} {
		t.Run(name, func(t *testing.T) {
			start(t, settings{fault: name}).want(query+"?question=refund&stream=1", "", 200, want...)
		})
	}
}

func TestShutdownFinishesAnswers(t *testing.T) {
	asked, stopping := make(chan struct{}), make(chan struct{})
	provider := seawalltest.NewServer(seawalltest.Options{Delay: 200 * time.Millisecond, Answer: func(seawalltest.Request) seawalltest.Reply {
		close(asked)
		<-stopping
		return seawalltest.Reply{Text: "In time."}
	}})
	defer provider.Close()
	s := start(t, settings{baseURL: provider.URL, model: "m"})
	go func() {
		<-asked
		close(stopping)
		s.stop()
	}()
	s.want(query+"?question=refund", "", 200, "In time.")
}

// scratchDatabase returns the URL of a database that ends with the test.
func scratchDatabase(t *testing.T) string {
	t.Helper()
	server := os.Getenv("SEAWALL_TEST_POSTGRES")
	if server == "" {
		t.Skip("SEAWALL_TEST_POSTGRES is not set")
	}
	exec := func(sql string) {
		ctx := context.WithoutCancel(t.Context())
		conn, err := pgx.Connect(ctx, server)
		if err == nil {
			defer conn.Close(ctx)
			_, err = conn.Exec(ctx, sql)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	name := "test_" + strings.ToLower(rand.Text())
	exec("CREATE DATABASE " + name)
	t.Cleanup(func() { exec("DROP DATABASE " + name + " WITH (FORCE)") })
	u.Path = "/" + name
	return u.String()
}

func TestStoreFollowsDocs(t *testing.T) {
	for _, name := range []string{"index", "postgres"} {
		t.Run(name, func(t *testing.T) {
			provider := seawalltest.NewServer(seawalltest.Options{})
			defer provider.Close()
			dir := t.TempDir()
			set := settings{baseURL: provider.URL, model: "m", embedModel: "e", docs: dir, index: filepath.Join(t.TempDir(), "index")}
			if name == "postgres" {
				set.index, set.postgres = "", scratchDatabase(t)
			}
			write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
			if err := errors.Join(write("a.md", "kettles"), write("b.txt", "toasters"), write("c.pdf", "")); err != nil {
				t.Fatal(err)
			}
			wantInOrder(t, start(t, set).started, "Skipped", "c.pdf", "Serving 2 documents")
			if err := os.Remove(filepath.Join(dir, "b.txt")); err != nil {
				t.Fatal(err)
			}
			paid := provider.Stats().Requests
			wantInOrder(t, start(t, set).started, "Removed 1", "Serving 1 documents")
			set.docs = ""
			s := start(t, set)
			if provider.Stats().Requests != paid {
				t.Error("a restart embedded the documents again")
			}
			// On a loaded machine, connecting can use up a search's 500 ms.
			reply := `"unavailable"`
			for try := 0; try < 20 && strings.Contains(reply, `"unavailable"`); try++ {
				reply = s.want(query+"?question=kettles", "", 200)
			}
			wantInOrder(t, reply, `"id":"a.md"`)
			wantInOrder(t, s.started, "the 1 stored")

			set.addr, set.embedModel = "127.0.0.1:0", "other"
			if err := run(t.Context(), set, log.New(io.Discard, "", 0)); !errors.Is(err, rag.ErrMismatch) {
				t.Errorf("another model gave %v, want ErrMismatch", err)
			}
		})
	}
}

func TestIndexIsSavedAlongTheWay(t *testing.T) {
	var lines strings.Builder
	for i := range 600 {
		fmt.Fprintf(&lines, `{"id": "%[1]d", "text": "kettle w%[1]d"}`+"\n", i)
	}
	dir := t.TempDir()
	set := settings{model: "m", embedModel: "e", docs: filepath.Join(dir, "docs.jsonl"), index: filepath.Join(dir, "index")}
	if err := os.WriteFile(set.docs, []byte(lines.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	// When the last document is embedded, the file holds what a kill would leave.
	var saved atomic.Int64
	provider := seawalltest.NewServer(seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		body := string(r.Body)
		if strings.Contains(body, `w599"`) {
			if index, err := rag.LoadIndex(set.index, rag.IndexOptions{Embedder: new(seawall.Client)}); err == nil {
				ids, _ := index.IDs(t.Context())
				saved.Store(int64(len(ids)))
			}
		}
		if strings.Contains(body, `w7"`) {
			return seawalltest.Reply{Status: http.StatusBadRequest}
		}
		return seawalltest.Reply{}
	}})
	defer provider.Close()
	set.baseURL = provider.URL
	wantInOrder(t, start(t, set).started, "Warning", `"7"`, "Indexed 128 of 600", "Indexed 600 of 600", "Serving 600")
	if saved.Load() < 128 {
		t.Errorf("%d documents were saved before the end", saved.Load())
	}
}

func TestBadFlags(t *testing.T) {
	for want, set := range map[string]settings{
		"slow-model": {fault: "typo"}, "-model": {baseURL: "http://127.0.0.1:1"}, "real provider": {rerankModel: "r"}, "give one": {index: "a", postgres: "b"},
		"missing": {docs: filepath.Join(t.TempDir(), "missing")}, "-rpm": {rpm: -5},
	} {
		set.addr = "127.0.0.1:0"
		if err := run(t.Context(), set, log.New(io.Discard, "", 0)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want it to name %s", set, err, want)
		}
	}
}
