package job_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// run does a job whose rows are the numbers from 1 to n, at 100 tokens each. A call
// takes a second, and then fails if fail says so.
func run(t *testing.T, path string, n, groupSize int, o job.Options, fail func(rows []int) error) job.Summary {
	t.Helper()
	input := job.Input[int]{
		Table: &table.Table{Rows: func(yield func(table.Row, error) bool) {
			for i := range n {
				if !yield(table.Row{Line: i + 1}, nil) {
					return
				}
			}
		}},
		Parse: func(_ table.Row, n, _ int) (job.Row[int], error) {
			return job.Row[int]{ID: strconv.Itoa(n), Request: n, PromptTokens: 100}, nil
		},
	}
	task := job.Task[int]{GroupSize: groupSize, Call: func(_ context.Context, rows []int) (outcome job.Outcome, _ error) {
		time.Sleep(time.Second)
		for _, row := range rows {
			outcome.Records = append(outcome.Records, checkpoint.Record{Body: fmt.Appendf(nil, "[%d]", row)})
		}
		return outcome, fail(rows)
	}}
	o.Form = checkpoint.Embeddings
	o.Version = checkpoint.Version2
	o.Workers = 10
	o.MaxPause = time.Hour

	ctx, stop := job.WithStop(t.Context())
	defer stop(nil)
	j, err := job.Check(ctx, input, o)
	if err == nil {
		err = j.Resume(ctx, path)
	}
	if err == nil {
		err = j.Close(j.Run(ctx, task))
	}
	if err != nil {
		t.Fatal(err)
	}
	return j.Summary()
}

func TestOneBadRowOfAGroupFailsAlone(t *testing.T) {
	for _, kind := range []error{seawall.ErrBadRequest, seawall.ErrContextLength, seawall.ErrServer} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "out.jsonl")
			var calls, paid atomic.Int64
			fail := func(rows []int) error {
				calls.Add(1)
				if slices.Contains(rows, 7) || slices.Contains(rows, 555) {
					return kind
				}
				paid.Add(int64(len(rows)))
				return nil
			}
			for range 2 {
				s := run(t, path, 1000, 100, job.Options{}, fail)
				failures, err := os.ReadFile(s.ErrorsPath)
				if err != nil || s.Done != 998 || s.Failed != 2 || !strings.Contains(string(failures), `"id":"555"`) {
					t.Fatalf("%v: got %v, %v", kind, s, err)
				}
			}
			if paid.Load() != 998 || calls.Load() > 100 {
				t.Errorf("%v: %d rows paid for in %d calls", kind, paid.Load(), calls.Load())
			}
		})
	}
}

func TestAnOutageFailsNoRowOfAGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var progress strings.Builder
		back := time.Now().Add(20 * time.Minute)
		s := run(t, filepath.Join(t.TempDir(), "out.jsonl"), 2000, 100, job.Options{Progress: &progress}, func(rows []int) error {
			if rows[0] > 500 && time.Now().Before(back) {
				return seawall.ErrConnection
			}
			return nil
		})
		if s.Done != 2000 || !strings.Contains(progress.String(), "Paused until") {
			t.Errorf("got %v after:\n%s", s, &progress)
		}
	})
}

// The first minute of a quota goes at full speed, so only the quota can tell.
func TestTimeLeftKnowsTheQuotaBeforeItIsReached(t *testing.T) {
	for want, quota := range map[string]job.Quota{
		"23s left":    {},
		"10m30s left": {Requests: 20},
		"21m0s left":  {Requests: 20, Tokens: 1000},
	} {
		synctest.Test(t, func(t *testing.T) {
			var progress strings.Builder
			slower := func([]int) error {
				time.Sleep(time.Millisecond) // so that no call ends just as a line is due
				return nil
			}
			run(t, filepath.Join(t.TempDir(), "out.jsonl"), 300, 1, job.Options{Progress: &progress, Quota: quota}, slower)
			if first := strings.Split(progress.String(), "\n")[1]; !strings.HasSuffix(first, want) {
				t.Errorf("with %+v it said %q, want %q", quota, first, want)
			}
		})
	}
}
