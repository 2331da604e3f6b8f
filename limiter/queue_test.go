package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

type outcome struct {
	limiter.Decision
	err  error
	took time.Duration
}

// join starts a wait and lets it take its place in the queue.
func join(ctx context.Context, q *limiter.Queue, r limiter.Request) <-chan outcome {
	done, start := make(chan outcome, 1), time.Now()
	go func() {
		d, err := q.Wait(ctx, r)
		done <- outcome{d, err, time.Since(start)}
	}()
	synctest.Wait()
	return done
}

// exhausted returns a queue whose empty key has no permits left.
func exhausted(t *testing.T, a algorithm, r limiter.Rate, o limiter.QueueOptions) *limiter.Queue {
	t.Helper()
	l := a.must(t, r)
	drain(t, l)
	return limiter.NewQueue(l, o)
}

func TestQueueServesByPriorityThenArrival(t *testing.T) {
	each(t, []algorithm{slidingLog, fixedWindow, tokenBucket, leakyBucket}, func(t *testing.T, a algorithm) {
		q := exhausted(t, a, limiter.PerSecond(1), limiter.QueueOptions{})
		var waits []<-chan outcome
		for _, p := range []limiter.Priority{limiter.Low, limiter.Normal, limiter.Critical, limiter.Normal, limiter.Critical} {
			waits = append(waits, join(t.Context(), q, limiter.Request{Priority: p}))
		}
		var seconds []float64
		for _, w := range waits {
			seconds = append(seconds, (<-w).took.Seconds())
		}
		if want := []float64{5, 3, 1, 4, 2}; !slices.Equal(seconds, want) {
			t.Errorf("served after %v seconds, want %v", seconds, want)
		}
	})
}

func TestQueueDoesNotStarveALargeRequest(t *testing.T) {
	each(t, algorithms, func(t *testing.T, a algorithm) {
		q := limiter.NewQueue(a.must(t, limiter.PerSecond(6000)), limiter.QueueOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				for ctx.Err() == nil {
					_, _ = q.Wait(ctx, limiter.Request{N: 100})
				}
			})
		}
		time.Sleep(1500 * time.Millisecond)
		if got := <-join(ctx, q, limiter.Request{N: 5000}); !got.Allowed || got.took > 2500*time.Millisecond {
			t.Errorf("the large request: %+v", got)
		}
		cancel()
		wg.Wait()
	})
}

// Unlike the error of rate.Limiter.WaitN, this one matches DeadlineExceeded.
func TestQueueRefusesAHopelessWaitAtOnce(t *testing.T) {
	// How long the 26th waiter needs, at 10 a second.
	needs := map[string]time.Duration{"TokenBucket": 2600, "LeakyBucket": 2600, "SlidingLog": 3000, "SlidingWindow": 3000, "FixedWindow": 3000}
	each(t, []algorithm{slidingLog, slidingWindow, fixedWindow, tokenBucket, leakyBucket}, func(t *testing.T, a algorithm) {
		q := exhausted(t, a, limiter.PerSecond(10), limiter.QueueOptions{})
		within := func(d time.Duration, p limiter.Priority) outcome {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			return <-join(ctx, q, limiter.Request{Priority: p})
		}
		if got := within(50*time.Millisecond, limiter.Critical); got.took != 0 || !errors.Is(got.err, context.DeadlineExceeded) {
			t.Errorf("alone: %+v", got)
		}
		for range 25 {
			join(t.Context(), q, limiter.Request{})
		}
		need := needs[a.name] * time.Millisecond
		got := within(need-time.Millisecond, limiter.Normal)
		if got.took != 0 || !errors.Is(got.err, limiter.ErrTooLate) || got.RetryAfter != need || got.Limit != 10 {
			t.Errorf("with just too little time: %+v", got)
		}
		if got = within(need+time.Millisecond, limiter.Normal); !got.Allowed || got.took != need {
			t.Errorf("with just enough time: %+v", got)
		}
	})
}

func TestQueueMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := exhausted(t, slidingLog, limiter.PerSecond(1), limiter.QueueOptions{MaxWait: time.Second})
		first := join(t.Context(), q, limiter.Request{})
		if got := <-join(t.Context(), q, limiter.Request{}); got.took != 0 || !errors.Is(got.err, limiter.ErrTooLate) {
			t.Errorf("a wait of 2 s: %+v", got)
		}
		if got := <-first; !got.Allowed {
			t.Errorf("a wait of 1 s: %+v", got)
		}
	})
}

func TestQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := exhausted(t, slidingLog, limiter.PerSecond(1), limiter.QueueOptions{Size: 2, Total: 3})
		wait := func(key string, p limiter.Priority) <-chan outcome {
			return join(t.Context(), q, limiter.Request{Key: key, Priority: p})
		}
		full := func(who string, w <-chan outcome) {
			if got := <-w; got.took != 0 || !errors.Is(got.err, limiter.ErrQueueFull) {
				t.Errorf("%s: %+v", who, got)
			}
		}
		wait("", limiter.Normal)
		low := wait("", limiter.Low)
		full("past Size", wait("", limiter.Low))
		wait("", limiter.Critical)
		full("the lowest, once a higher one came", low)

		<-wait("b", limiter.Normal)
		wait("b", limiter.Normal)
		full("past Total", wait("b", limiter.Normal))
		if got := <-wait("c", limiter.Normal); !got.Allowed || got.took != 0 {
			t.Errorf("a key that need not wait: %+v", got)
		}
		if q.Len("") != 2 || q.Len("b") != 1 || q.Len("c") != 0 {
			t.Errorf("lengths %d, %d and %d", q.Len(""), q.Len("b"), q.Len("c"))
		}
	})
}

func TestQueueCancellationChargesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := exhausted(t, slidingLog, limiter.PerSecond(5), limiter.QueueOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		first, second := join(ctx, q, limiter.Request{N: 5}), join(t.Context(), q, limiter.Request{N: 5})
		cancel()
		if got := <-first; got.Allowed || !errors.Is(got.err, context.Canceled) {
			t.Errorf("cancelled: %+v", got)
		}
		if got := <-second; !got.Allowed || got.took != time.Second {
			t.Errorf("next in line: %+v", got)
		}
	})
}

func TestQueueRefusesAnOversizedRequestBehindOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := exhausted(t, slidingLog, limiter.PerSecond(5), limiter.QueueOptions{})
		join(t.Context(), q, limiter.Request{})
		if got := <-join(t.Context(), q, limiter.Request{N: 6}); got.took != 0 || !errors.Is(got.err, limiter.ErrTooLarge) {
			t.Errorf("%+v", got)
		}
	})
}

func TestQueueHandsARefundOnAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := limiter.NewQueue(slidingLog.must(t, limiter.PerMinute(10)), limiter.QueueOptions{})
		r := limiter.Request{N: 6}
		first := <-join(t.Context(), q, r)
		second := join(t.Context(), q, r)
		if err := q.Settle(t.Context(), r, first.Decision, 4); err != nil {
			t.Fatal(err)
		}
		if got := <-second; !got.Allowed || got.took != 0 {
			t.Errorf("%+v", got)
		}
	})
}

// opensAt is a limiter from outside that says no more than it must.
type opensAt time.Time

func (o opensAt) Allow(context.Context, limiter.Request) (limiter.Decision, error) {
	return limiter.Decision{Allowed: !time.Now().Before(time.Time(o))}, nil
}

func TestQueueOverAnyLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := limiter.NewQueue(opensAt(time.Now().Add(time.Second)), limiter.QueueOptions{})
		got := <-join(t.Context(), q, limiter.Request{})
		if !got.Allowed || got.took != time.Second {
			t.Errorf("%+v", got)
		}
		if err := q.Settle(t.Context(), limiter.Request{}, got.Decision, 0); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("Settle: %v", err)
		}
	})
}

func TestQueueBadSettings(t *testing.T) {
	for _, o := range []limiter.QueueOptions{{Size: -2}, {Total: -2}, {MaxWait: -time.Second}} {
		t.Run(fmt.Sprint(o), func(t *testing.T) {
			if _, err := limiter.NewQueue(opensAt{}, o).Wait(t.Context(), limiter.Request{}); !errors.Is(err, limiter.ErrInvalid) {
				t.Error(err)
			}
		})
	}
}

func TestQueueWithoutRoomStillAdmitsWhatFits(t *testing.T) {
	for _, o := range []limiter.QueueOptions{{Size: -1}, {Total: -1}, {Size: -1, Total: 100}, {Size: 100, Total: -1}} {
		l, err := limiter.NewSlidingLog(limiter.PerMinute(1))
		if err != nil {
			t.Fatal(err)
		}
		q := limiter.NewQueue(l, o)
		for _, want := range []error{nil, limiter.ErrQueueFull} {
			if _, err := q.Wait(t.Context(), limiter.Request{}); !errors.Is(err, want) {
				t.Errorf("%+v: got %v, want %v", o, err, want)
			}
		}
	}
}

func TestPriorityNames(t *testing.T) {
	if got := fmt.Sprint(limiter.Low, limiter.Priority(0), limiter.Critical); got != "low normal critical" {
		t.Errorf("got %q", got)
	}
}
