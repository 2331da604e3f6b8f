package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

// TestMain lets the tests run this binary as the real program.
func TestMain(m *testing.M) {
	if os.Getenv("SEAWALL_TEST_MAIN") != "" {
		main()
	}
	os.Exit(m.Run())
}

// folder has in.csv, whose rows have the ids 0, 1 and so on, and the bodies 问0, 问1.
type folder struct {
	*testing.T
	dir, baseURL string
	rows         int
}

func newFolder(t *testing.T, rows int, baseURL string) *folder {
	t.Helper()
	f := &folder{T: t, dir: t.TempDir(), baseURL: baseURL, rows: rows}
	content := []byte("id,body\n")
	for i := range rows {
		content = fmt.Appendf(content, "%d,问%[1]d\n", i)
	}
	f.must(os.WriteFile(filepath.Join(f.dir, "in.csv"), content, 0o600))
	return f
}

func (f *folder) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *folder) command(line string) *exec.Cmd {
	f.Helper()
	self, err := os.Executable()
	f.must(err)
	cmd := exec.CommandContext(f.Context(), self, strings.Fields(line)...) //nolint:gosec // the test's own binary
	cmd.Dir = f.dir
	cmd.Env = append(os.Environ(), "SEAWALL_TEST_MAIN=1", "OPENAI_API_KEY=sk-test", "OPENAI_BASE_URL="+f.baseURL, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (f *folder) run(line string, status int, words string) {
	f.Helper()
	cmd := f.command(line)
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !bytes.Contains(said, []byte(words)) {
		f.Fatalf("seawall %s: %v, want status %d and %q; it said:\n%s", line, err, status, words, said)
	}
}

// killWhen runs the command until the condition holds, or until it ends by itself.
// It reports whether it was killed.
func (f *folder) killWhen(line string, condition func() bool) bool {
	f.Helper()
	cmd := f.command(line)
	f.must(cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for !condition() {
		select {
		case err := <-ended:
			f.must(err)
			return false
		case <-time.After(200 * time.Microsecond):
		}
	}
	_ = cmd.Process.Kill() // it may have just ended
	return <-ended != nil
}

func (f *folder) files(pattern string) []string {
	f.Helper()
	names, err := fs.Glob(os.DirFS(f.dir), pattern)
	f.must(err)
	return names
}

// answers checks that out.csv, if it exists, has every row in order, and counts
// those that have their own answer.
func (f *folder) answers() (n int) {
	f.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, "out.csv"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0
	}
	f.must(err)
	records, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	if err != nil || len(records) != f.rows+1 {
		f.Fatalf("the table has %d lines: %v", len(records), err)
	}
	for i, r := range records[1:] {
		answered := r[2] == fmt.Sprint("You said: 问", i)
		if r[0] != strconv.Itoa(i) || answered != (r[3] == "") {
			f.Fatalf("row %d is %q", i, r)
		}
		if answered {
			n++
		}
	}
	return n
}

const (
	workers = 8
	batch   = "batch -in in.csv -out out.csv -model m -template {{.body}} -concurrency 8"
)

func TestATableSurvivesKills(t *testing.T) {
	t.Parallel()
	const rows, kills = 1500, 8
	provider := seawalltest.NewServer(seawalltest.Options{Delay: time.Millisecond, Sigma: 0.5, Keep: -1})
	defer provider.Close()
	f := newFolder(t, rows, provider.URL)
	f.run(batch+" -limit 10", program.AllDone, "10 of")

	rng := rand.New(rand.NewPCG(1, 2))
	for range kills {
		enough := provider.Stats().Requests + rng.IntN(100)
		f.killWhen(batch, func() bool { return provider.Stats().Requests >= enough })
		if n := f.answers(); n != 10 {
			t.Fatalf("a killed run left a table of %d answers", n)
		}
	}

	// And while the table is being written. The moment is short, so it may take some tries.
	writing := func() bool { return len(f.files(".out.csv.*.tmp")) > 0 }
	for try := 0; !writing(); try++ {
		if try == 50 {
			t.Fatal("no run was killed while it wrote the table")
		}
		f.killWhen(batch, writing)
		if n := f.answers(); n != 10 && n != rows {
			t.Fatalf("a killed run left a table of %d answers", n)
		}
	}

	f.run(batch, program.AllDone, "1500 of 1500 rows done (0 in this run)")
	if paid := provider.Stats().Requests; f.answers() != rows || paid > rows+kills*workers || len(f.files("*")) != 3 {
		t.Errorf("%d answers for %d requests, in the files %q", f.answers(), paid, f.files("*"))
	}
}

func TestEmbeddingsSurviveKills(t *testing.T) {
	t.Parallel()
	const rows, kills, perRequest = 4000, 8, 10
	var paid atomic.Int64
	provider := seawalltest.NewServer(seawalltest.Options{Delay: time.Millisecond, Keep: -1, Answer: func(r seawalltest.Request) seawalltest.Reply {
		paid.Add(int64(len(r.Input)))
		var data []string
		for i, text := range r.Input {
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[%s,1]}`, i, strings.TrimPrefix(text, "问")))
		}
		return seawalltest.Reply{Body: `{"data":[` + strings.Join(data, ",") + `]}`}
	}})
	defer provider.Close()
	f := newFolder(t, rows, provider.URL)

	const embed = "embed -in in.csv -out out.jsonl -model m -column body -concurrency 8 -batch-size 10"
	rng := rand.New(rand.NewPCG(3, 4))
	for range kills {
		enough := paid.Load() + 100 + rng.Int64N(200)
		if !f.killWhen(embed, func() bool { return paid.Load() >= enough }) {
			break
		}
	}
	f.run(embed, program.AllDone, "4000 of 4000 rows done")

	content, err := os.ReadFile(filepath.Join(f.dir, "out.jsonl"))
	f.must(err)
	seen := map[string]bool{}
	for line := range bytes.Lines(content) {
		var r struct {
			ID        string
			Embedding []float64
		}
		if err := json.Unmarshal(line, &r); err != nil || seen[r.ID] || fmt.Sprint(r.Embedding[0]) != r.ID {
			t.Fatalf("broken, doubled or wrong: %s", line)
		}
		seen[r.ID] = true
	}
	if len(seen) != rows || paid.Load() > rows+kills*workers*perRequest {
		t.Errorf("%d rows embedded and %d paid for", len(seen), paid.Load())
	}
}

func TestASecondCtrlCAbandonsTheCallsAndStillWritesTheTable(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix signals")
	}
	t.Parallel()
	stalled := make(chan struct{})
	provider := seawalltest.NewServer(seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if r.Prompt != "问3" {
			return seawalltest.Reply{}
		}
		close(stalled)
		return seawalltest.Reply{Break: seawalltest.Stall}
	}})
	defer provider.Close()
	f := newFolder(t, 6, provider.URL)

	cmd := f.command(batch + " -concurrency 1")
	stderr, err := cmd.StderrPipe()
	f.must(err)
	f.must(cmd.Start())
	<-stalled
	f.must(cmd.Process.Signal(os.Interrupt))
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ctrl-C again") {
			f.run(batch, program.Refused, "another run")
			f.must(cmd.Process.Signal(os.Interrupt))
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != program.Interrupted || f.answers() != 3 {
		t.Errorf("got %v, and a table of %d answers", err, f.answers())
	}
}

func TestLlamaServer(t *testing.T) {
	url := os.Getenv("SEAWALL_TEST_LLAMA")
	if url == "" {
		t.Skip("SEAWALL_TEST_LLAMA is not set")
	}
	t.Parallel()
	f := newFolder(t, 3, url)
	f.run("check -model tiny", program.AllDone, "key     works")
	f.run("embed -in in.csv -out out.jsonl -model tiny -column body", program.AllDone, "3 of 3 rows done")

	const schema = `{"type": "object", "required": ["label"], "properties": {"label": {"enum": ["yes", "no"]}}}`
	f.must(os.WriteFile(filepath.Join(f.dir, "s.json"), []byte(schema), 0o600))
	const label = "batch -in in.csv -out out.csv -model tiny -template {{.body}} -schema s.json -max-tokens "
	f.run(label+"1", program.SomeFailed, "a token limit cut the answer short")
	f.run(label+"400", program.AllDone, "3 of 3 rows done (3 in this run)")
}
