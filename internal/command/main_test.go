package command_test

import (
	"context"
	"encoding/csv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/internal/command"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

// testdata is absolute, since each test works in a folder of its own.
var testdata, _ = filepath.Abs("testdata")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// desk is an empty working folder, and a simulated provider that the environment names.
type desk struct {
	*testing.T
	provider *seawalltest.Server

	mu   sync.Mutex
	said strings.Builder
	stop context.CancelCauseFunc // of the run in progress
}

func newDesk(t *testing.T, o seawalltest.Options) *desk {
	t.Helper()
	t.Chdir(t.TempDir())
	d := &desk{T: t, provider: serve(t, o)}
	t.Setenv("OPENAI_BASE_URL", d.provider.URL)
	t.Setenv("OPENAI_API_KEY", "sk-house")
	t.Setenv("ANTHROPIC_BASE_URL", "")
	t.Setenv("ANTHROPIC_API_KEY", "")
	return d
}

func serve(t *testing.T, o seawalltest.Options) *seawalltest.Server {
	t.Helper()
	s := seawalltest.NewServer(o)
	t.Cleanup(s.Close)
	return s
}

func (d *desk) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.said.Write(p)
}

// interrupt does what the first Ctrl-C does.
func (d *desk) interrupt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stop(job.ErrAskedToStop)
}

// run runs a command line in which ~ stands for a space inside an argument. It checks
// the exit status and that the words were printed, and returns all that was.
func (d *desk) run(line string, status int, words ...string) string {
	d.Helper()
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "~", " ")
	}
	ctx, stop := job.WithStop(d.Context())
	defer stop(nil)
	d.mu.Lock()
	d.said.Reset()
	d.stop = stop
	d.mu.Unlock()

	got := command.Run(ctx, args, d, d)
	said := d.said.String()
	if got != status {
		d.Fatalf("seawall %s: status %d, want %d; it said:\n%s", line, got, status, said)
	}
	for _, word := range words {
		if !strings.Contains(said, word) {
			d.Errorf("seawall %s: no %q in:\n%s", line, word, said)
		}
	}
	return said
}

// refused checks that a command line is refused, with nothing sent and no file changed.
func (d *desk) refused(line string, words ...string) string {
	d.Helper()
	before := d.state()
	said := d.run(line, program.Refused, words...)
	if d.state() != before {
		d.Errorf("seawall %s: something was sent or written", line)
	}
	return said
}

// state describes the requests so far and the files.
func (d *desk) state() string {
	d.Helper()
	parts := []string{strings.Repeat("request ", d.requests())}
	d.must(filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			parts = append(parts, path, d.read(path))
		}
		return err
	}))
	return strings.Join(parts, "\n")
}

func (d *desk) requests() int { return d.provider.Stats().Requests }

// prompts returns those of the requests after the first n, sorted.
func (d *desk) prompts(n int) (prompts []string) {
	for _, r := range d.provider.Requests()[n:] {
		prompts = append(prompts, r.Prompt)
	}
	slices.Sort(prompts)
	return prompts
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) write(path, content string) {
	d.Helper()
	d.must(os.WriteFile(path, []byte(content), 0o600))
}

func (d *desk) read(path string) string {
	d.Helper()
	content, err := os.ReadFile(path)
	d.must(err)
	return string(content)
}

// wantFile checks a file's content, apart from a byte-order mark.
func (d *desk) wantFile(path, want string) {
	d.Helper()
	if got := strings.TrimPrefix(d.read(path), "\ufeff"); got != want {
		d.Errorf("%s is:\n%s\nwant:\n%s", path, got, want)
	}
}

// column returns the cells under one name of a CSV file.
func (d *desk) column(path, name string) (cells []string) {
	d.Helper()
	records, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(d.read(path), "\ufeff"))).ReadAll()
	d.must(err)
	i := slices.Index(records[0], name)
	if i < 0 {
		d.Fatalf("%s has the columns %q, and not %q", path, records[0], name)
	}
	for _, record := range records[1:] {
		cells = append(cells, record[i])
	}
	return cells
}
