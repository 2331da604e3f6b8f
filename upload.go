package seawall

import (
	"io"
	"net/http"
)

// smallBody is the size up to which a request's body fits in a socket's buffer, so
// that reading it shows nothing of the network.
const smallBody = 64 << 10

// openBody gives r a body to send.
func (a *attempt) openBody(r *http.Request) {
	unbuffered := a.call.unbuffered
	if !unbuffered && r.GetBody != nil {
		r.Body, _ = r.GetBody() // ours, and it cannot fail
	}
	if unbuffered || (r.GetBody != nil && r.ContentLength > smallBody) {
		r.Body = &upload{ReadCloser: r.Body, watchdog: &a.watchdog}
	}
}

// An upload is a request's body that may take long to send. The wait for the reply
// starts again with each piece that the network takes, so only an upload that has
// stalled times out. The time that its source needs for a piece does not count.
type upload struct {
	io.ReadCloser
	watchdog *watchdog
}

func (u *upload) Read(p []byte) (int, error) {
	u.watchdog.awaitReplyFor(Off)
	defer u.watchdog.awaitReplyFor(u.watchdog.answerLimit)
	return u.ReadCloser.Read(p)
}
