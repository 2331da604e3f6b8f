package seawall

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/api"
)

// maxRequestBytes bounds a body that is kept for replay. Providers take far less.
const maxRequestBytes = 256 << 20

// A relayedJob is someone else's request, as Transport gives it to the engine.
type relayedJob struct {
	job
	request     *http.Request
	api         api.API
	description wire.Description
}

// newRelayedJob describes r. It reads and closes the body of a request that
// generates or may be sent again, and leaves any other to be read as it is sent.
func (c *Client) newRelayedJob(r *http.Request) (*relayedJob, error) {
	j := &relayedJob{request: r.WithContext(r.Context()), api: api.Of(r)}
	j.request.Cancel = nil //nolint:staticcheck // http.Client sets it beside the context, and it would pass for a broken connection
	if r.Header == nil {
		j.request.Header = http.Header{}
	}
	j.info = CallInfo{Operation: j.api.Operation, Host: r.URL.Host, Port: portOf(r.URL), API: apiName(j.api.Checker)}
	j.resource = j.api.Resource
	j.relayed = true
	j.once = !j.generates() && !idempotent(r)
	j.encode = func(*call, *target, wire.Target) (*http.Request, error) { return j.request, nil }
	j.mend = func(a *attempt) bool {
		a.call.prepareLastTry(a)
		return false
	}

	var body []byte
	switch {
	case r.Body == nil || r.Body == http.NoBody:
		j.request.GetBody = nil
	case j.once:
		j.unbuffered = true
		j.request.Body = &onceCloser{ReadCloser: r.Body}
	default:
		var err error
		body, err = readRequest(r)
		if err != nil {
			return nil, err
		}
		j.request.Body = http.NoBody
		j.request.GetBody = nil
		if len(body) > 0 {
			setBody(j.request, body)
		}
	}
	j.content = body
	if j.generates() {
		j.describe(body, c.cfg.estimate)
	}
	return j, nil
}

func idempotent(r *http.Request) bool {
	return r.Method == "" || r.Method == http.MethodGet || r.Method == http.MethodHead || r.Header.Get("Idempotency-Key") != ""
}

func readRequest(r *http.Request) ([]byte, error) {
	const trusted = 4 << 20 // behind a proxy the length is only a claim
	size := min(max(r.ContentLength, 0), trusted)
	buf := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := buf.ReadFrom(io.LimitReader(r.Body, maxRequestBytes+1))
	err = cmp.Or(err, r.Body.Close())
	if err != nil {
		return nil, badRequest("reading the request's body: %w", err)
	}
	if buf.Len() > maxRequestBytes {
		return nil, badRequest("the request's body is over %d bytes; send less in one request", maxRequestBytes)
	}
	return buf.Bytes(), nil
}

// describe reads what the defenses need from a request that generates.
func (j *relayedJob) describe(body []byte, estimate wire.Estimator) {
	d := j.api.Checker.Describe(j.request.URL, body, estimate)
	j.description = d
	j.info.Model = cmp.Or(d.Model, j.api.Deployment)
	j.info.Stream = d.Stream
	j.once = d.Once
	j.cost = costOf(d.Size)

	// Without this header net/http decompresses the reply, so that it can be checked.
	// AWS's signature lists the headers that it covers, and those must stay.
	h := j.request.Header
	if h.Get("Accept-Encoding") != "" && !strings.Contains(h.Get("Authorization"), "accept-encoding") {
		j.request.Header = h.Clone()
		j.request.Header.Del("Accept-Encoding")
	}
}

// closeBody closes a body that may never have reached the transport under us.
func (j *relayedJob) closeBody() {
	if j.unbuffered {
		_ = j.request.Body.Close() // the call's own error says more
	}
}

// onceCloser lets both RoundTrip and the transport under it close a body.
type onceCloser struct {
	io.ReadCloser
	once sync.Once
}

func (c *onceCloser) Close() (err error) {
	c.once.Do(func() { err = c.ReadCloser.Close() })
	return err
}
