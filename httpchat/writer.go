package httpchat

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/seawall-go/seawall"
)

// A writer sends JSON or server-sent events to a reader that may be slow.
type writer struct {
	w       http.ResponseWriter
	timeout time.Duration
	abort   func() // ends the call

	streaming bool // the status has been sent
	broken    bool // the reader has left or stalled
}

// write sends data at once.
func (w *writer) write(data []byte) {
	if w.broken {
		return
	}
	control := http.NewResponseController(w.w)
	if w.timeout != seawall.Off {
		// Middleware may hide the deadline. The timer then still ends the call, and so
		// frees its slot, though the write goes on.
		timer := time.AfterFunc(w.timeout, w.abort)
		defer timer.Stop()
		_ = control.SetWriteDeadline(time.Now().Add(w.timeout))
	}
	_, err := w.w.Write(data)
	if err == nil {
		err = control.Flush()
	}
	w.broken = err != nil && !errors.Is(err, http.ErrNotSupported)
	w.clearDeadline()
}

// clearDeadline keeps the wait for the model from counting as a slow write: under
// HTTP/2 a deadline that passes ends the response, even between writes.
func (w *writer) clearDeadline() {
	if w.timeout != seawall.Off && !w.broken {
		_ = http.NewResponseController(w.w).SetWriteDeadline(time.Time{})
	}
}

func (w *writer) setType(contentType string) {
	h := w.w.Header()
	h.Set("Content-Type", contentType)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
}

func encode(v any) []byte {
	data, _ := json.Marshal(v) // the handler's types hold only strings and numbers
	return data
}

func (w *writer) sendJSON(status int, v any) {
	data := append(encode(v), '\n')
	w.setType("application/json")
	w.w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.w.WriteHeader(status)
	w.write(data)
}

func (w *writer) sendEvent(data []byte) {
	if !w.streaming {
		w.streaming = true
		w.setType("text/event-stream")
		w.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
	}
	w.write([]byte("data: " + string(data) + "\n\n"))
}

func (w *writer) sendProblem(p *problem) {
	body := map[string]*problem{"error": p}
	if w.streaming {
		w.sendEvent(encode(body))
		return
	}
	h := w.w.Header()
	h.Del(degradedHeader)
	if p.retryAfter > 0 {
		seconds := (p.retryAfter + time.Second - 1) / time.Second
		h.Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	}
	if p.noRetry {
		h.Set("X-Should-Retry", "false")
	}
	w.sendJSON(p.status, body)
}
