package seawall

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
)

const (
	healthTimeout = 3 * time.Second
	// healthGrace is how long Health waits for the other endpoints once one works. To
	// cancel them at once would cost each its connection.
	healthGrace = 250 * time.Millisecond
)

// Health checks within three seconds that the provider can be reached and accepts
// the key. It generates nothing and is not retried. It goes past the breaker and
// the queue, and does not affect them. Its [*Error] says whether DNS, TCP, TLS,
// the key or the server failed.
//
// With [WithEndpoints] it succeeds if any endpoint works, since the client can then
// serve, and does not wait for one that hangs. Otherwise its error names each
// endpoint and what failed there.
func (c *Client) Health(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var grace *time.Timer
	errs := c.checkEndpoints(ctx, sync.OnceFunc(func() { grace = time.AfterFunc(healthGrace, cancel) }))
	if grace != nil {
		grace.Stop()
	}
	if slices.Contains(errs, nil) {
		return nil
	}
	return c.allFailed(errs)
}

// EndpointHealth is [Client.Health] for each endpoint at once, by its Name. A nil
// error means that the endpoint works. A client without [WithEndpoints] has one,
// named by its host.
func (c *Client) EndpointHealth(ctx context.Context) map[string]error {
	health := map[string]error{}
	for i, err := range c.checkEndpoints(ctx, func() {}) {
		e := c.cfg.endpoints[i]
		health[cmp.Or(e.name, e.host)] = err
	}
	return health
}

// checkEndpoints calls works, concurrently, as each endpoint passes.
func (c *Client) checkEndpoints(ctx context.Context, works func()) []error {
	if err := c.enterGroup(); err != nil {
		return slices.Repeat([]error{err}, len(c.cfg.endpoints))
	}
	defer c.leaveGroup()
	return c.eachEndpoint(func(_ int, e *endpoint) error {
		err := c.check(ctx, e)
		if err == nil {
			works()
		}
		return err
	})
}

// eachEndpoint calls f for every endpoint at once, and returns its errors in order.
func (c *Client) eachEndpoint(f func(int, *endpoint) error) []error {
	endpoints := c.cfg.endpoints
	errs := make([]error, len(endpoints))
	var others sync.WaitGroup
	defer others.Wait()
	for i := 1; i < len(endpoints); i++ {
		others.Go(func() { errs[i] = f(i, endpoints[i]) })
	}
	errs[0] = f(0, endpoints[0])
	return errs
}

// allFailed joins an error from each endpoint.
func (c *Client) allFailed(errs []error) error {
	if !c.cfg.pooled {
		return errs[0]
	}
	all := new(Error)
	named := make([]error, len(errs))
	for i, err := range errs {
		if e, ok := errors.AsType[*Error](err); ok {
			all.Attempts += e.Attempts
			err = e.Err
		}
		named[i] = fmt.Errorf("%s: %w", c.cfg.endpoints[i].name, err)
	}
	all.Err = errors.Join(named...)
	return all
}

// healthJob makes j a request that no defense holds up or learns from.
func healthJob(j job) job {
	j.direct = true
	j.options.MaxAttempts = 1
	return j
}

func (c *Client) check(ctx context.Context, e *endpoint) error {
	var reached progress
	ctx, cancel := context.WithTimeoutCause(reached.trace(ctx), healthTimeout, &failure{
		kind: ErrTimeout, also: context.DeadlineExceeded, retry: true, advice: "no answer within " + healthTimeout.String(),
	})
	defer cancel()

	err := c.probe(ctx, e)
	if e, ok := errors.AsType[*Error](err); ok && !errors.Is(err, ErrClosed) && !errors.Is(err, context.Canceled) {
		return &Error{Meta: e.Meta, RetryAfter: e.RetryAfter, Err: fmt.Errorf("%s failed: %w", reached.stage(err), e.Err)}
	}
	return err
}

// modelList says what a reply to the request for models proves.
type modelList int

const (
	noList      modelList = iota
	publicList            // the server works
	privateList           // and it accepts the key
)

func readModelList(a *attempt, body []byte) (modelList, error) {
	_, err := wire.ParseModels(body)
	switch {
	case errors.Is(err, dialect.ErrMalformed) && json.Valid(body):
		return noList, nil
	case err != nil:
		return noList, err
	case dialect.PublicModelList(a.request.URL.Hostname(), a.reply.Header):
		return publicList, nil
	}
	return privateList, nil
}

// probe asks e for its models. If that proves nothing about the key, it sends an empty
// chat request, which is refused either way, but for the key first.
func (c *Client) probe(ctx context.Context, e *endpoint) error {
	list, _, err := fetch(ctx, c, healthJob(modelsJob(e, "")), readModelList)
	if list == privateList || (err != nil && !noSuchPath(err)) {
		return err
	}
	oddList := list == noList && err == nil

	empty := healthJob(endpointJob(e, e.request(e.chatURL, []byte("{}"))))
	_, _, err = fetch(ctx, c, empty, func(a *attempt, body []byte) (wire.Usage, error) {
		if oddList {
			// A server that gives one reply to every path is not the API.
			reply, err := e.protocol.wire().Decode(body, a.to)
			return reply.Usage, err
		}
		return e.protocol.wire().Inspect(body)
	})
	api, _ := errors.AsType[*APIError](err)
	refusedAsEmpty := errors.Is(err, ErrBadRequest) && !noSuchPath(err)
	passedTheKey := list == publicList && api != nil && !blamesKey(err) && api.StatusCode < http.StatusBadGateway
	if refusedAsEmpty || passedTheKey {
		return nil
	}
	return err
}

func blamesKey(err error) bool { return errors.Is(err, ErrAuth) || errors.Is(err, ErrQuotaExhausted) }

func noSuchPath(err error) bool {
	api, ok := errors.AsType[*APIError](err)
	return ok && (api.StatusCode == http.StatusNotFound || api.StatusCode == http.StatusMethodNotAllowed)
}

// progress remembers the last stage that a connection began.
type progress struct{ began atomic.Value }

func (p *progress) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSStart:          func(httptrace.DNSStartInfo) { p.began.Store("DNS") },
		ConnectStart:      func(string, string) { p.began.Store("TCP") },
		TLSHandshakeStart: func() { p.began.Store("TLS") },
		GotConn:           func(httptrace.GotConnInfo) { p.began.Store("the server") },
	})
}

// stage trusts the error first: the resolver's own connections, or a custom
// dialer, can confuse the trace.
func (p *progress) stage(err error) string {
	_, dns := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	began, _ := p.began.Load().(string)
	switch {
	case blamesKey(err):
		return "the key"
	case dns:
		return "DNS"
	case certificate:
		return "TLS"
	case op != nil && op.Op == "dial":
		return "TCP"
	case began == "":
		return "the server"
	}
	return began
}
