package seawall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/bedrock"
)

// relay is the body that Transport hands over while its attempt is still open. It
// passes on a stream's bytes as they came, but only those of events that have
// been checked.
type relay struct {
	attempt    *attempt
	events     *streamReader     // nil for a body that is passed on as it comes
	frames     *bedrock.Follower // unless nil, it watches such a body
	background bool              // the answer is made to its end, even if it is not read
	stop       func() bool

	mu    sync.Mutex // held while reading, which cancellation ends
	held  bytes.Buffer
	ready int   // how much of held may be passed on
	err   error // what Read returns after that
}

// recorder reads the attempt's body into what the relay holds.
type recorder struct{ *relay }

func (r recorder) Read(p []byte) (int, error) {
	if limit := r.attempt.call.client.cfg.maxReply; r.held.Len()-len(p) > limit {
		return 0, tooLarge(limit)
	}
	n, err := r.attempt.Read(p)
	r.held.Write(p[:n])
	return n, err
}

// awaitFirstBytes reads the start of a stream that is not checked.
func (r *relay) awaitFirstBytes() error {
	var first [1]byte
	_, err := io.ReadFull(recorder{r}, first[:])
	if err == io.EOF {
		return fmt.Errorf("%w: the stream had no output", dialect.ErrIncomplete)
	}
	r.ready = r.held.Len()
	r.watch(r.held.Bytes())
	return err
}

// watch notes what the next of Bedrock's frames say of the answer's size.
func (r *relay) watch(p []byte) {
	if r.frames == nil {
		return
	}
	r.frames.Follow(p)
	a := r.attempt
	head := r.frames.Stream.Head()
	a.usage = Usage(r.frames.Stream.Usage())
	a.outputBytes = head.OutputBytes
	a.responseModel = head.Model
}

// unfinished reports whether the answer is known not to have ended.
func (r *relay) unfinished() bool {
	if r.events != nil {
		return !r.events.ended
	}
	return r.frames != nil && r.frames.Unfinished()
}

// advance makes everything up to the next output ready.
func (r *relay) advance() error {
	err := r.events.next()
	switch {
	case errors.Is(err, wire.ErrEmptyAnswer):
		r.events.drain() // the events that close it
		r.events.ended = true
		r.ready = r.held.Len()
	case err != nil:
	case r.events.cut:
		r.ready = wholeEvents(r.held.Bytes())
	default:
		r.ready = r.held.Len() - r.events.src.Buffered()
	}
	return err
}

// wholeEvents returns the length of b without a last event that is unfinished.
func wholeEvents(b []byte) (n int) {
	for _, end := range []string{"\n\n", "\r\n\r\n", "\r\r"} {
		if i := bytes.LastIndex(b, []byte(end)); i >= 0 {
			n = max(n, i+len(end))
		}
	}
	return n
}

// handOver gives the call to the body's reader. If nobody reads or closes it,
// the end of the call's context still frees the slot.
func (r *relay) handOver() io.ReadCloser {
	k := r.attempt.call
	if r.ready > 0 {
		k.firstOutput()
	}
	if r.events == nil {
		k.bePatient() // it may be a feed of events or a silent thought, idle for minutes
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop = context.AfterFunc(k.ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.events != nil && r.events.ended {
			r.end(nil)
		}
		r.end(ended(k.ctx))
	})
	return r
}

func (r *relay) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events != nil {
		r.fill()
	} else if r.ready == 0 {
		return r.readUnchecked(p)
	}
	if r.ready == 0 {
		return 0, r.err
	}
	n := copy(p, r.held.Next(min(len(p), r.ready)))
	r.ready -= n
	return n, nil
}

// fill reads events until some are ready, or the call has ended.
func (r *relay) fill() {
	for r.ready == 0 && r.err == nil && !r.events.ended {
		err := r.advance()
		if err != nil && !r.events.ended {
			r.end(err)
		}
	}
	if r.events.ended {
		r.end(nil) // SDKs stop reading at [DONE], and some never close
	}
}

func (r *relay) readUnchecked(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.attempt.Read(p)
	r.attempt.watchdog.pause()
	r.watch(p[:n])
	switch {
	case err == nil:
	case err != io.EOF: //nolint:errorlint // Read wraps every other
		r.end(err)
	case r.unfinished():
		r.end(fmt.Errorf("%w: the stream had no message_stop event", dialect.ErrIncomplete))
	default:
		r.end(nil)
	}
	return n, r.err
}

// Close ends the call, and a Read that is waiting.
func (r *relay) Close() error {
	r.attempt.cancel(errFinished)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.unfinished() {
		r.end(nil)
	}
	r.end(errFinished)
	return nil
}

// end ends the call, unless it has ended. The caller holds r.mu.
func (r *relay) end(err error) {
	if r.err != nil {
		return
	}
	r.stop()
	a := r.attempt
	if r.background && r.unfinished() {
		a.expectBackgroundAnswer()
	}
	a.finish(err)
	if err != nil {
		r.err = a.call.end(a.failed)
		return
	}
	r.err = io.EOF
	_ = a.call.end(nil) // nil in, nil out
}
