package seawall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

const (
	maxRedirects  = 5
	maxErrorBytes = 1 << 20
)

// An attempt is one request, from its admission to the end of its reply. It is
// the reader of that reply's body.
type attempt struct {
	call *call
	permit

	number    int
	ctx       context.Context
	cancel    context.CancelCauseFunc
	watchdog  watchdog
	request   *http.Request
	reply     *http.Response
	body      io.ReadCloser // the reply's, until it is closed
	requestID string
	sent      time.Time

	// Set by accept.
	result any
	usage  Usage

	answered bool          // accept has succeeded
	latency  time.Duration // until then
	finished bool
	failed   *failure
	aborted  bool   // it failed because the call ended
	refusal  []byte // the body of an error reply
}

// prepare gives a its context, so that it can be cancelled before it is sent.
func (a *attempt) prepare(parent context.Context) {
	k := a.call
	a.ctx, a.cancel = context.WithCancelCause(parent)
	a.number = int(k.attempts.Add(1))
	k.client.counts.attempts.Add(1)
}

// send makes the request and has the reply accepted. On failure a is finished.
func (a *attempt) send() {
	k := a.call
	a.sent = time.Now()
	a.request = k.request.WithContext(a.watchdog.start(a))
	a.request.Header = overlay(a.request.Header, k.options.Header)
	if len(k.options.Header) == 0 {
		a.request.Header = a.request.Header.Clone() // some transports write to it
	}
	if host := a.request.Header["Host"]; len(host) > 0 {
		a.request.Host = host[0]
	}

	err := a.roundTrip()
	if err == nil {
		a.requestID = dialect.RequestID(a.reply.Header)
		err = a.read()
	}
	if err != nil {
		a.finish(err)
		return
	}
	a.watchdog.rest()
	a.answered, a.latency = true, time.Since(a.sent)
	k.model.answerTimes(k.info.Stream).Add(a.latency, a.usage.CompletionTokens)
	if k.info.Stream {
		a.loadBegan()
		if a.ticket.probe {
			// The others must not be refused for as long as this stream runs.
			k.model.breaker.report(&a.ticket, succeeded)
			k.reportBreaker()
		}
		k.model.breaker.began(&a.ticket)
	}
}

func (a *attempt) read() error {
	k := a.call
	if status := a.reply.StatusCode; status >= http.StatusBadRequest {
		body, err := io.ReadAll(io.LimitReader(a, maxErrorBytes))
		if err != nil && k.ctx.Err() != nil {
			return err
		}
		a.refusal = body // if it broke off, the status still speaks
		return dialect.ParseFailure(a.refusal)
	}
	if k.model.pacer.Observe(a.paced, a.reply.Header) {
		k.model.gate.Wake()
	}
	return k.accept(a)
}

// roundTrip follows redirects only within the origin, so that neither the
// credentials nor the prompt can be sent elsewhere.
func (a *attempt) roundTrip() error {
	for r, hops := a.request, 0; ; hops++ {
		if r.GetBody != nil {
			r.Body, _ = r.GetBody() // ours, and it cannot fail
		}
		reply, err := a.call.client.cfg.transport.RoundTrip(r) //nolint:bodyclose // release closes it
		if err != nil {
			return a.connectionFailure(err)
		}
		if a.reply, a.body = reply, reply.Body; a.body == nil {
			a.body = http.NoBody // as some test doubles leave it
		}
		if reply.StatusCode/100 != 3 || a.call.relayed {
			return nil
		}
		to, err := r.URL.Parse(reply.Header.Get("Location"))
		keepsMethod := r.Method == http.MethodGet || reply.StatusCode >= http.StatusTemporaryRedirect
		if err != nil {
			to = r.URL
		}
		if to.Scheme != r.URL.Scheme || to.Host != r.URL.Host || to.String() == r.URL.String() || !keepsMethod || hops == maxRedirects {
			return &failure{kind: ErrProtocol, advice: fmt.Sprintf(
				"HTTP %d redirects to %s://%s, which is not followed; set the base URL to the API's final address", reply.StatusCode, to.Scheme, to.Host)}
		}
		_ = a.body.Close() // nothing in it is wanted
		a.reply, a.body = nil, nil
		r = r.WithContext(r.Context())
		r.URL = to
	}
}

// Read reads the reply's body under the watchdog.
func (a *attempt) Read(p []byte) (int, error) {
	a.watchdog.watch()
	n, err := a.body.Read(p)
	if err != nil && err != io.EOF {
		err = &failure{kind: ErrInterrupted, also: ErrConnection, cause: err, retry: true, broken: true}
	}
	return n, err
}

// readAll reads the rest of the reply from r, which is a or a buffer over it.
func (a *attempt) readAll(r io.Reader) ([]byte, error) {
	limit := a.call.client.cfg.maxReply
	if a.reply.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	const usual, trusted = 1536, 1 << 20
	buf := bytes.NewBuffer(make([]byte, 0, min(max(a.reply.ContentLength, usual), trusted)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(r, int64(limit)+1)); err != nil {
		return nil, err
	}
	if buf.Len() > limit {
		return nil, tooLarge(limit)
	}
	return buf.Bytes(), nil
}

func tooLarge(limit int) *failure {
	return &failure{kind: ErrProtocol, advice: fmt.Sprintf("the reply, or an event of it, is over %d bytes; raise the limit with WithMaxReplyBytes", limit)}
}

// finish ends a, tells the defenses how it went and gives back its permit. Only
// the first call counts.
func (a *attempt) finish(err error) {
	if a.finished {
		return
	}
	a.finished = true
	k := a.call
	took := time.Since(a.sent)
	a.watchdog.stop()
	if err != nil {
		a.failed = a.classify(err)
		a.cancel(errFinished)
	}
	a.account(took)
	a.release() // last, so that the slot's next holder sees this outcome
	if all := k.client.cfg.observers; len(all) > 0 {
		e := AttemptEvent{CallInfo: k.info, Attempt: a.number, RequestID: a.requestID, Duration: took}
		if a.reply != nil {
			e.StatusCode = a.reply.StatusCode
		}
		if a.failed != nil {
			e.Err = a.failed
		}
		notify(k.ctx, all, onAttemptDone, e)
	}
	k.reportBreaker()
}

// release gives back whatever a still holds.
func (a *attempt) release() {
	a.watchdog.stop()
	if a.body != nil {
		_ = a.body.Close() // the outcome is known already
		a.body = nil
	}
	if a.cancel != nil {
		a.cancel(errFinished)
	}
	a.call.model.breaker.report(&a.ticket, neutral)
	a.call.client.slots.release(&a.slot)
}

func (a *attempt) account(took time.Duration) {
	k, f := a.call, a.failed
	if k.direct {
		return
	}
	outcome := a.outcome(took)
	k.model.breaker.report(&a.ticket, outcome)

	throttled := f != nil && f.retry && a.reply != nil && errors.Is(f, ErrRateLimited)
	if throttled {
		k.model.pacer.Throttle(a.paced, a.reply.Header, f.wait, k.client.cfg.retry.BaseDelay/2)
	}
	if f == nil && k.info.Stream {
		k.model.wholeStream.Add(a.latency+a.watchdog.waited, a.usage.CompletionTokens)
	}
	a.loadEnded(outcome)
	if a.charges.settle(k.ctx, a.usage.TotalTokens) {
		k.model.gate.Wake()
	}
}
