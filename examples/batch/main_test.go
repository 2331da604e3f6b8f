package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// TestMain lets the tests run this binary as the real program.
func TestMain(m *testing.M) {
	if os.Getenv("BATCH_TEST_MAIN") != "" {
		main()
	}
	os.Exit(m.Run())
}

type process struct {
	*exec.Cmd
	t    *testing.T
	mu   sync.Mutex
	said bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.said.Write(b)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.said.String()
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	return startCommand(t, os.Args[0], args...)
}

func startCommand(t *testing.T, name string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), name, args...), t: t} //nolint:gosec // the test's own binary
	p.Env = append(os.Environ(), "BATCH_TEST_MAIN=1", "OPENAI_API_KEY=sk-test", "OPENAI_BASE_URL=", "GORACE=atexit_sleep_ms=0")
	p.Stdout, p.Stderr = p, p
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) wantExit(status int, words ...string) {
	p.t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("got %v, want status %d; it said:\n%s", err, status, p.text())
	}
	for _, w := range words {
		if !strings.Contains(p.text(), w) {
			p.t.Errorf("no %q in:\n%s", w, p.text())
		}
	}
}

func (p *process) await(condition func() bool) {
	p.t.Helper()
	for limit := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			p.t.Fatalf("still waiting; it said:\n%s", p.text())
		}
	}
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(s); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatal(err)
	}
}

type job struct {
	*seawalltest.Server
	t       *testing.T
	in, out string
}

func newJob(t *testing.T, rows int, o seawalltest.Options) *job {
	t.Helper()
	t.Parallel()
	o.APIKey = "sk-test"
	dir := t.TempDir()
	j := &job{seawalltest.NewServer(o), t, filepath.Join(dir, "in.jsonl"), filepath.Join(dir, "out.jsonl")}
	t.Cleanup(j.Close)
	var in []byte
	for i := range rows {
		in = fmt.Appendf(in, `{"id": %d, "prompt": "问%[1]d"}`+"\n", i)
	}
	if err := os.WriteFile(j.in, in, 0o600); err != nil {
		t.Fatal(err)
	}
	return j
}

func (j *job) args(more ...string) []string {
	return append([]string{"-in", j.in, "-out", j.out, "-base-url", j.URL, "-model", "m", "-concurrency", "8"}, more...)
}

// answers checks that each row of the outputs is whole, right and there once.
func (j *job) answers(more ...string) int {
	j.t.Helper()
	seen := map[string]bool{}
	for _, path := range append(more, j.out) {
		data, err := os.ReadFile(path)
		if err != nil {
			j.t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var r struct {
				ID string `json:"custom_id"`
			}
			if err := json.Unmarshal(line, &r); err != nil || seen[r.ID] || !bytes.Contains(line, []byte("问"+r.ID+`"`)) {
				j.t.Fatalf("broken, doubled or wrong: %s", line)
			}
			seen[r.ID] = true
		}
	}
	return len(seen)
}

func needUnix(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix signals and limits")
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	words := []string{"SIMULATED", "12 of 12 answered", "s timeout ", "s retry ", "waited for a slot"}
	for _, s := range samples {
		words = append(words, s.question+"\n    "+s.answer)
	}
	start(t).wantExit(allDone, words...)
}

func TestSamplesFromARealProvider(t *testing.T) {
	j := newJob(t, 0, seawalltest.Options{})
	p := start(t, "-base-url", j.URL, "-model", "m", "-system", "Be brief.")
	p.wantExit(allDone, "You said: "+samples[0].question)
	if strings.Contains(p.text(), "SIMULATED") || j.Requests()[0].Messages[0].Content != "Be brief." {
		t.Errorf("it said:\n%s", p.text())
	}
}

func TestKilledAgainAndAgainThroughAnOutage(t *testing.T) {
	const rows, kills, workers = 3000, 15, 8
	j := newJob(t, rows, seawalltest.Options{Delay: 2 * time.Millisecond, Sigma: 0.5})
	rng := rand.New(rand.NewPCG(1, 2))
	paid := func() int { s := j.Stats(); return s.Requests - s.Faults }
	for range kills {
		enough := min(paid()+rng.IntN(100), rows)
		p := start(t, j.args()...)
		p.await(func() bool { return paid() >= enough })
		p.signal(os.Kill)
		_ = p.Wait() // killed
	}

	j.SetFaults(seawalltest.Fault{Rate: 0.5, Status: 503}, seawalltest.Fault{Rate: 0.5, Break: seawalltest.Reset})
	p := start(t, j.args()...)
	p.await(func() bool { return strings.Contains(p.text(), "Paused") })
	start(t, j.args()...).wantExit(refused, "another run")
	j.SetFaults()
	p.wantExit(allDone, "3000 of 3000 rows done")
	if n := j.answers(); n != rows || paid() > rows+kills*workers {
		t.Errorf("%d rows answered and %d paid for", n, paid())
	}
}

