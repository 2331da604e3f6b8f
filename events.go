package seawall

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/sse"
	"github.com/seawall-go/seawall/internal/wire"
)

// drainTime is how long the end of a body is awaited after its last event. A body
// that is not read to its end costs the connection.
const drainTime = 100 * time.Millisecond

// events reads a streamed reply, for the typed calls and Transport alike.
type events struct {
	attempt *attempt
	src     *bufio.Reader
	frames  *sse.Reader
	stream  wire.Stream
	deltas  []wire.Delta // what the latest next produced
	ended   bool         // the answer is whole
	cut     bool         // but its body broke off after that
}

// newEvents reads a's reply from r, which is a or a recorder over it.
func newEvents(a *attempt, r io.Reader, stream wire.Stream) *events {
	src := bufio.NewReader(r)
	return &events{attempt: a, src: src, frames: sse.NewReader(src, a.call.client.cfg.maxReply), stream: stream}
}

// isStream reports whether the reply is a stream. Some servers answer a request
// for one with plain JSON or a web page, and some mislabel a real one.
func (e *events) isStream() (bool, error) {
	if strings.HasPrefix(e.attempt.reply.Header.Get("Content-Type"), "text/event-stream") {
		return true, nil
	}
	for {
		b, err := e.src.Peek(1)
		if err == io.EOF {
			return true, nil
		} else if err != nil {
			return false, err
		}
		if strings.IndexByte(" \t\r\n\ufeff", b[0]) < 0 {
			return strings.IndexByte(":deir", b[0]) >= 0, nil // a comment, data, event, error, id or retry
		}
		_, _ = e.src.Discard(1) // it is buffered
	}
}

// next reads up to the next output, or to the end of a whole answer.
func (e *events) next() error {
	a := e.attempt
	for {
		if err := a.ctx.Err(); err != nil {
			return e.end(err)
		}
		event, err := e.frames.Next()
		if errors.Is(err, sse.ErrTooLarge) {
			return err
		} else if err != nil {
			return e.end(err)
		}
		output, last, err := e.stream.Event(event)
		a.usage = Usage(e.stream.Usage())
		switch {
		case errors.Is(err, dialect.ErrIncomplete):
			return e.end(err)
		case err != nil:
			return err
		case last:
			return e.end(nil)
		case output:
			a.watchdog.rest()
			e.deltas = e.stream.Take()
			return nil
		}
	}
}

// end judges a stream that has stopped for the given reason, nil for its last
// event. Once the answer is whole, how the body ends no longer matters.
func (e *events) end(reason error) error {
	clean := reason == nil || reason == io.EOF //nolint:errorlint // Read wraps every other
	if err := e.stream.End(); err != nil {
		if clean {
			return err
		}
		return reason
	}
	e.deltas = e.stream.Take()
	e.ended, e.cut = true, !clean
	if reason == nil {
		e.attempt.watchdog.rest()
		e.attempt.watchdog.watchFor(drainTime)
		_, _ = e.src.Discard(64 << 10) // only to keep the connection
	}
	return nil
}
