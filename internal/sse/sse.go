// Package sse splits a server-sent event stream into events.
//
// It departs from the standard where a strict reader would lose text or a
// failure: a field named "error" and bare JSON are events too, and an event that
// lacks its closing blank line ends with the stream, or where the next JSON begins.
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

	// A line that turned out to begin the next event, and the error that ended it.
	next    []byte
	nextErr error
}

// NewReader returns a Reader that refuses events of more than limit bytes. It
// takes from src nothing past the blank line that closes an event.
func NewReader(src *bufio.Reader, limit int) *Reader {
	return &Reader{src: src, limit: limit}
}

// Next returns the next event, passing over comments, pings and events without
// data. At the end of the stream it returns io.EOF.
func (r *Reader) Next() (Event, error) {
	for {
		e, ping, err := r.block()
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return Event{}, err
		case e.Error || (len(e.Data) > 0 && !ping):
			e.Unterminated = err != nil
			return e, nil
		case err != nil:
			return Event{}, err
		}
	}
}

// block reads the lines of one event.
func (r *Reader) block() (e Event, ping bool, err error) {
	r.data = r.data[:0]
	bare := false // the event is JSON without a field's name
	for err == nil {
		var line []byte
		line, err = r.line()
		if len(line) == 0 {
			break
		}
		if !r.started {
			r.started = true
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
		case "data", "error":
		case "event":
			e.Error = e.Error || string(value) == "error"
			ping = string(value) == "ping"
			continue
		case "", "id", "retry":
			continue
		default:
			bare = bare || opens(line)
			if !bare {
				continue
			}
			value = line
		}
		// No JSON has a value straight after a closing brace.
		if opens(value) && bytes.HasSuffix(r.data, []byte("}")) {
			r.next = line
			r.nextErr = err
			err = nil
			break
		}
		e.Error = e.Error || string(name) == "error"
		if len(r.data) > 0 {
			r.data = append(r.data, '\n')
		}
		r.data = append(r.data, value...)
		if len(r.data) > r.limit {
			err = ErrTooLarge
		}
	}
	e.Data = bytes.TrimSpace(r.data)
	return e, ping, err
}

func opens(b []byte) bool { return len(b) > 0 && (b[0] == '{' || b[0] == '[') }

// line returns the next line, which ends in LF, CRLF or CR. With an error it
// returns what there was of the line.
func (r *Reader) line() ([]byte, error) {
	const longestName = len("error: ")
	if line := r.next; line != nil {
		r.next = nil
		return line, r.nextErr
	}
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
			r.afterCR = used == len(buf) // its LF may come with the next read
			if !r.afterCR && buf[used] == '\n' {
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

// Begins reports whether body starts as an event stream does, and so is not JSON.
func Begins(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n\ufeff")
	for _, field := range [...]string{"data:", "event:", "id:", "retry:", ":"} {
		if bytes.HasPrefix(body, []byte(field)) {
			return true
		}
	}
	return false
}
