package rag

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/seawall-go/seawall"
)

// nameLimit adds, to the error of a stage that ran out of time, which limit to raise.
func nameLimit(ctx context.Context, err error, name string, limit time.Duration, start time.Time) error {
	deadline, ok := ctx.Deadline()
	if !ok || !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if limit == seawall.Off || deadline.Sub(start) < limit {
		name = "TotalTimeout, or the caller's deadline,"
	}
	return fmt.Errorf("%w; it had %v, so raise Options.%s to allow longer", err, deadline.Sub(start).Round(time.Millisecond), name)
}

// addCause puts a stage's error before those of the earlier stages.
func (a *Answer) addCause(stage string, err error) {
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, seawall.ErrTimeout) {
		err = fmt.Errorf("%w: %w", seawall.ErrTimeout, err)
	}
	err = fmt.Errorf("rag: %s: %w", stage, err)
	if a.Cause != nil {
		err = errors.Join(err, a.Cause)
	}
	a.Cause = err
}

func within(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == seawall.Off {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}

// optional returns the context of a stage that the answer can do without. It gets
// at most half of the time left, so that it cannot starve the stages after it.
func optional(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancelHalf := early(ctx, 2, math.MaxInt64)
	ctx, cancel := within(ctx, d)
	return ctx, func() {
		cancel()
		cancelHalf()
	}
}

// expired is ctx.Err, without waiting for the deadline's timer to fire.
func expired(ctx context.Context) error {
	err := ctx.Err()
	if deadline, ok := ctx.Deadline(); err == nil && ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return err
}

// early returns a context that ends before ctx's deadline by 1/share of the time
// left, or by most if that is less, so that the caller can still use a result.
func early(ctx context.Context, share int, most time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/time.Duration(share), most)))
}
