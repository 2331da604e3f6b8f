package seawalltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
)

// Transport returns a transport that hands every request to s in memory,
// whatever its host. It fails as a network would, and bodies obey their
// request's context. It makes no connections, so it reports nothing to httptrace.
func (s *Server) Transport() http.RoundTripper { return transport{s} }

type transport struct{ s *Server }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	c := readCall(r)
	if r.Context().Err() != nil {
		return nil, context.Cause(r.Context())
	}
	leave, ok := t.s.enter()
	if !ok {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	p := &pipe{client: r.Context(), leave: leave, resp: make(chan *http.Response, 1), data: make(chan string, pipeBuffer)}
	p.open, p.hangUp = context.WithCancelCause(r.Context())
	go func() {
		defer t.s.running.Done()
		defer context.AfterFunc(t.s.closed, func() { p.hangUp(errReset) })()
		p.finish(t.s.serve(p.open, c, p, leave))
	}()

	select {
	case resp, ok := <-p.resp:
		if ok {
			resp.Request = r
			return resp, nil
		}
	case <-r.Context().Done():
	}
	_ = p.Close() // never fails
	if r.Context().Err() != nil {
		return nil, context.Cause(r.Context())
	}
	return nil, p.end
}

// pipeBuffer is how many writes the server may be ahead of its client.
const pipeBuffer = 64

// A pipe is the server's wire and the client's response body.
type pipe struct {
	client context.Context // the request's
	open   context.Context // also ends when either side hangs up
	hangUp context.CancelCauseFunc
	leave  func()

	resp   chan *http.Response
	data   chan string
	end    error // set before resp and data are closed
	unread string
}

func (p *pipe) head(status int, header http.Header) {
	length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	if err != nil {
		length = -1
	}
	p.resp <- &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, ContentLength: length, Body: p,
	}
}

func (p *pipe) write(data string) error {
	select {
	case p.data <- data:
		return nil
	case <-p.open.Done():
		return p.open.Err()
	}
}

// finish ends the reply with the error that a socket would give.
func (p *pipe) finish(err error) {
	switch {
	case err == nil:
		p.end = io.EOF
	case errors.Is(err, errCut):
		p.end = io.ErrUnexpectedEOF
	default:
		p.end = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	}
	close(p.resp)
	close(p.data)
}

func (p *pipe) Read(b []byte) (int, error) {
	for {
		if p.client.Err() != nil {
			p.leave()
			return 0, context.Cause(p.client)
		}
		if errors.Is(context.Cause(p.open), http.ErrBodyReadAfterClose) {
			return 0, http.ErrBodyReadAfterClose
		}
		if p.unread != "" {
			n := copy(b, p.unread)
			p.unread = p.unread[n:]
			return n, nil
		}
		// The server closes data as soon as either side hangs up.
		var more bool
		if p.unread, more = <-p.data; !more && p.client.Err() == nil {
			return 0, p.end
		}
	}
}

func (p *pipe) Close() error {
	p.hangUp(http.ErrBodyReadAfterClose)
	p.leave()
	return nil
}
