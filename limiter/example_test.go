package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

func Example() {
	ctx := context.Background()
	l, err := limiter.NewSlidingLog(limiter.PerMinute(1000))
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		d, err := l.Allow(ctx, limiter.Request{Key: "tenant-7", N: 600})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 400 0s
	// false 400 1m0s
}

func ExampleSettler() {
	ctx := context.Background()
	l, _ := limiter.NewSlidingLog(limiter.PerMinute(1000))

	estimate := limiter.Request{N: 900}
	d, _ := l.Allow(ctx, estimate)
	// The work turns out to cost 250.
	if err := l.Settle(ctx, estimate, d, 250); err != nil {
		log.Fatal(err)
	}

	d, _ = l.Allow(ctx, limiter.Request{N: 700})
	fmt.Println(d.Allowed, d.Remaining)
	// Output: true 50
}

func ExampleWithWarmUp() {
	l, _ := limiter.NewTokenBucket(limiter.PerSecond(100), limiter.WithWarmUp(time.Hour))
	d, _ := l.Allow(context.Background(), limiter.Request{})
	fmt.Println(d.Limit)
	// Output: 33
}

func ExampleQueue() {
	l, _ := limiter.NewLeakyBucket(limiter.PerMinute(1))
	q := limiter.NewQueue(l, limiter.QueueOptions{MaxWait: 5 * time.Second})

	for range 2 {
		d, err := q.Wait(context.Background(), limiter.Request{Priority: limiter.Critical})
		if errors.Is(err, limiter.ErrTooLate) {
			fmt.Println("come back in", d.RetryAfter.Round(time.Minute))
			continue
		}
		fmt.Println(d.Allowed, err)
	}
	// Output:
	// true <nil>
	// come back in 1m0s
}

func ExampleAdaptive() {
	work := func() {}

	// At most 500 a second, and fewer if that is what keeps latency at 200 ms.
	l, err := limiter.NewAdaptive(limiter.PerSecond(500), limiter.AdaptiveOptions{Target: 0.2})
	if err != nil {
		log.Fatal(err)
	}
	if d, _ := l.Allow(context.Background(), limiter.Request{}); d.Allowed {
		start := time.Now()
		work()
		l.Observe(time.Since(start).Seconds())
	}

	fmt.Println(l.Rate())
	// Output: 500 per 1s
}
