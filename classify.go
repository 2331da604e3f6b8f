package seawall

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/redact"
	"github.com/seawall-go/seawall/internal/sse"
)

// A Verdict says what a provider's error means; see [WithClassifier].
type Verdict struct {
	// Kind is one of the package's kinds of error. ErrServer counts against the
	// breaker, and ErrRateLimited with Retry pauses the model's other callers.
	Kind error
	// Retry says that the same request may succeed later, and RetryAfter how much
	// later at the least.
	Retry      bool
	RetryAfter time.Duration
}

// maxMessage keeps a page of HTML or an echoed request from becoming an error text.
const maxMessage = 2000

var providerKinds = [...]struct {
	kind   error
	advice string
}{
	dialect.Server:         {ErrServer, ""},
	dialect.Auth:           {ErrAuth, "check the API key and its permissions"},
	dialect.QuotaExhausted: {ErrQuotaExhausted, "add credit or raise the account's limit"},
	dialect.RateLimited:    {ErrRateLimited, ""},
	dialect.ContextLength:  {ErrContextLength, "shorten the input or use a larger model"},
	dialect.ContentFilter:  {ErrContentFilter, ""},
	dialect.BadRequest:     {ErrBadRequest, ""},
}

// classify turns whatever ended an attempt into a failure.
func (a *attempt) classify(err error) *failure {
	if reported, ok := errors.AsType[*dialect.Failure](err); ok {
		return a.providerFailure(reported)
	}
	f, ours := errors.AsType[*failure](err)
	switch {
	case f == errFinished:
		return f
	case a.ctx.Err() != nil:
		// Whatever the transport made of it, the real cause is the context's.
		a.aborted = a.call.ctx.Err() != nil
		return ended(a.ctx)
	case ours:
		return f
	case errors.Is(err, sse.ErrTooLarge):
		return tooLarge(a.call.client.cfg.maxReply)
	case errors.Is(err, dialect.ErrIncomplete):
		return &failure{kind: ErrInterrupted, cause: err, retry: true, broken: true}
	case errors.Is(err, dialect.ErrGarbled):
		return &failure{kind: ErrProtocol, cause: err, retry: true, broken: true}
	}
	return &failure{kind: ErrProtocol, cause: err}
}

func (a *attempt) providerFailure(reported *dialect.Failure) *failure {
	status := a.reply.StatusCode
	header := a.reply.Header
	kind, retry := dialect.Classify(reported, status, header)
	v := Verdict{providerKinds[kind].kind, retry, dialect.Wait(reported, header, kind == dialect.RateLimited)}

	hide := redact.Replacer(a.secrets())
	api := &APIError{
		StatusCode: status, Code: hide.Replace(reported.Code), Type: hide.Replace(reported.Type),
		Message: hide.Replace(reported.Message), Header: header.Clone(), Body: []byte(hide.Replace(string(reported.Body))),
	}
	if len(api.Message) > maxMessage { // only now, so as not to cut a key in two
		api.Message = strings.ToValidUTF8(api.Message[:maxMessage], "") + "…"
	}
	if api.Message == "" && status >= http.StatusBadRequest {
		api.Message = http.StatusText(status)
	}
	for _, values := range api.Header {
		for i := range values {
			values[i] = hide.Replace(values[i])
		}
	}

	advice := a.advice(kind, api)
	if dialect.Challenged(reported, status, header) {
		advice = "a firewall in front of the API turned the request away; ask the provider to allow this client or its address"
	}
	if review := a.call.client.cfg.classifier; review != nil {
		v = review(api, v)
		v.Kind = cmp.Or(v.Kind, providerKinds[kind].kind)
		if !errors.Is(v.Kind, providerKinds[kind].kind) {
			advice = ""
		}
	}
	return &failure{kind: v.Kind, cause: api, advice: advice, retry: v.Retry, wait: max(v.RetryAfter, 0), broken: errors.Is(v.Kind, ErrServer)}
}

func (a *attempt) advice(kind dialect.Kind, api *APIError) string {
	switch {
	case kind == dialect.BadRequest && a.call.info.Model == "" && a.call.generates() && !a.call.relayed:
		return "the request names no model; set its Model, or use WithModel"
	case api.StatusCode == http.StatusNotFound:
		return "check the model's name, and that the base URL is the API's, which usually ends in /v1"
	case a.call.relayed:
	case kind == dialect.Auth && len(a.secrets()) == 0:
		return "no API key was sent; give one with WithAPIKey (OPENAI_API_KEY is not read when WithBaseURL is given)"
	case kind == dialect.BadRequest && a.call.info.Operation == "embeddings" && dialect.RejectsBatchSize(api.Message):
		return "send fewer inputs at once with WithEmbedBatchSize"
	}
	return providerKinds[kind].advice
}

// connectionFailure describes an error from the transport.
func (a *attempt) connectionFailure(err error) *failure {
	f := &failure{kind: ErrConnection, cause: redact.Error(err, a.secrets()), retry: true, broken: true}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		f.also = ErrTimeout
		if op, ok := errors.AsType[*net.OpError](err); (ok && op.Op == "dial") || a.watchdog.connecting() {
			f.also = ErrConnectTimeout
		}
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		f.retry = false
		f.advice = "check the host name, or give WithHTTPTransport a transport that trusts the certificate"
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		f.retry = false
		f.advice = "the server does not speak TLS; try http:// in the base URL"
	}
	return f
}
