package seawall

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

// sdkAttempts is how many requests OpenAI's and Anthropic's SDKs make for one call.
const sdkAttempts = 3

// Transport returns a transport that puts any HTTP client, such as that of
// OpenAI's, Anthropic's or Google's SDK, behind c's defenses and limits. It sends
// each request to its own URL with its own credentials, and adds none of c's. Use
// [WithCallOptions] to adjust a call.
//
// Requests for chat completions, Responses, Messages, generateContent and
// embeddings are retried, also at their Azure, Vertex and Bedrock addresses. Their
// replies are checked: an error inside a 200, a stall or a cut stream is a failure,
// and a good body passes unchanged. A GET, a HEAD and a request with an
// Idempotency-Key are retried too. When the retries are over, the provider's last
// error reply is returned with X-Should-Retry: false, so that the SDK's retries do
// not multiply ours. Unless [Timeouts] or [Retry] say otherwise, a call is as patient
// as the SDK alone: if every try has timed out, the last has 10 minutes, and a wait
// past the default Retry.MaxWait is left to the SDK.
//
// Any other request is sent once, and its retries are left to the SDK. So is one
// that changes a conversation on the server or runs in the background. Unless
// [Timeouts].Read is set, these have 10 minutes to answer.
//
// A failure with no error reply is an [*Error]. It comes from RoundTrip or from the
// body's Read. OpenAI's and Anthropic's SDKs retry every error from RoundTrip, so
// they get a final one from the body of a made-up 503.
//
// A stream holds its slot until its body is read or closed, or its context ends. A
// WebSocket holds one only for its handshake, and is then the caller's to close.
func (c *Client) Transport() http.RoundTripper { return transport{c} }

type transport struct{ client *Client }

// CloseIdleConnections serves [http.Client.CloseIdleConnections].
func (t transport) CloseIdleConnections() { t.client.closeConnections() }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	j, err := t.client.newRelayedJob(r)
	if err != nil {
		return finalError(r, &Error{Err: err})
	}
	k, err := t.client.begin(r.Context(), j.job)
	if err != nil {
		j.closeBody()
		return finalError(r, err)
	}
	handedOver := false
	defer func() {
		if !handedOver {
			k.abandon()
		}
	}()
	if k.once {
		k.bePatient()
	}

	reply, a, err := run(k, j.accept)
	if err != nil {
		j.closeBody()
		return k.failedReply(r, k.end(err))
	}
	if reply.open != nil {
		handedOver = true
		return withBody(a.reply, r, reply.open.handOver()), nil
	}
	a.finish(nil)
	return withBody(a.reply, r, reply.whole), k.end(nil)
}

// bePatient replaces the default read timeout by the longest. The default is short
// because a retry follows it. Without one, a timeout only throws away a slow answer,
// such as an image.
func (k *call) bePatient() {
	if k.defaultRead {
		k.defaultRead = false
		k.options.Timeouts.Read = longestOverdue
	}
}

// prepareLastTry is shown each failed attempt. If all have timed out and one try is
// left, the model may only be slow, and the SDK alone would have waited for it.
func (k *call) prepareLastTry(a *attempt) {
	allTimedOut := errors.Is(a.failed, ErrReadTimeout) && k.timeouts+1 == k.tries
	if allTimedOut && k.tries+1 == k.options.MaxAttempts && k.defaultGaps() {
		k.bePatient()
	}
}

// leavesWaitToSDK reports whether the call ended in f only because the provider asked
// for a longer wait than we make by default, while the SDK alone would have gone on.
func (k *call) leavesWaitToSDK(f *failure) bool {
	cfg := k.client.cfg
	if !f.retry || f.wait == 0 || !k.defaultAttempts || cfg.explicit.maxWait || k.attempts.Load() >= sdkAttempts {
		return false
	}
	resume := time.Now().Add(f.wait)
	deadline := k.deadline()
	return resume.Sub(k.start) > cfg.retry.MaxWait && (deadline.IsZero() || resume.Before(deadline))
}

// failedReply returns what the SDK gets for a call that ended in err. It leaves the
// SDK to retry only where we did not, and the SDK on its own would have.
func (k *call) failedReply(r *http.Request, err error) (*http.Response, error) {
	last := k.last
	if last != nil && last.refusal != nil && errors.Is(last.failed, kindOf(err)) {
		reply := withBody(last.reply, r, bodyOf(last.refusal))
		if !k.once && !k.leavesWaitToSDK(last.failed) {
			reply.Header.Set("X-Should-Retry", "false")
		}
		return reply, nil
	}
	if !k.once {
		return finalError(r, err)
	}

	replied := last != nil && last.reply != nil
	if replied && errors.Is(err, ErrConnection) {
		// Each SDK has its own rule for a body that breaks off.
		return withBody(last.reply, r, failingBody{err}), nil
	}
	// In these cases the provider may have acted on the request.
	if replied || errors.Is(err, ErrReadTimeout) {
		return finalError(r, err)
	}
	if e, ok := errors.AsType[*Error](err); ok && e.Retryable() {
		return nil, err
	}
	return finalError(r, err)
}

func kindOf(err error) error {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.kind
	}
	return err
}

// finalError reports err in a way that the SDK will not retry.
func finalError(r *http.Request, err error) (*http.Response, error) {
	if r.Header.Get("X-Stainless-Retry-Count") == "" || r.Context().Err() != nil {
		return nil, err
	}
	const status = http.StatusServiceUnavailable
	return &http.Response{
		Status:        strconv.Itoa(status) + " " + http.StatusText(status),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{"X-Should-Retry": {"false"}},
		Body:          failingBody{err},
		ContentLength: -1,
		Request:       r,
	}, nil
}

func withBody(reply *http.Response, r *http.Request, body io.ReadCloser) *http.Response {
	out := *reply
	out.Body = body
	out.Request = r
	if out.Header == nil {
		out.Header = http.Header{}
	}
	return &out
}

func bodyOf(data []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(data)) }

type failingBody struct{ err error }

func (f failingBody) Read([]byte) (int, error) { return 0, f.err }
func (f failingBody) Close() error             { return nil }
