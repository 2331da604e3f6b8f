package seawall_test

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/internal/step"
	"github.com/seawall-go/seawall/seawalltest"
)

// batchRows yields the prompts "0" to "n-1", or endlessly if n is negative.
func batchRows(n int) iter.Seq[seawall.ChatRequest] {
	return func(yield func(seawall.ChatRequest) bool) {
		for i := 0; i != n && yield(ask(strconv.Itoa(i))); i++ { //nolint:revive // the condition does the work
		}
	}
}

func batchRowOf(req seawall.ChatRequest) int {
	n, _ := strconv.Atoi(req.Messages[0].Content)
	return n
}

// batchFunc is a Chatter that echoes after a second, unless fail gives an error.
func batchFunc(fail func(row int) error) seawall.ChatFunc {
	return func(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
		if err := fail(batchRowOf(req)); err != nil {
			return nil, err
		}
		select {
		case <-time.After(time.Second):
			return &seawall.ChatResponse{Choices: []seawall.Choice{{Message: req.Messages[0]}}}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

type batchTally struct {
	answered, stopped int
	failed            map[int]error
	stop              error
	took              time.Duration
}

// runBatch checks what holds for every batch: each row taken has one result, with
// its own answer, in order if that was asked for.
func runBatch(ctx context.Context, t *testing.T, c seawall.Chatter, n int, o seawall.BatchOptions) batchTally {
	t.Helper()
	got, seen, start := batchTally{failed: map[int]error{}}, map[int]bool{}, time.Now()
	for r := range seawall.Batch(ctx, c, batchRows(n), o) {
		if seen[r.Index] || o.Ordered && r.Index != len(seen) || batchRowOf(r.Request) != r.Index {
			t.Fatalf("result %d is for row %d, with request %d", len(seen), r.Index, batchRowOf(r.Request))
		}
		switch seen[r.Index] = true; {
		case errors.Is(r.Err, seawall.ErrBatchStopped):
			got.stopped, got.stop = got.stopped+1, r.Err
		case r.Err != nil:
			got.failed[r.Index] = r.Err
		case strings.TrimPrefix(r.Response.Text(), "You said: ") != strconv.Itoa(r.Index):
			t.Fatalf("row %d has the answer %q", r.Index, r.Response.Text())
		default:
			got.answered++
		}
	}
	for i := range len(seen) {
		if !seen[i] {
			t.Fatalf("row %d has no result", i)
		}
	}
	if got.stopped == 0 && len(seen) != n {
		t.Fatalf("%d results of %d, and none says that the batch stopped", len(seen), n)
	}
	got.took = time.Since(start)
	return got
}

// batchStatuses answers each row with the status that f gives.
func batchStatuses(f func(row int) int) seawalltest.Options {
	return seawalltest.Options{Delay: time.Second, Answer: func(r seawalltest.Request) seawalltest.Reply {
		row, _ := strconv.Atoi(r.Prompt)
		return seawalltest.Reply{Status: f(row)}
	}}
}

func batchModes(t *testing.T, name string, f func(*testing.T, seawall.BatchOptions)) {
	t.Helper()
	for mode, o := range map[string]seawall.BatchOptions{"default": {}, "ordered": {Ordered: true, Workers: 4}, "one worker": {Workers: 1}} {
		virtual(t, name+"/"+mode, func(t *testing.T) { f(t, o) })
	}
}

func TestBatchKeepsEveryWorkerBusy(t *testing.T) {
	for _, limit := range []int{0, 120} {
		virtual(t, strconv.Itoa(limit), func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{Delay: time.Second}, seawall.WithConcurrency(seawall.Concurrency{Limit: limit}))
			workers := max(limit, 50)
			got := runBatch(t.Context(), t, c, 10*workers, seawall.BatchOptions{})
			if peak := srv.Stats().PeakInFlight; got.answered != 10*workers || got.took != 10*time.Second || peak != workers {
				t.Errorf("got %+v with %d at once, want ten rounds of %d", got, peak, workers)
			}
		})
	}
}

func TestBatchHoldsABoundedNumberOfRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		c := batchFunc(func(row int) error {
			if calls.Add(1); row == 0 {
				time.Sleep(time.Hour)
			}
			return nil
		})
		for range seawall.Batch(t.Context(), c, batchRows(-1), seawall.BatchOptions{Workers: 3, Ordered: true}) {
			break
		}
		if calls.Load() != 48 {
			t.Errorf("%d rows ran while the first was slow, want 48", calls.Load())
		}
	})
}

func TestBatchWaitsForASlowCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		c, taken := batchFunc(func(int) error { calls.Add(1); return nil }), 0
		for range seawall.Batch(t.Context(), c, batchRows(40), seawall.BatchOptions{Workers: 5}) {
			if time.Sleep(time.Minute); int(calls.Load())-taken > 5 {
				t.Fatalf("%d calls for %d results; a crash would lose more than the workers", calls.Load(), taken)
			}
			taken++
		}
	})
}

func TestBatchDeliversWhileItsSourceBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answered := make(chan struct{})
		reqs := func(yield func(seawall.ChatRequest) bool) {
			req := ask("")
			for i := range 3 {
				req.Messages[0].Content = strconv.Itoa(i)
				yield(req)
				req.Messages[0].Content = "reused"
				<-answered
			}
		}
		var texts []string
		for r := range seawall.Batch(t.Context(), batchFunc(func(int) error { return nil }), reqs, seawall.BatchOptions{}) {
			texts = append(texts, r.Response.Text())
			answered <- struct{}{}
		}
		if got := strings.Join(texts, " "); got != "0 1 2" {
			t.Errorf("got %q", got)
		}
	})
}

func TestBatchLeftEarlyCancelsItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Hour})
		srv.Script(seawalltest.Reply{Delay: time.Second})
		results := seawall.Batch(t.Context(), c, batchRows(-1), seawall.BatchOptions{})
		if synctest.Wait(); srv.Stats().Requests != 0 {
			t.Fatal("requests were sent before the loop")
		}
		start := time.Now()
		for range results {
			break
		}
		if time.Since(start) != time.Second || c.Stats().InFlight != 0 {
			t.Errorf("after %v, %d calls are in flight", time.Since(start), c.Stats().InFlight)
		}
	})
}

func TestBatchBadRowFailsAlone(t *testing.T) {
	for _, status := range []int{400, 403, 404, 500, 503, 504} {
		for _, n := range []int{20, 300} {
			batchModes(t, strconv.Itoa(status)+"/"+strconv.Itoa(n), func(t *testing.T, o seawall.BatchOptions) {
				bad := func(row int) bool { return row%50 == 0 || row == 7 || row == 8 }
				c, srv := connect(t, batchStatuses(func(row int) int { return map[bool]int{true: status}[bad(row)] }))
				got := runBatch(t.Context(), t, c, n, o)
				want := 2 + (n+49)/50
				for row, err := range got.failed {
					if api, ok := errors.AsType[*seawall.APIError](err); !bad(row) || !ok || api.StatusCode != status {
						t.Errorf("row %d: %v", row, err)
					}
				}
				extra := srv.Stats().Requests - (n - want)
				if idle := got.took - time.Duration(n)*time.Second; got.answered != n-want || got.stopped > 0 || extra > 15*want || idle > 4*time.Minute {
					t.Errorf("got %+v, with %d requests for %d bad rows", got, extra, want)
				}
			})
		}
	}
}

// With no later row to show that the provider is up, they look like an outage.
func TestBatchDoesNotWaitOutMaxPauseForItsLastRows(t *testing.T) {
	for _, good := range []int{0, 30} {
		for _, bad := range []int{1, 3, 5} {
			batchModes(t, strconv.Itoa(good)+"+"+strconv.Itoa(bad), func(t *testing.T, o seawall.BatchOptions) {
				c, _ := connect(t, batchStatuses(func(row int) int { return map[bool]int{true: 500}[row >= good] }))
				got := runBatch(t.Context(), t, c, good+bad, o)
				if got.answered != good || len(got.failed) != bad || got.took > 5*time.Minute {
					t.Errorf("got %+v", got)
				}
				for _, err := range got.failed {
					wantKind(t, err, seawall.ErrServer)
				}
			})
		}
	}
}

