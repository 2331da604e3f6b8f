package seawall

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/chat"
)

// Model is a model that the provider offers.
type Model struct{ ID, OwnedBy string }

// Models lists the provider's models. Errors are of type [*Error].
func (c *Client) Models(ctx context.Context) ([]Model, error) {
	list, _, err := fetch(ctx, c, c.modelsJob(), func(_ *attempt, body []byte) (wire.ModelPage, error) {
		return wire.ParseModels(body)
	})
	if err != nil {
		return nil, err
	}
	models := make([]Model, len(list.Models))
	for i, m := range list.Models {
		models[i] = Model(m)
	}
	return models, nil
}

func (c *Client) modelsJob() job {
	return job{info: CallInfo{Operation: "models"}, request: c.cfg.request(c.cfg.modelsURL, nil)}
}

const healthTimeout = 3 * time.Second

// Health checks within three seconds that the provider can be reached and accepts
// the key. It generates nothing and is not retried. It goes past the breaker and
// the queue, and does not affect them. Its [*Error] says whether DNS, TCP, TLS,
// the key or the server failed.
func (c *Client) Health(ctx context.Context) error {
	var reached progress
	ctx, cancel := context.WithTimeoutCause(reached.trace(ctx), healthTimeout, &failure{
		kind: ErrTimeout, also: context.DeadlineExceeded, retry: true, advice: "no answer within " + healthTimeout.String(),
	})
	defer cancel()

	j := c.modelsJob()
	j.direct, j.once = true, true
	public, _, err := fetch(ctx, c, j, func(a *attempt, body []byte) (bool, error) {
		_, err := wire.ParseModels(body)
		return dialect.PublicModelList(a.request.URL.Hostname(), a.reply.Header), err
	})
	if listed := err == nil; listed && public || noSuchPath(err) {
		// There is no list, or it proves nothing about the key. An empty chat request
		// is refused either way, but for the key first.
		j.request = c.cfg.request(c.cfg.chatURL, []byte("{}"))
		_, _, err = fetch(ctx, c, j, func(_ *attempt, body []byte) (wire.Usage, error) { return chat.Protocol{}.Inspect(body) })
		api, _ := errors.AsType[*APIError](err)
		if errors.Is(err, ErrBadRequest) && !noSuchPath(err) ||
			listed && api != nil && !blamesKey(err) && api.StatusCode < http.StatusBadGateway {
			return nil
		}
	}
	if e, ok := errors.AsType[*Error](err); ok && !errors.Is(err, ErrClosed) && !errors.Is(err, context.Canceled) {
		return &Error{Meta: e.Meta, RetryAfter: e.RetryAfter, Err: fmt.Errorf("%s failed: %w", reached.stage(err), e.Err)}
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
