package seawall

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/redact"
)

// Credentials gives the headers that authorize one attempt. It is called for every
// attempt and from many goroutines, so it should keep a token until that expires.
// The client does not modify what it returns.
//
// rejected, unless nil, are headers that the provider has just refused with a 401.
// Refresh only if they are still the current ones: fifty 401s at once then need
// one refresh.
type Credentials func(ctx context.Context, rejected http.Header) (http.Header, error)

// WithCredentials has f authorize each attempt, for keys that rotate and tokens
// that expire. Its headers replace any of the same names, the key's included.
// After a 401 the call asks f again, once, and resends its request.
//
// f has 30 seconds. Its error is an [ErrAuth], which no breaker counts. It does
// not apply to [Client.Transport].
func WithCredentials(f Credentials) Option { return func(c *config) { c.given.credentials = f } }

const credentialsTimeout = 30 * time.Second

// rejection is a 401 that a call has met with an endpoint's Credentials.
type rejection struct {
	endpoint *endpoint
	header   http.Header // nil once Credentials has been told
}

// authorize sets a.credentials, if a's endpoint has Credentials.
func (a *attempt) authorize() error {
	k := a.call
	e := a.target.endpoint
	if e.credentials == nil || k.relayed {
		return nil
	}
	ctx, cancel := context.WithTimeout(a.ctx, credentialsTimeout)
	defer cancel()
	header, err := e.credentials(ctx, a.rejected)
	if err == nil {
		err = checkHeaders(header)
	}
	if err != nil {
		known := overlay(*e.header, a.rejected)
		secrets := redact.Secrets(&http.Request{URL: e.modelsURL, Header: known}, a.rejected)
		cause := redact.Error(fmt.Errorf("Credentials failed: %w", err), secrets)
		return &failure{kind: ErrAuth, cause: &foreignCause{cause}, advice: "nothing was sent; check the Credentials function"}
	}
	a.credentials = header.Clone()
	return nil
}

// mayRefresh reports whether the provider refused a's Credentials for the first
// time in this call, so that new ones may work.
func (a *attempt) mayRefresh() bool {
	if a.credentials == nil || a.status() != http.StatusUnauthorized {
		return false
	}
	// A caller's own bad key says nothing of the token that it replaced.
	for name := range a.credentials {
		if redact.IsSecret(name) && hasHeader(a.call.options.Header, name) {
			return false
		}
	}
	return a.call.rejectionAt(a.target.endpoint) == nil
}

// hasHeader does not need the names in h to be canonical.
func hasHeader(h http.Header, name string) bool {
	for other := range h {
		if strings.EqualFold(other, name) {
			return true
		}
	}
	return false
}

func (k *call) rejectionAt(e *endpoint) *rejection {
	for i := range k.rejections {
		if k.rejections[i].endpoint == e {
			return &k.rejections[i]
		}
	}
	return nil
}

// takeRejected returns the headers that e has refused, the first time it is asked.
func (k *call) takeRejected(e *endpoint) http.Header {
	r := k.rejectionAt(e)
	if r == nil {
		return nil
	}
	header := r.header
	r.header = nil
	return header
}

// secrets returns the credentials that a's request carries.
func (a *attempt) secrets() []string {
	all := redact.Secrets(a.request, a.credentials)
	if a.rejected != nil {
		all = append(all, redact.Secrets(a.request, a.rejected)...)
	}
	return all
}
