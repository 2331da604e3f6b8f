package seawall

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/internal/wire"
)

// An attempt is one request, from its admission to the end of its reply. It is
// the reader of that reply's body.
type attempt struct {
	call *call
	permit
	hold    ledger.Hold // its reservation, under a spend cap
	settled bool        // its cost has been counted

	number   int
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog watchdog
	sent     time.Time

	to          wire.Target // what the request was encoded for
	credentials http.Header // what the endpoint's Credentials gave
	rejected    http.Header // what they gave before, if the provider refused that

	request   *http.Request // nil until it is sent
	reply     *http.Response
	body      io.ReadCloser    // the reply's, until it is closed
	limited   io.LimitedReader // readAll's, kept here to save an allocation
	requestID string

	// These are set by whoever reads the reply.
	usage         Usage // as the provider reported it
	responseModel string
	outputs       int // a stream's events with output
	outputBytes   int // the text in them, where that is known

	dripped time.Duration // how far a stream has fallen behind the slowest healthy pace

	answered bool          // its reply, or its stream's first output, was accepted
	latency  time.Duration // until then
	finished bool
	took     time.Duration // until then
	failed   *failure
	aborted  bool   // it failed because the call ended
	refusal  []byte // the body of an error reply
}

// info identifies a's call, and where a went.
func (a *attempt) info() CallInfo {
	info := a.call.info
	info.Host = a.target.host
	info.Port = a.target.port
	if !a.call.relayed {
		info.API = apiName(a.target.endpoint.protocol.wire())
	}
	info.ResponseModel = a.responseModel
	info.Endpoint = a.target.endpoint.name
	return info
}

// status returns the reply's status code, or zero if none came.
func (a *attempt) status() int {
	if a.reply == nil {
		return 0
	}
	return a.reply.StatusCode
}

// providerTime returns how long a finished attempt waited for the provider. That
// leaves out the time that a stream's reader spent on its chunks.
func (a *attempt) providerTime() time.Duration {
	if !a.answered {
		return a.took
	}
	return a.latency + a.watchdog.waited + a.watchdog.silence()
}

// usageKnown reports whether the provider has said what all of a finished attempt used.
func (a *attempt) usageKnown() bool { return a.failed == nil && a.usage.TotalTokens > 0 }

// bytesPerToken turns the size of an answer into an estimate of its tokens.
const bytesPerToken = 4

// estimatedUsage returns the usage that the provider reported, with estimates in
// place of what it did not. A stream that is left or cut never gets to its usage,
// but has cost what it made so far.
func (a *attempt) estimatedUsage() Usage {
	u := a.usage
	if a.usageKnown() {
		return u
	}
	if u.PromptTokens == 0 {
		u.PromptTokens = a.call.cost.Input
	}
	u.CompletionTokens = max(u.CompletionTokens, a.outputs, a.outputBytes/bytesPerToken)
	u.TotalTokens = u.PromptTokens + u.CompletionTokens
	return u
}

// Read reads the reply's body under the watchdog.
func (a *attempt) Read(p []byte) (int, error) {
	a.watchdog.resume()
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
	size := min(max(a.reply.ContentLength, usual), trusted)
	buf := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	a.limited = io.LimitedReader{R: r, N: int64(limit) + 1}
	if _, err := buf.ReadFrom(&a.limited); err != nil {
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
	a.took = time.Since(a.sent)
	a.watchdog.stop()
	if err != nil {
		a.failed = a.classify(err)
		a.cancel(errFinished)
	}
	a.target.done(a)
	a.release() // last, so that the slot's next holder sees this outcome

	k := a.call
	if all := k.client.cfg.observers; len(all) > 0 {
		e := AttemptEvent{CallInfo: a.info(), Attempt: a.number, StatusCode: a.status(), RequestID: a.requestID, Duration: a.took, Usage: a.usage}
		e.RequestsLeft, e.TokensLeft = a.target.quotaLeft(k.route)
		if a.failed != nil {
			e.Err = a.failed
		}
		notify(k.ctx, all, onAttemptDone, e)
	}
	a.target.reportBreaker(k)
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
	if a.target != nil {
		a.target.breaker.report(a.call, &a.ticket, neutral)
	}
	a.releaseSlots()
	a.settleSpend() // last, since it may wait for Redis
}

// releaseSlots may be called from any goroutine, and more than once.
func (a *attempt) releaseSlots() {
	if a.target != nil && a.target.endpoint.slots != nil {
		a.target.endpoint.slots.release(&a.endpointSlot)
	}
	a.call.client.slots.release(&a.slot)
}

// releaseTarget gives back what a holds of its target, when it will not go there
// after all.
func (a *attempt) releaseTarget() {
	t := a.target
	t.breaker.report(a.call, &a.ticket, neutral)
	if t.endpoint.slots != nil {
		t.endpoint.slots.giveBack(&a.endpointSlot)
	}
	a.target = nil
}