func TestCtrlC(t *testing.T) {
	needUnix(t)
	release := make(chan struct{})
	j := newJob(t, 50, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
		<-release
		return seawalltest.Reply{}
	}})
	open := sync.OnceFunc(func() { close(release) })
	defer open()
	interrupt := func(requests int) *process {
		p := start(t, j.args()...)
		p.await(func() bool { return j.Stats().Requests == requests })
		p.signal(os.Interrupt)
		p.await(func() bool { return strings.Contains(p.text(), "Ctrl-C again") })
		return p
	}

	p := interrupt(8)
	p.signal(os.Interrupt)
	p.wantExit(interrupted, "to resume")

	p = interrupt(16)
	open()
	p.wantExit(stopped, "to resume")
	if n := j.answers(); n < 8 || n != j.Stats().Requests-8 {
		t.Errorf("%d answers were kept of %d", n, j.Stats().Requests-8)
	}
	start(t, j.args()...).wantExit(allDone, "50 of 50")
}

func TestFullDisk(t *testing.T) {
	needUnix(t)
	j := newJob(t, 200, seawalltest.Options{})
	limited := append([]string{"-c", `ulimit -f 16 && exec "$0" "$@"`, os.Args[0]}, j.args()...)
	startCommand(t, "sh", limited...).wantExit(stopped, "disk is full", j.out)
	if n := j.answers(); n == 0 || j.Stats().Requests > n+8 {
		t.Errorf("%d answers were kept of %d", n, j.Stats().Requests)
	}
	if start(t, j.args()...).wantExit(allDone); j.answers() != 200 {
		t.Error("rows are missing")
	}
}

func TestExitStatuses(t *testing.T) {
	j := newJob(t, 20, seawalltest.Options{})
	j.SetFaults(seawalltest.Fault{Rate: 1, Status: 401})
	start(t, j.args()...).wantExit(stopped, "not authorized", "OPENAI_API_KEY", "20 left")
	j.SetFaults()
	j.Script(seawalltest.Reply{Status: 400})
	start(t, j.args()...).wantExit(someFailed, "1 failed", "out.errors.jsonl")
	start(t, j.args("-max-tokens", "5")...).wantExit(refused, "have changed")
	start(t, j.args()...).wantExit(allDone, "20 of 20 rows done (1 in this run)")
}

func TestBadFlags(t *testing.T) {
	j := newJob(t, 1, seawalltest.Options{})
	for words, args := range map[string][]string{
		"give -base-url": {"-in", j.in, "-out", j.out},
		"both -in":       {"-out", j.out},
		"give -model":    {"-base-url", j.URL},
		"no model":       j.args("-model", ""),
		"is not a flag":  j.args("-system", "Be", "brief"),
		"-demo":          j.args("-demo"),
		"negative":       j.args("-rpm", "-1"),
		"want I/N":       j.args("-shard", "4/3"),
		"-rpm or -tpm":   j.args("-redis", "127.0.0.1:1"),
		"not valid":      j.args("-rpm", "1", "-redis", "redis://:secret@[x"),
	} {
		p := start(t, args...)
		if p.wantExit(refused, words); strings.Contains(p.text(), "secret") {
			t.Errorf("a password is in %q", p.text())
		}
	}
	if _, err := os.Stat(j.out); err == nil || j.Stats().Requests > 0 {
		t.Error("a run began")
	}
}

func TestSimulatedAnswersNeverCountAsReal(t *testing.T) {
	j := newJob(t, 5, seawalltest.Options{})
	start(t, "-demo", "-in", j.in, "-out", j.out, "-model", "m").wantExit(allDone, "SIMULATED")
	start(t, j.args()...).wantExit(refused, "have changed")
}

func TestShardsShareAQuota(t *testing.T) {
	address := os.Getenv("SEAWALL_TEST_REDIS")
	if address == "" {
		t.Skip("SEAWALL_TEST_REDIS is not set")
	}
	j := newJob(t, 100, seawalltest.Options{})
	model := fmt.Sprint("m", rand.Uint64()) // its own keys in Redis
	second := j.out + "2"
	shards := []*process{
		start(t, j.args("-model", model, "-redis", address, "-rpm", "30", "-shard", "1/2")...),
		start(t, j.args("-model", model, "-redis", address, "-rpm", "30", "-shard", "2/2", "-out", second)...),
	}
	for _, p := range shards {
		p.await(func() bool { return j.Stats().Requests >= 30 && strings.Contains(p.text(), "to go") })
	}
	time.Sleep(300 * time.Millisecond) // for any request over the quota to arrive
	for _, p := range shards {
		p.signal(os.Kill)
		_ = p.Wait() // killed
	}
	if n := j.Stats().Requests; n != 30 {
		t.Errorf("%d requests on a quota of 30", n)
	}
	start(t, j.args("-model", model, "-shard", "0/2", "-out", second)...).wantExit(allDone)
	if start(t, j.args("-model", model, "-shard", "1/2")...).wantExit(allDone); j.answers(second) != 100 {
		t.Error("rows are missing")
	}
}

func TestLlamaServer(t *testing.T) {
	url := os.Getenv("SEAWALL_TEST_LLAMA")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA is not set")
	}
	j := newJob(t, 6, seawalltest.Options{})
	flags := []string{"-base-url", url, "-model", "tiny", "-max-tokens", "4"}
	start(t, j.args(flags...)...).wantExit(allDone, "6 of 6 rows done (6 in")
	start(t, j.args(flags...)...).wantExit(allDone, "6 of 6 rows done (0 in")
	start(t, flags...).wantExit(allDone, "12 of 12 answered")
}
