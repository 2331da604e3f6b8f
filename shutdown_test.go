package seawall_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestShutdownLetsCallsFinishAndRefusesNewOnes(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, srv := connect(t, seawalltest.Options{ChunkDelay: 5 * time.Second}, limited(1, 0))
		srv.Script(seawalltest.Reply{Status: 500})
		errs := together(5, func(i int) error { // backing off, in flight, queued, Shutdown and late
			time.Sleep(time.Duration(i) * 90 * time.Millisecond)
			if i == 3 {
				defer wantIdle(t, c)
				return c.Shutdown(t.Context())
			}
			_, err := call(t.Context(), c, ask("one two three"))
			return err
		})
		if matching(errs[:4], nil) != 4 || !errors.Is(errs[4], seawall.ErrClosed) {
			t.Error(errs)
		}
		if err := c.Shutdown(within(t, 0)); err != nil {
			t.Errorf("a second Shutdown: %v", err)
		}
	})
}

func TestShutdownClosesWhenItsContextEnds(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		c, _ := connect(t, seawalltest.Options{Delay: 20 * time.Second})
		start := time.Now()
		errs := together(2, func(i int) error {
			if i == 0 {
				_, err := call(t.Context(), c, ask("hi"))
				return err
			}
			time.Sleep(time.Second)
			return c.Shutdown(within(t, time.Second))
		})
		if !errors.Is(errs[0], seawall.ErrClosed) || !errors.Is(errs[1], context.DeadlineExceeded) {
			t.Error(errs)
		}
		wantElapsed(t, start, 2*time.Second, 2*time.Second)
	})
}

func TestShutdownWaitsForEveryBatchOfAnEmbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{Delay: time.Second}, seawall.WithEmbedBatchSize(1))
		errs := together(2, func(i int) error {
			if i == 0 {
				_, err := c.Embed(t.Context(), seawall.EmbedRequest{Input: slices.Repeat([]string{"text"}, 20)})
				return err
			}
			time.Sleep(time.Millisecond)
			return c.Shutdown(t.Context())
		})
		if matching(errs, nil) != 2 || srv.Stats().Requests != 20 {
			t.Errorf("%v after %d requests", errs, srv.Stats().Requests)
		}
		wantKind(t, c.Health(t.Context()), seawall.ErrClosed)
	})
}

// A program flushes its telemetry next, and exits.
func TestShutdownWaitsUntilTheLastCallIsReported(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		var reported atomic.Bool
		c, _ := connect(t, oneSecond, seawall.WithObserver(seawall.Observer{CallDone: func(context.Context, seawall.CallEvent) {
			time.Sleep(time.Millisecond)
			reported.Store(true)
		}}))
		errs := together(2, func(i int) error {
			if i == 0 {
				_, err := call(t.Context(), c, ask("hi"))
				return err
			}
			time.Sleep(time.Millisecond)
			err := c.Shutdown(t.Context())
			if !reported.Load() {
				t.Error("Shutdown returned before CallDone did")
			}
			return err
		})
		if matching(errs, nil) != 2 {
			t.Error(errs)
		}
	})
}
