package seawall

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
)

// maxRequestBytes bounds a body that is kept for replay. Providers take far less.
const maxRequestBytes = 256 << 20

// Transport returns a transport that puts any HTTP client, such as that of
// openai-go or go-openai, behind c's defenses and limits. It sends each request
// to its own URL with its own credentials, and adds none of c's. Use
// [WithCallOptions] to adjust a call.
//
// Chat, Responses and embedding requests are retried, and their replies checked:
// an error inside a 200, a stall or a cut stream is a failure, and a good body
// passes unchanged. Any other request is sent once, unless it is a GET, a HEAD or
// has an Idempotency-Key; so is a Responses request that changes a conversation or
// runs in the background. A stream holds its slot until its body is read or
// closed, or its context ends.
//
// A provider's last error reply is returned as it came, with X-Should-Retry:
// false so that the SDK's retries do not multiply ours. Any other failure is an
// [*Error]. It comes from RoundTrip, or from the body's Read once a stream has
// begun. OpenAI's own SDKs retry every error from RoundTrip, so they get it from
// the body of a made-up 503.
func (c *Client) Transport() http.RoundTripper { return transport{c} }

type transport struct{ client *Client }

// CloseIdleConnections serves [http.Client.CloseIdleConnections].
func (t transport) CloseIdleConnections() { t.client.closeConnections() }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	j, err := t.client.relayJob(r)
	if err != nil {
		return relayError(r, &Error{Err: err})
	}
	if j.request.GetBody == nil && r.Body != nil {
		// Once an attempt has the body, its transport closes it.
		body := &onceCloser{ReadCloser: r.Body}
		j.request.Body = body
		defer func() {
			if err != nil {
				_ = body.Close() // the call's own error says more
			}
		}()
	}
	k, err := t.client.begin(r.Context(), j.job)
	if err != nil {
		return relayError(r, err)
	}
	handedOver := false
	defer func() {
		if !handedOver {
			k.abandon()
		}
	}()

	reply, a, err := run(k, j.accept)
	if err != nil {
		err = k.end(err)
		if last := k.last; last != nil && last.refusal != nil && errors.Is(last.failed, kindOf(err)) {
			refusal := withBody(last.reply, r, io.NopCloser(bytes.NewReader(last.refusal)))
			refusal.Header.Set("X-Should-Retry", "false")
			return refusal, nil
		}
		return relayError(r, err)
	}
	if reply.open == nil {
		a.finish(nil)
		return withBody(a.reply, r, io.NopCloser(bytes.NewReader(reply.whole))), k.end(nil)
	}
	handedOver = true
	return withBody(a.reply, r, reply.open.open()), nil
}

func kindOf(err error) error {
	f, _ := errors.AsType[*failure](err)
	return f.kind
}

func withBody(reply *http.Response, r *http.Request, body io.ReadCloser) *http.Response {
	out := *reply
	out.Body, out.Request = body, r
	if out.Header == nil {
		out.Header = http.Header{}
	}
	return &out
}

// relayError reports a failure for which there is no error reply to pass on.
func relayError(r *http.Request, err error) (*http.Response, error) {
	if r.Header.Get("X-Stainless-Retry-Count") == "" || r.Context().Err() != nil {
		return nil, err
	}
	const status = http.StatusServiceUnavailable
	return &http.Response{
		Status: strconv.Itoa(status) + " " + http.StatusText(status), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, ContentLength: -1, Request: r,
		Header: http.Header{"X-Should-Retry": {"false"}},
		Body:   io.NopCloser(failingReader{err}),
	}, nil
}

type failingReader struct{ err error }

func (f failingReader) Read([]byte) (int, error) { return 0, f.err }

var operations = map[string]string{"/chat/completions": "chat", "/responses": "responses", "/embeddings": "embeddings"}

// relayedJob is someone else's request.
type relayedJob struct {
	job
	request *http.Request
	accept  acceptor[relayed]
}

// relayJob describes someone else's request to the engine. It reads and closes
// the body of one that may be sent again.
func (c *Client) relayJob(r *http.Request) (relayedJob, error) {
	request := r.Clone(r.Context())
	j := relayedJob{request: request, accept: acceptOther}
	j.info = CallInfo{Operation: "other", Host: r.URL.Host}
	j.relayed = true
	j.encode = func(*call, *target, wire.Target) (*http.Request, error) { return request, nil }
	j.request.GetBody = nil
	j.request.Cancel = nil //nolint:staticcheck // http.Client sets it beside the context, and it would pass for a broken connection
	for suffix, name := range operations {
		if r.Method == http.MethodPost && strings.HasSuffix(strings.TrimRight(r.URL.Path, "/"), suffix) {
			j.info.Operation = name
		}
	}
	j.once = !j.generates() && r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != "" && r.Header.Get("Idempotency-Key") == ""
	if j.once || r.Body == nil || r.Body == http.NoBody {
		return j, nil
	}

	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
	if err = cmp.Or(err, r.Body.Close()); err != nil {
		return j, badRequest("reading the request's body: %w", err)
	}
	if len(body) > maxRequestBytes {
		return j, badRequest("the request's body is over %d bytes; send less in one request", maxRequestBytes)
	}
	setBody(j.request, body)
	if j.generates() {
		// net/http then decompresses the reply, so that it can be checked.
		j.request.Header.Del("Accept-Encoding")
		c.describe(&j, body)
	}
	return j, nil
}

// describe reads what the defenses need from a request's body.
func (c *Client) describe(j *relayedJob, body []byte) {
	d := checkerFor(j.info.Operation).Describe(j.request.URL, body, c.cfg.estimate)
	j.info.Model = d.Model
	j.info.Stream = d.Stream
	j.once = d.Once
	j.cost = costOf(d.Size)
	j.content = body
	j.accept = func(a *attempt) (relayed, error) { return acceptRelayed(a, d.Size.Choices) }
}
