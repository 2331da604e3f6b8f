package batchfile_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// job is a folder with an input, and a simulated provider that echoes.
type job struct {
	*testing.T
	batchfile.Options
	in, out, errs string
	chatter       seawall.Chatter
	provider      *seawalltest.Server
}

func newJob(t *testing.T, name, input string, o seawalltest.Options) *job {
	t.Helper()
	dir := t.TempDir()
	j := &job{
		T: t, Options: batchfile.Options{Model: "m"}, provider: seawalltest.NewInMemory(o),
		in: filepath.Join(dir, name), out: filepath.Join(dir, "out.jsonl"), errs: filepath.Join(dir, "out.errors.jsonl"),
	}
	t.Cleanup(j.provider.Close)
	j.connect()
	j.write(j.in, input)
	return j
}

// connect makes a new client, as a new process would.
func (j *job) connect() {
	c, err := seawall.New(seawall.WithBaseURL(j.provider.URL), seawall.WithHTTPTransport(j.provider.Transport()))
	j.must(err)
	j.Cleanup(func() { _ = c.Close() })
	j.chatter = c
}

// prompts returns rows with the ids 1 to n and the prompts "问1" and so on.
func prompts(n int) string {
	var b strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&b, `{"id": %d, "prompt": "问%[1]d"}`+"\n", i)
	}
	return b.String()
}

func (j *job) must(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

func (j *job) write(path, text string) {
	j.Helper()
	j.must(os.WriteFile(path, []byte(text), 0o600))
}

// read returns "" for a file that does not exist.
func (j *job) read(path string) string {
	j.Helper()
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		j.must(err)
	}
	return string(data)
}

func (j *job) try() (batchfile.Summary, error) {
	return batchfile.Run(context.Background(), j.chatter, j.in, j.out, j.Options)
}

func (j *job) run() batchfile.Summary {
	j.Helper()
	s, err := j.try()
	j.must(err)
	return s
}

// refused checks that a run fails in that way, with nothing sent or changed.
func (j *job) refused(kind error, words ...string) {
	j.Helper()
	state := func() string {
		return fmt.Sprint(j.provider.Stats().Requests, j.read(j.in), j.read(j.out), j.read(j.errs))
	}
	before := state()
	_, err := j.try()
	j.wantError(err, kind, words...)
	if errors.Is(err, seawall.ErrBatchStopped) || state() != before {
		j.Errorf("the run began, and then: %v", err)
	}
}

func (j *job) wantError(err, kind error, words ...string) {
	j.Helper()
	if !errors.Is(err, kind) {
		j.Fatalf("got %v, want %q", err, kind)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			j.Errorf("%q does not say %q", err, w)
		}
	}
}

// result is a line as a script for OpenAI's Batch API would read it.
type result struct {
	ID       string `json:"id"`
	CustomID string `json:"custom_id"`
	Response *struct {
		StatusCode int    `json:"status_code"`
		RequestID  string `json:"request_id"`
		Body       struct {
			Choices []struct {
				Message struct{ Role, Content string }
			}
			Error struct{ Message string }
		}
	}
	Error *struct{ Code, Message string }
}

func (r result) text() string {
	return strings.TrimPrefix(r.Response.Body.Choices[0].Message.Content, "You said: ")
}

func (j *job) results(path string) map[string]result {
	j.Helper()
	all := map[string]result{}
	for line := range strings.Lines(j.read(path)) {
		var r result
		j.must(json.Unmarshal([]byte(line), &r))
		if _, twice := all[r.CustomID]; twice || !strings.HasSuffix(line, "\n") {
			j.Fatalf("%s: doubled or unfinished: %s", path, line)
		}
		all[r.CustomID] = r
	}
	return all
}

// wantAnswers checks that the output has n rows of prompts, each with its answer.
func (j *job) wantAnswers(n int) {
	j.Helper()
	all := j.results(j.out)
	for id, r := range all {
		if r.Error != nil || r.Response.StatusCode != http.StatusOK || r.text() != "问"+id {
			j.Fatalf("row %s has %+v", id, r)
		}
	}
	if len(all) != n {
		j.Fatalf("the output has %d rows, want %d", len(all), n)
	}
}
