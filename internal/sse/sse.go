// Package sse splits a server-sent event stream into events.
//
// It departs from the standard where a strict reader would lose a failure: a
// field named "error" and a bare JSON line are events too, and so is a last
// event that lacks its closing blank line.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// ErrTooLarge means that one event passed the reader's size limit.
var ErrTooLarge = errors.New("event too large")

// Event is one event that has data.
type Event struct {
	// Data is valid until the next call to Next.
	Data []byte
	// Error says that the server labelled the event as an error.
	Error bool
	// Unterminated says that the stream ended inside the event, so Data may be cut.
	Unterminated bool
}

// A Reader reads events from one stream.
type Reader struct {
	src     *bufio.Reader
	limit   int
	long    []byte // a line that spans reads
	data    []byte
	afterCR bool
	started bool
}

// NewReader returns a Reader that refuses events of more than limit bytes. It
// takes from src no more than the events that it returns.
func NewReader(src *bufio.Reader, limit int) *Reader {
	return &Reader{src: src, limit: limit}
}

// Next returns the next event, passing over comments and events without data.
// At the end of the stream it returns io.EOF.
func (r *Reader) Next() (Event, error) {
	var e Event
	r.data = r.data[:0]
	for {
		line, err := r.line()
		if err != nil && !errors.Is(err, io.EOF) {
			return Event{}, err
		}
		if !r.started {
			r.started = true
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		r.field(line, &e)
		if len(r.data) > r.limit {
			return Event{}, ErrTooLarge
		}
		if len(line) > 0 && err == nil {
			continue
		}
		if e.Data = bytes.TrimSpace(r.data); len(e.Data) > 0 || e.Error {
			e.Unterminated = err != nil
			return e, nil
		}
		if err != nil {
			return Event{}, err
		}
		r.data = r.data[:0]
	}
}

func (r *Reader) field(line []byte, e *Event) {
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch {
	case string(name) == "data":
	case string(name) == "error":
		e.Error = true
	case len(line) > 0 && line[0] == '{':
		value = line
	case string(name) == "event":
		e.Error = e.Error || string(value) == "error"
		return
	default:
		return
	}
	if len(r.data) > 0 {
		r.data = append(r.data, '\n')
	}
	r.data = append(r.data, value...)
}

// line returns the next line, which ends in LF, CRLF or CR. With an error it
// returns what there was of the line.
func (r *Reader) line() ([]byte, error) {
	const longestName = len("error: ")
	r.long = r.long[:0]
	for {
		if _, err := r.src.Peek(1); err != nil {
			return r.long, err
		}
		buf, _ := r.src.Peek(r.src.Buffered())
		if r.afterCR {
			r.afterCR = false
			if buf[0] == '\n' {
				_, _ = r.src.Discard(1)
				continue
			}
		}
		end := lineEnd(buf)
		if len(r.long)+end-longestName > r.limit {
			return nil, ErrTooLarge
		}
		if end == len(buf) {
			r.long = append(r.long, buf...)
			_, _ = r.src.Discard(end)
			continue
		}
		used := end + 1
		if buf[end] == '\r' {
			if r.afterCR = used == len(buf); !r.afterCR && buf[used] == '\n' {
				used++
			}
		}
		_, _ = r.src.Discard(used)
		if len(r.long) == 0 {
			return buf[:end], nil
		}
		r.long = append(r.long, buf[:end]...)
		return r.long, nil
	}
}

// lineEnd returns the index of the first CR or LF, or len(b).
func lineEnd(b []byte) int {
	for _, c := range [...]byte{'\n', '\r'} {
		if i := bytes.IndexByte(b, c); i >= 0 {
			b = b[:i]
		}
	}
	return len(b)
}
