package seawalltest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A wire carries one reply to its client, over a socket or in memory.
type wire interface {
	head(status int, header http.Header)
	write(data string) error
}

// How a reply ends badly.
var (
	errReset = errors.New("seawalltest: reset")
	errCut   = errors.New("seawalltest: cut")
)

// A generation is the model's work on one answer.
type generation interface {
	// await returns once so many of the answer's tokens are made. It blocks only
	// in wait, and stops at wait's first error.
	await(tokens int, wait waitFunc) error
	// abandon says that nobody waits for the answer any more.
	abandon()
}

// A waitFunc blocks until done is closed or the client leaves.
type waitFunc func(done <-chan struct{}) error

// A pause is the generation of a reply that needs no model, such as an error.
type pause struct{ until time.Time }

func (p pause) await(_ int, wait waitFunc) error { return waitUntil(p.until, wait) }
func (pause) abandon()                           {}

func waitUntil(t time.Time, wait waitFunc) error {
	d := time.Until(t)
	if d <= 0 {
		return nil
	}
	due := make(chan struct{})
	defer time.AfterFunc(d, func() { close(due) }).Stop()
	return wait(due)
}

// A sender writes a reply at its pace.
type sender struct {
	wire
	status    int
	header    http.Header // nil once sent
	stream    bool
	keepAlive time.Duration
	call      *call
	leave     func()
}

func (o *sender) setHeaders(r Reply) {
	o.header.Set("Content-Type", "application/json")
	if o.stream {
		o.header.Set("Content-Type", "text/event-stream")
	}
	if r.RetryAfter > 0 {
		o.header.Set("Retry-After-Ms", strconv.FormatFloat(math.Ceil(float64(r.RetryAfter)/1e6), 'f', 0, 64))
		o.header.Set("Retry-After", wholeSeconds(r.RetryAfter))
	}
	for name, values := range r.Header {
		o.header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
}

func wholeSeconds(d time.Duration) string {
	return strconv.FormatFloat(math.Ceil(d.Seconds()), 'f', 0, 64)
}

// send writes each of b's chunks once g has made its tokens.
func (o *sender) send(ctx context.Context, b body, g generation, fault Break) error {
	pending := b.opening
	if o.keepAlive > 0 {
		o.begin()
		if b.opensAtOnce {
			if err := o.put(pending); err != nil {
				return err
			}
			pending = ""
		}
	}
	switch {
	case fault == Stall:
		return o.wait(ctx, nil)
	case (fault == FailEarly || fault == FailMidway) && !o.stream:
		fault = 0 // the body is the error
	case fault == FailEarly:
		b.chunks = []chunk{{}}
	case fault != 0 && !o.stream:
		b = b.halved()
	}

	wait := func(done <-chan struct{}) error { return o.wait(ctx, done) }
	midway := (len(b.chunks) + 1) / 2
	for i, c := range b.chunks {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := g.await(c.tokens, wait); err != nil {
			return err
		}
		pending += c.data
		breaks := fault != 0 && i+1 == midway
		if i == len(b.chunks)-1 && !breaks {
			break // the last chunk goes out with the closing
		}
		if err := o.put(pending); err != nil {
			return err
		}
		pending = ""
		if !breaks {
			continue
		}
		if fault != Garble {
			return o.breakOff(ctx, fault)
		}
		if err := o.garble(); err != nil {
			return err
		}
	}
	o.leave()
	if o.header != nil && !o.stream {
		o.header.Set("Content-Length", strconv.Itoa(len(pending)))
	}
	return o.put(pending + b.closing)
}

// breakOff ends a reply midway.
func (o *sender) breakOff(ctx context.Context, b Break) error {
	switch b {
	case StallMidway:
		return o.wait(ctx, nil)
	case EndEarly:
		return nil
	case FailEarly, FailMidway:
		return o.put(o.call.streamError())
	}
	return errCut
}

func (o *sender) garble() error {
	if o.stream {
		return o.put("data: {\"choices\":[{\"delta\":{\"cont\n\n")
	}
	return o.put("\x00") // valid nowhere in JSON
}

func (o *sender) begin() {
	if o.header != nil {
		o.head(o.status, o.header)
		o.header = nil
	}
}

func (o *sender) put(data string) error {
	o.begin()
	if data == "" {
		return nil
	}
	return o.write(data)
}

// wait sends keep-alives until done is closed or the client leaves.
func (o *sender) wait(ctx context.Context, done <-chan struct{}) error {
	var tick <-chan time.Time
	filler := "\n"
	if o.stream {
		filler = cmp.Or(o.call.api.ping, ": keep-alive\n\n")
	}
	if o.keepAlive > 0 {
		if err := o.write(""); err != nil { // pushes out the headers
			return err
		}
		t := time.NewTicker(o.keepAlive)
		defer t.Stop()
		tick = t.C
	}
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := o.put(filler); err != nil {
				return err
			}
		}
	}
}
