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

// longestThought replaces the default read timeout while a model reasons in silence.
const longestThought = 5 * time.Minute

// A streamReader reads a streamed reply, for the typed calls and Transport alike.
type streamReader struct {
	attempt  *attempt
	src      *bufio.Reader
	frames   *sse.Reader
	stream   wire.Stream
	deltas   []wire.Delta // what the latest next produced
	ended    bool         // the answer is whole
	cut      bool         // but its body broke off after that
	thinking bool         // the model has begun to reason, and shown nothing since
}

// newStreamReader reads a's reply from r, which is a or a recorder over it.
func newStreamReader(a *attempt, r io.Reader, stream wire.Stream) *streamReader {
	src := bufio.NewReader(r)
	return &streamReader{attempt: a, src: src, frames: sse.NewReader(src, a.call.client.cfg.maxReply), stream: stream}
}

// isStream reports whether the reply is a stream. Some servers answer a request
// for one with plain JSON or a web page, and some mislabel a real one.
func (s *streamReader) isStream() (bool, error) {
	if strings.HasPrefix(s.attempt.reply.Header.Get("Content-Type"), "text/event-stream") {
		return true, nil
	}
	for {
		b, err := s.src.Peek(1)
		if err == io.EOF {
			return true, nil
		} else if err != nil {
			return false, err
		}
		if strings.IndexByte(" \t\r\n\ufeff", b[0]) < 0 {
			return strings.IndexByte(":deir", b[0]) >= 0, nil // a comment, data, event, error, id or retry
		}
		_, _ = s.src.Discard(1) // it is buffered
	}
}

// next reads up to the next output, or to the end of a whole answer.
func (s *streamReader) next() error {
	a := s.attempt
	for {
		if err := a.ctx.Err(); err != nil {
			return s.end(err)
		}
		event, err := s.frames.Next()
		if errors.Is(err, sse.ErrTooLarge) {
			return err
		} else if err != nil {
			return s.end(err)
		}
		output, last, err := s.stream.Event(event)
		a.usage = Usage(s.stream.Usage())
		switch {
		case errors.Is(err, dialect.ErrIncomplete):
			return s.end(err)
		case err != nil:
			return err
		case last:
			return s.end(nil)
		case output:
			return s.noteOutput()
		case a.call.defaultGaps() && !s.thinking && wire.BeginsThinking(event.Data):
			s.thinking = true
			a.watchdog.allow(longestThought)
		}
	}
}

// defaultGaps reports whether the user has set no limit on a stream's silences.
func (k *call) defaultGaps() bool { return k.defaultRead && k.options.Timeouts.FirstToken == 0 }

func (s *streamReader) noteOutput() error {
	a := s.attempt
	gap := a.watchdog.pause()
	s.deltas = s.stream.Take()
	a.outputs++
	head := s.stream.Head()
	a.outputBytes = head.OutputBytes
	a.responseModel = head.Model
	if s.thinking {
		s.thinking = false
		return nil // one long thought is no drip
	}
	a.noteProgress(gap)
	a.loadProgressed()
	return a.checkDrip(gap)
}

// end judges a stream that has stopped for the given reason, nil for its last
// event. Once the answer is whole, how the body ends no longer matters.
func (s *streamReader) end(reason error) error {
	clean := reason == nil || reason == io.EOF //nolint:errorlint // Read wraps every other
	if err := s.stream.End(); err != nil {
		if clean {
			return err
		}
		return reason
	}
	s.deltas = s.stream.Take()
	s.ended = true
	s.cut = !clean
	if reason == nil {
		s.drain()
	}
	return nil
}

// drain reads what is left of a body after its last event, if that comes at once.
func (s *streamReader) drain() {
	s.attempt.watchdog.pause()
	s.attempt.watchdog.resumeFor(drainTime)
	_, _ = s.src.Discard(64 << 10) // failing costs only the connection
}
