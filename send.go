package seawall

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

const (
	maxRedirects  = 5
	maxErrorBytes = 1 << 20
	// A reused connection that fails within staleWithin, before any reply, had been
	// closed by the server already. A request is resent past maxStale of those.
	staleWithin = time.Second
	maxStale    = 10
)

// An acceptor reads a good reply, or a stream's first output, inside the attempt,
// so that a failure found there is retried like any other.
type acceptor[T any] func(*attempt) (T, error)

// prepare gives a its context, so that it can be cancelled before it is sent.
func (a *attempt) prepare() {
	a.ctx, a.cancel = context.WithCancelCause(a.call.ctx)
}

// try sends first, and a second request beside it if that is slow. It returns the
// attempt that answered or, if neither did, first; any other has finished by then.
func try[T any](first *attempt, request *http.Request, accept acceptor[T]) (T, *attempt) {
	first.prepare()
	after, early := first.call.secondRequestAfter()
	if after == 0 {
		return send(first, request, accept), first
	}
	r := &race[T]{first: first, request: request, accept: accept, after: after, early: early}
	return r.run()
}

// send makes the request from template and has the reply accepted. On failure a is
// finished, and a.failed says why.
func send[T any](a *attempt, template *http.Request, accept acceptor[T]) T {
	var result T
	err := a.exchange(template)
	if err == nil {
		result, err = accept(a)
	}
	if err != nil {
		a.finish(err)
		return result
	}
	a.watchdog.pause()
	a.answered = true
	a.latency = time.Since(a.sent)
	a.target.began(a)
	return result
}

// exchange authorizes and sends the request. It returns nil once a reply has begun
// that is not an error.
func (a *attempt) exchange(template *http.Request) error {
	k := a.call
	a.sent = time.Now()
	if err := a.authorize(); err != nil {
		return err
	}
	a.number = int(k.attempts.Add(1))
	k.client.counts.attempts.Add(1)

	a.request = template.WithContext(a.watchdog.start(a))
	a.request.Header = a.header(template.Header)
	if host := a.request.Header["Host"]; len(host) > 0 {
		a.request.Host = host[0]
	}
	if err := a.roundTrip(); err != nil {
		return err
	}
	a.requestID = dialect.RequestID(a.reply.Header)

	if a.reply.StatusCode < http.StatusBadRequest {
		a.target.observe(a, a.reply.Header)
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(a, maxErrorBytes))
	if err != nil && k.ctx.Err() != nil {
		return err
	}
	a.refusal = body // if it broke off, the status still speaks
	return dialect.ParseFailure(a.refusal)
}

// header returns a header of a's own, since some transports write to it.
func (a *attempt) header(base http.Header) http.Header {
	own := a.call.options.Header
	if len(a.credentials) == 0 && len(own) == 0 {
		return base.Clone()
	}
	return overlay(overlay(base, a.credentials), own)
}

// roundTrip sets a.reply. It follows redirects only within the origin, so that
// neither the credentials nor the prompt can be sent elsewhere.
func (a *attempt) roundTrip() error {
	r := a.request
	for hops := 0; ; hops++ {
		reply, err := a.transmit(r) //nolint:bodyclose // release closes it
		if err != nil {
			return err
		}
		a.reply = reply
		a.body = reply.Body
		if a.body == nil {
			a.body = http.NoBody // as some test doubles leave it
		}
		if reply.StatusCode/100 != 3 || a.call.relayed {
			return nil
		}

		to, ok := redirectTarget(r, reply)
		if !ok || hops == maxRedirects {
			return &failure{kind: ErrProtocol, advice: fmt.Sprintf(
				"HTTP %d redirects to %s://%s, which is not followed; set the base URL to the API's final address", reply.StatusCode, to.Scheme, to.Host)}
		}
		_ = a.body.Close() // nothing in it is wanted
		a.reply = nil
		a.body = nil
		r = r.WithContext(r.Context())
		r.URL = to
	}
}

// redirectTarget returns where reply sends r, and whether it is safe to go there.
func redirectTarget(r *http.Request, reply *http.Response) (*url.URL, bool) {
	to, err := r.URL.Parse(reply.Header.Get("Location"))
	if err != nil {
		return r.URL, false
	}
	sameOrigin := to.Scheme == r.URL.Scheme && to.Host == r.URL.Host
	keepsMethod := r.Method == http.MethodGet || reply.StatusCode >= http.StatusTemporaryRedirect
	return to, sameOrigin && keepsMethod && to.String() != r.URL.String()
}

// transmit sends r. Some servers close a connection without saying so, and that is
// no failure of theirs: the request goes again at once, on another connection.
func (a *attempt) transmit(r *http.Request) (*http.Response, error) {
	k := a.call
	for stale := 0; ; stale++ {
		a.openBody(r)
		began := time.Now()
		reply, err := k.client.cfg.transport.RoundTrip(r)
		if err == nil {
			return reply, nil
		}
		f := a.connectionFailure(err)
		if !a.watchdog.reusedInVain() || time.Since(began) > staleWithin || a.ctx.Err() != nil {
			return nil, f
		}
		// The server may have read the request, so a bound on requests applies.
		if k.once || !k.defaultAttempts || stale == maxStale {
			f.broken = false
			return nil, f
		}
		r = r.WithContext(r.Context()) // the transport may still be using the last one
	}
}