func TestBatchRidesOutAnOutage(t *testing.T) {
	faults := map[string]seawalltest.Fault{
		"500": {Status: 500}, "503": {Status: 503}, "429": {Status: 429}, "429 with a wait": {Status: 429, RetryAfter: 3 * time.Minute},
		"reset": {Break: seawalltest.Reset}, "stall": {Break: seawalltest.Stall}, "cut": {Break: seawalltest.Cut},
	}
	for name, fault := range faults {
		for _, after := range []time.Duration{0, 2500 * time.Millisecond} {
			batchModes(t, name+" after "+after.String(), func(t *testing.T, o seawall.BatchOptions) {
				c, srv := connect(t, seawalltest.Options{Delay: time.Second, Sigma: 0.3})
				fault.Rate = 1
				time.AfterFunc(after, func() { srv.SetFaults(fault) })
				time.AfterFunc(8*time.Minute, func() { srv.SetFaults() })
				synctest.Wait()
				var pauses []error
				o.OnPause = func(cause error) { pauses = append(pauses, cause) }
				got := runBatch(t.Context(), t, c, 300, o)
				if extra := srv.Stats().Requests - 300; got.answered != 300 || extra > 350 {
					t.Errorf("got %+v with %d extra requests", got, extra)
				}
				if len(pauses) < 2 || pauses[0] == nil || pauses[len(pauses)-1] != nil {
					t.Errorf("OnPause was given %v", pauses)
				}
			})
		}
	}
}

// The client pauses for 2 minutes at most, and rows that wait in it must not go then.
func TestBatchSendsNothingUntilALongWaitIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, seawall.WithConcurrency(seawall.Concurrency{Limit: 2}))
		srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 429, RetryAfter: 5 * time.Minute, Delay: time.Second})
		time.AfterFunc(5*time.Minute, func() { srv.SetFaults() })
		got := runBatch(t.Context(), t, c, 20, seawall.BatchOptions{Workers: 20})
		if refused := srv.Stats().Requests - 20; got.answered != 20 || refused != 2 {
			t.Errorf("got %+v, with %d requests refused", got, refused)
		}
	})
}

