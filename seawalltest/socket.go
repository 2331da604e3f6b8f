package seawalltest

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
)

// ServeHTTP serves the provider from a server of the caller's, such as an
// httptest.Server with TLS and HTTP/2. Close the provider first, to end stalls.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	leave, ok := s.enter()
	if !ok {
		panic(http.ErrAbortHandler)
	}
	defer s.running.Done()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.closed, cancel)()

	err := s.serve(ctx, readCall(r), socket{w}, leave)
	if err == nil {
		return
	}
	if errors.Is(err, errReset) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			if tcp, ok := conn.(*net.TCPConn); ok {
				_ = tcp.SetLinger(0) // RST in place of FIN; either is a broken connection
			}
			_ = conn.Close()
			return
		}
	}
	panic(http.ErrAbortHandler) // returning would end the body as if it were whole
}

type socket struct{ w http.ResponseWriter }

func (s socket) head(status int, header http.Header) {
	maps.Copy(s.w.Header(), header)
	s.w.WriteHeader(status)
}

func (s socket) write(data string) error {
	if _, err := io.WriteString(s.w, data); err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}
