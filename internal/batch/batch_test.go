package batch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/seawall-go/seawall/internal/batch"
	"github.com/seawall-go/seawall/internal/step"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// classed is an error that says its own class.
type classed batch.Class

func (c classed) Error() string { return fmt.Sprintf("%+v", batch.Class(c)) }

var (
	errStopped = errors.New("stopped")
	errFlaky   = classed{Transient: true}
	errDown    = classed{Transient: true, Unavailable: true}
)

type testErrors struct{}

func (testErrors) Ended(ctx context.Context) error { return context.Cause(ctx) }
func (testErrors) Stopped(cause error) error       { return errors.Join(errStopped, cause) }
func (testErrors) Classify(err error) batch.Class {
	c, _ := errors.AsType[classed](err)
	return batch.Class(c)
}

type tally struct {
	answered, calls int
	failed          []int
	stop            error
	took            time.Duration
}

// run doubles the numbers below n on four workers. Each call takes a second, and
// then fails if fail says so.
func run(ctx context.Context, t *testing.T, n int, maxPause time.Duration, fail func(row int, at time.Duration) error) tally {
	t.Helper()
	start := time.Now()
	var calls atomic.Int32
	double := func(_ context.Context, row int) (int, error) {
		calls.Add(1)
		time.Sleep(time.Second)
		return 2 * row, fail(row, time.Since(start))
	}
	rows := make([]int, n)
	for i := range rows {
		rows[i] = i
	}

	var got tally
	next := 0
	options := batch.Options{Workers: 4, Ordered: true, MaxPause: maxPause, Errors: testErrors{}}
	for r := range batch.Run(ctx, double, slices.Values(rows), options) {
		switch {
		case r.Index != next || r.Request != next:
			t.Fatalf("result %d is %+v", next, r)
		case errors.Is(r.Err, errStopped):
			got.stop = r.Err
		case r.Err != nil:
			got.failed = append(got.failed, r.Index)
		case r.Response != 2*r.Request:
			t.Fatalf("got %+v", r)
		default:
			got.answered++
		}
		next++
	}
	got.calls = int(calls.Load())
	got.took = time.Since(start)
	return got
}

func TestARowThatFailsWhileOthersSucceedFailsAlone(t *testing.T) {
	for name, tc := range map[string]struct {
		err      error
		maxPause time.Duration
		calls    int
	}{
		"permanent":     {classed{}, time.Hour, 1},
		"transient":     {errFlaky, time.Hour, 3},
		"final":         {step.Final(errFlaky), time.Hour, 1},
		"without pause": {errFlaky, 0, 1},
		"forbidden":     {classed{Scope: batch.AllIfRepeated}, time.Hour, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got := run(t.Context(), t, 60, tc.maxPause, func(row int, _ time.Duration) error {
					if row == 5 {
						return tc.err
					}
					return nil
				})
				if got.answered != 59 || !slices.Equal(got.failed, []int{5}) || got.calls != 59+tc.calls {
					t.Errorf("got %+v", got)
				}
			})
		})
	}
}

func TestAnOutageIsProbedAndFailsNoRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := run(t.Context(), t, 100, time.Hour, func(_ int, at time.Duration) error {
			if at > 3*time.Second && at < 5*time.Minute {
				return errDown
			}
			return nil
		})
		// A probe takes a second, and they are soon at least five seconds apart.
		if got.answered != 100 || got.calls > 100+12+50 || got.took > 6*time.Minute {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAPausePastItsLimitStopsTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := run(t.Context(), t, 100, time.Minute, func(int, time.Duration) error { return errDown })
		pause, ok := errors.AsType[*batch.PauseError](got.stop)
		if !ok || !errors.Is(pause, errDown) || got.failed != nil || got.took < time.Minute || got.took > 65*time.Second {
			t.Errorf("got %+v", got)
		}
	})
}

func TestScopeDecidesWhenRejectionsStopTheBatch(t *testing.T) {
	for _, tc := range []struct {
		scope batch.Scope
		good  int // rows before the first rejection
		stops bool
	}{
		{batch.OneRequest, 0, false},
		{batch.AllUnlessAnswered, 0, true},
		{batch.AllUnlessAnswered, 4, false},
		{batch.AllIfRepeated, 4, true},
		{batch.AllRequests, 4, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := run(t.Context(), t, 100, time.Hour, func(row int, _ time.Duration) error {
				if row < tc.good {
					return nil
				}
				return classed{Scope: tc.scope}
			})
			if got.answered != tc.good || (got.stop != nil) != tc.stops || (got.calls < 20) != tc.stops {
				t.Errorf("%+v: got %+v", tc, got)
			}
		})
	}
}

func TestAGentleStopKeepsTheAnswersInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		got := run(step.With(t.Context(), step.Hint{Stop: stop}), t, 100, time.Hour, func(int, time.Duration) error { return nil })
		if got.answered != 8 || got.calls != 8 || !errors.Is(got.stop, context.DeadlineExceeded) {
			t.Errorf("got %+v", got)
		}
	})
}