func TestBatchWaitsForOneRowWhenTheProviderIsPlainlyDown(t *testing.T) {
	for _, down := range []error{seawall.ErrConnection, seawall.ErrCircuitOpen, seawall.ErrRateLimited, seawall.ErrConnectTimeout} {
		virtual(t, down.Error(), func(t *testing.T) {
			start := time.Now()
			c := batchFunc(func(int) error { return map[bool]error{true: down}[time.Since(start) < 9*time.Minute] })
			if got := runBatch(t.Context(), t, c, 1, seawall.BatchOptions{}); got.answered != 1 || got.took > 9*time.Minute+11*time.Second {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestBatchObeysRetryAfter(t *testing.T) {
	batchModes(t, "", func(t *testing.T, o seawall.BatchOptions) {
		start := time.Now()
		var once sync.Once
		c := batchFunc(func(row int) (err error) {
			if since := time.Since(start); since > 0 && since < 5*time.Minute {
				t.Errorf("row %d was sent after %v", row, since)
			}
			once.Do(func() { err = &seawall.Error{RetryAfter: 5 * time.Minute, Err: seawall.ErrRateLimited} })
			return err
		})
		if got := runBatch(t.Context(), t, c, 100, o); got.answered != 100 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestBatchStops(t *testing.T) {
	broke := seawalltest.Reply{Status: 429, Body: `{"error":{"code":"insufficient_quota","message":"no credit"}}`}
	retired := seawalltest.Reply{Status: 400, Body: `{"error":{"code":"model_decommissioned","message":"use another"}}`}
	for name, tc := range map[string]struct {
		reply       seawalltest.Reply
		kind        error
		least, most time.Duration
	}{
		"wrong key":       {seawalltest.Reply{Status: 401}, seawall.ErrAuth, 0, 0},
		"forbidden":       {seawalltest.Reply{Status: 403}, seawall.ErrAuth, 0, 0},
		"empty account":   {broke, seawall.ErrQuotaExhausted, 0, 0},
		"wrong model":     {seawalltest.Reply{Status: 404}, seawall.ErrBadRequest, 0, 0},
		"retired model":   {retired, seawall.ErrBadRequest, 0, 0},
		"a web page":      {seawalltest.Reply{Body: "<html></html>", Header: http.Header{"Content-Type": {"text/html"}}}, seawall.ErrProtocol, 0, 0},
		"a day's wait":    {seawalltest.Reply{Status: 429, RetryAfter: 24 * time.Hour}, seawall.ErrRateLimited, 0, 0},
		"a long outage":   {seawalltest.Reply{Status: 500}, seawall.ErrServer, 10 * time.Minute, 11 * time.Minute},
		"a long throttle": {seawalltest.Reply{Status: 429}, seawall.ErrRateLimited, 10 * time.Minute, 11 * time.Minute},
	} {
		batchModes(t, name, func(t *testing.T, o seawall.BatchOptions) {
			c, srv := connect(t, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply { return tc.reply }})
			got := runBatch(t.Context(), t, c, -1, o)
			wantKind(t, got.stop, seawall.ErrBatchStopped, tc.kind)
			if n := srv.Stats().Requests; got.took < tc.least || got.took > tc.most || tc.most == 0 && n > 60 {
				t.Errorf("stopped after %v and %d requests", got.took, n)
			}
		})
	}
}

func TestBatchKeepsAnswersInFlightWhenItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := batchFunc(func(row int) error { return map[bool]error{true: seawall.ErrQuotaExhausted}[row >= 3] })
		if got := runBatch(t.Context(), t, c, 100, seawall.BatchOptions{Workers: 4}); got.answered != 3 || len(got.failed) > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestBatchEndsWithItsContext(t *testing.T) {
	for _, limit := range []time.Duration{0, 1500 * time.Millisecond, time.Minute} {
		batchModes(t, limit.String(), func(t *testing.T, o seawall.BatchOptions) {
			c, _ := connect(t, batchStatuses(func(row int) int { return map[bool]int{true: 503}[row >= 200] }))
			got := runBatch(within(t, limit), t, c, -1, o)
			if wantKind(t, got.stop, context.DeadlineExceeded); got.took != limit || len(got.failed) > 0 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestBatchOptions(t *testing.T) {
	down := batchFunc(func(int) error { return seawall.ErrServer })
	for name, o := range map[string]seawall.BatchOptions{"Workers": {Workers: -1}, "MaxPause": {MaxPause: -time.Second}} {
		virtual(t, "bad "+name, func(t *testing.T) {
			if e := wantKind(t, runBatch(t.Context(), t, down, 9, o).stop, seawall.ErrBadRequest); !strings.Contains(e.Error(), name) {
				t.Errorf("%q does not name the option", e)
			}
		})
	}
	virtual(t, "no pause", func(t *testing.T) {
		if got := runBatch(t.Context(), t, down, 99, seawall.BatchOptions{MaxPause: seawall.Off}); len(got.failed) != 99 || got.took != 0 {
			t.Errorf("got %+v", got)
		}
	})
	virtual(t, "a pause too short to judge a row in", func(t *testing.T) {
		c := batchFunc(func(row int) error { return map[bool]error{true: seawall.ErrServer}[row == 99] })
		if got := runBatch(t.Context(), t, c, 100, seawall.BatchOptions{MaxPause: time.Second}); len(got.failed) != 1 {
			t.Errorf("got %+v", got)
		}
	})
}

// Whatever the mix of flakiness, outages and bad rows, just the bad rows fail.
func TestBatchFailsOnlyBadRows(t *testing.T) {
	for seed := range uint64(60) {
		virtual(t, strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			o := seawall.BatchOptions{Workers: 1 + rng.IntN(30), Ordered: rng.IntN(2) == 0}
			const n = 400
			bad := map[int]bool{}
			for range rng.IntN(6) {
				bad[rng.IntN(n)] = true
			}
			flaky := rng.Float64() * 0.25
			from := time.Now().Add(time.Duration(rng.IntN(n/o.Workers)) * time.Second)
			until := from.Add(time.Duration(rng.IntN(400)) * time.Second)
			var mu sync.Mutex
			calls := map[int]uint64{}
			c := batchFunc(func(row int) error {
				if now := time.Now(); now.After(from) && now.Before(until) {
					return seawall.ErrConnection
				}
				mu.Lock()
				defer mu.Unlock()
				// Luck goes by row and try, so that the scheduler cannot change it.
				if calls[row]++; bad[row] || calls[row] < 3 && rand.New(rand.NewPCG(seed+uint64(row)<<8, calls[row])).Float64() < flaky {
					return seawall.ErrServer
				}
				return nil
			})
			got := runBatch(t.Context(), t, c, n, o)
			if got.answered != n-len(bad) || len(got.failed) != len(bad) {
				t.Errorf("with %+v and bad rows %v, got %+v", o, bad, got)
			}
		})
	}
}

func TestBatchIsPatientWithAFlakyProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls [60]atomic.Int32
		c := batchFunc(func(row int) error {
			if needs := map[int]int32{0: 2, 30: 5}[row]; row < len(calls) && calls[row].Add(1) <= needs {
				return seawall.ErrServer
			}
			return nil
		})
		if got := runBatch(t.Context(), t, c, 200, seawall.BatchOptions{Workers: 2}); got.answered != 200 {
			t.Errorf("got %+v, though an earlier row had shown that trying again pays", got)
		}
	})
}

func TestBatchOverAChainStopsOnlyIfEveryStepIsUnusable(t *testing.T) {
	for _, first := range []int{401, 402, 403, 404} {
		batchModes(t, strconv.Itoa(first), func(t *testing.T, o seawall.BatchOptions) {
			broken, _ := connect(t, batchStatuses(func(int) int { return first }))
			picky, _ := connect(t, batchStatuses(func(row int) int { return map[bool]int{true: 400}[row < 10] }))
			got := runBatch(t.Context(), t, fallback.Chain(fallback.Options{}, broken, picky), 100, o)
			if got.answered != 90 || len(got.failed) != 10 {
				t.Errorf("with a step that works, got %+v", got)
			}

			empty, _ := connect(t, batchStatuses(func(int) int { return 402 }))
			got = runBatch(t.Context(), t, fallback.Chain(fallback.Options{}, broken, empty), 1000, o)
			wantKind(t, got.stop, seawall.ErrBatchStopped, seawall.ErrQuotaExhausted)
		})
	}
}

func TestBatchNeverRunsARowAgainAfterItsToolHasRun(t *testing.T) {
	for _, kind := range []error{seawall.ErrServer, seawall.ErrRateLimited, seawall.ErrAuth} {
		batchModes(t, kind.Error(), func(t *testing.T, o seawall.BatchOptions) {
			var runs atomic.Int32
			c := batchFunc(func(row int) error {
				if row != 3 {
					return nil
				}
				runs.Add(1)
				return &seawall.Error{Err: step.Final(kind), RetryAfter: time.Second}
			})
			got := runBatch(t.Context(), t, c, 200, o)
			if runs.Load() != 1 || !errors.Is(got.failed[3], kind) || (got.stopped > 0) != errors.Is(kind, seawall.ErrAuth) {
				t.Errorf("the row ran %d times, and got %+v", runs.Load(), got)
			}
		})
	}
}
