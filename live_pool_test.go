package seawall_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
)

// A llamaProcess is a llama-server of the test's own, which it can kill and start again.
type llamaProcess struct {
	address string
	kill    func()
}

func newLlamaProcess(t *testing.T) *llamaProcess {
	t.Helper()
	if os.Getenv("SEAWALL_TEST_LLAMA_SERVER") == "" || os.Getenv("SEAWALL_TEST_LLAMA_MODEL") == "" {
		t.Skip("SEAWALL_TEST_LLAMA_SERVER or SEAWALL_TEST_LLAMA_MODEL is not set")
	}
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &llamaProcess{address: free.Addr().String()}
	_ = free.Close()
	p.start(t)
	c := mustNew(t, seawall.WithBaseURL(p.url()))
	waitUntil(t, "llama-server starts", func() bool {
		_, err := c.Chat(t.Context(), seawall.ChatRequest{MaxTokens: 1, Messages: ask("hi").Messages})
		return err == nil
	})
	return p
}

func (p *llamaProcess) url() string { return "http://" + p.address + "/v1" }

// start does not wait for the model to load.
func (p *llamaProcess) start(t *testing.T) {
	t.Helper()
	host, port, _ := net.SplitHostPort(p.address)
	cmd := exec.CommandContext(t.Context(), os.Getenv("SEAWALL_TEST_LLAMA_SERVER"), //nolint:gosec // the tester names the binary
		"-m", os.Getenv("SEAWALL_TEST_LLAMA_MODEL"), "--host", host, "--port", port,
		"-c", "2048", "-np", "2", "-t", "1", "--cache-ram", "0", "--no-webui", "--offline")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // its error is the signal
	})
	t.Cleanup(p.kill)
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestLiveEndpointIsKilledAndRestartedWithNoCallLost(t *testing.T) {
	steady := newLlamaProcess(t)
	doomed := newLlamaProcess(t)
	answers := map[string]*atomic.Int64{"steady": new(atomic.Int64), "doomed": new(atomic.Int64)}
	var broken, cut atomic.Int64
	c := mustNew(t, seawall.WithModel("tiny"),
		seawall.WithEndpoints(seawall.Endpoint{Name: "steady", BaseURL: steady.url()}, seawall.Endpoint{Name: "doomed", BaseURL: doomed.url()}),
		seawall.WithObserver(seawall.Observer{AttemptDone: func(_ context.Context, e seawall.AttemptEvent) {
			if e.Err == nil {
				answers[e.Endpoint].Add(1)
			} else {
				broken.Add(1)
			}
			if errors.Is(e.Err, seawall.ErrInterrupted) {
				cut.Add(1)
			}
		}}))

	const tokens = 40
	req := ask("你好, world")
	req.MaxTokens = tokens
	req.Extra = map[string]any{"ignore_eos": true}
	req.Options.Restart = true

	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for _, call := range []caller{plainCall, collect, plainCall, collect} {
		callers.Go(func() {
			for !stop.Load() {
				resp, err := call(t.Context(), c, req)
				if err != nil || resp.Usage.CompletionTokens != tokens {
					t.Errorf("a call was lost: %v, %+v", err, resp)
					return
				}
			}
		})
	}
	awaitAnswers := func(endpoint string, n int64) {
		t.Helper()
		enough := answers[endpoint].Load() + n
		waitUntil(t, endpoint+" answers", func() bool { return answers[endpoint].Load() >= enough || t.Failed() })
	}

	awaitAnswers("doomed", 10)
	waitUntil(t, "a request is in flight", func() bool { return c.Stats().Endpoints[1].InFlight > 0 || t.Failed() })
	doomed.kill()
	waitUntil(t, "the loss is noticed", func() bool { return broken.Load() > 0 || t.Failed() })
	awaitAnswers("steady", 50)
	doomed.start(t)
	awaitAnswers("doomed", 5)
	t.Logf("%d calls; %d attempts failed, %d of them midway", c.Stats().Calls, broken.Load(), cut.Load())
}
