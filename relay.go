package seawall

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
	"github.com/seawall-go/seawall/internal/wire/responses"
)

// relay is the body that Transport hands over while its attempt is still open. It
// passes on a stream's bytes as they came, but only those of events that have
// been checked.
type relay struct {
	attempt *attempt
	events  *streamReader // nil for a body that is not checked
	stop    func() bool

	mu    sync.Mutex // held while reading, which cancellation ends
	held  bytes.Buffer
	ready int   // how much of held may be passed on
	err   error // what Read returns after that
}

// relayed is an accepted reply: its whole body, or one that is still coming.
type relayed struct {
	whole []byte
	open  *relay
}

// acceptOther accepts a reply on its headers.
func acceptOther(a *attempt) (relayed, error) {
	return relayed{open: &relay{attempt: a}}, nil
}

// acceptRelayed reads a whole reply, or a stream up to its first output.
func acceptRelayed(a *attempt, choices int) (relayed, error) {
	k := a.call
	if a.reply.StatusCode/100 != 2 || a.reply.StatusCode == http.StatusNoContent {
		return acceptOther(a)
	}
	if !k.info.Stream {
		body, err := a.readAll(a)
		return a.inspect(body, err)
	}

	stream := checkerFor(k.info.Operation).NewStream(wire.StreamOptions{Relayed: true, Choices: choices, Limit: k.client.cfg.maxReply})
	r := &relay{attempt: a}
	r.events = newStreamReader(a, recorder{r}, stream)
	streamed, err := r.events.isStream()
	if err != nil {
		return relayed{}, err
	}
	if !streamed {
		_, err := io.Copy(io.Discard, r.events.src) // the recorder keeps it
		return a.inspect(r.held.Bytes(), err)
	}
	return relayed{open: r}, r.advance()
}

func checkerFor(operation string) wire.Checker {
	if operation == "responses" {
		return responses.Protocol{}
	}
	return chat.Protocol{}
}

func (a *attempt) inspect(body []byte, err error) (relayed, error) {
	if err != nil {
		return relayed{}, err
	}
	usage, err := checkerFor(a.call.info.Operation).Inspect(body)
	a.usage = Usage(usage)
	return relayed{whole: body}, err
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

// advance makes everything up to the next output ready.
func (r *relay) advance() error {
	if err := r.events.next(); err != nil {
		return err
	}
	if r.ready = r.held.Len() - r.events.src.Buffered(); r.events.cut {
		r.ready = wholeEvents(r.held.Bytes())
	}
	return nil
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

// open hands the call over to the body's reader. If nobody reads or closes it,
// the end of the call's context still frees the slot.
func (r *relay) open() io.ReadCloser {
	k := r.attempt.call
	if r.events != nil {
		k.firstOutput()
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
	if r.events == nil {
		return r.readUnchecked(p)
	}
	for r.ready == 0 && r.err == nil {
		if r.events.ended {
			r.end(nil)
		} else if err := r.advance(); err != nil {
			r.end(err)
		}
	}
	if r.events.ended {
		r.end(nil) // SDKs stop reading at [DONE], and some never close
	}
	if r.ready == 0 {
		return 0, r.err
	}
	n := copy(p, r.held.Next(min(len(p), r.ready)))
	r.ready -= n
	return n, nil
}

func (r *relay) readUnchecked(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.attempt.Read(p)
	r.attempt.watchdog.pause()
	if err == io.EOF { //nolint:errorlint // Read wraps every other
		r.end(nil)
	} else if err != nil {
		r.end(err)
	}
	return n, r.err
}

// Close ends the call, and a Read that is waiting.
func (r *relay) Close() error {
	r.attempt.cancel(errFinished)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events == nil || r.events.ended {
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
	if a.finish(err); err != nil {
		r.err = a.call.end(a.failed)
		return
	}
	r.err = io.EOF
	_ = a.call.end(nil) // nil in, nil out
}

// onceCloser lets both RoundTrip and the transport under it close a body.
type onceCloser struct {
	io.ReadCloser
	once sync.Once
}

func (c *onceCloser) Close() (err error) {
	c.once.Do(func() { err = c.ReadCloser.Close() })
	return err
}
