package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/limiter"
)

// CallOptions adjust one call. Zero fields inherit from the context (see
// [WithCallOptions]) and then from the client.
type CallOptions struct {
	Timeouts Timeouts
	// MaxAttempts is as in [Retry].
	MaxAttempts int
	// Priority orders the calls that wait for a slot or a quota. When the queue is
	// full, a call takes the place of one of lower priority.
	Priority limiter.Priority
	// Header replaces the client's headers of the same names. In a fallback chain
	// it goes to the first provider only.
	Header http.Header
	// Restart says that the caller handles Chunk.Reset, so that a stream that
	// breaks midway may start again. [Client.Transport] ignores it.
	Restart bool
	// Tenant says whom the call is for. Within a priority, tenants share the queues
	// for slots and quota fairly, and a spend cap is held for each. "" is a tenant
	// like any other. It is never sent to the provider, nor used as a metric label.
	Tenant string
	// Affinity makes calls with the same value prefer the same endpoint, which has
	// their prompt in its cache. Use a conversation's id. It gives way under load.
	Affinity string
}

type callOptionsKey struct{}

// WithCallOptions returns a context whose calls use o, over any options that ctx
// has already. It reaches through [Client.Transport]. A request's own Options
// win over it, field by field.
func WithCallOptions(ctx context.Context, o CallOptions) context.Context {
	return context.WithValue(ctx, callOptionsKey{}, o.over(CallOptionsFrom(ctx)))
}

// CallOptionsFrom returns the options that ctx carries. Do not modify their Header.
func CallOptionsFrom(ctx context.Context) CallOptions {
	o, _ := ctx.Value(callOptionsKey{}).(CallOptions)
	return o
}

func (o CallOptions) over(base CallOptions) CallOptions {
	return CallOptions{
		Timeouts:    o.Timeouts.over(base.Timeouts),
		MaxAttempts: cmp.Or(o.MaxAttempts, base.MaxAttempts),
		Priority:    cmp.Or(o.Priority, base.Priority),
		Header:      overlay(base.Header, o.Header),
		Restart:     o.Restart || base.Restart,
		Tenant:      cmp.Or(o.Tenant, base.Tenant),
		Affinity:    cmp.Or(o.Affinity, base.Affinity),
	}
}

// resolve checks o and fills in the client's settings.
func (o *CallOptions) resolve(cfg *config) error {
	err := errors.Join(o.Timeouts.inherit(cfg.timeouts), setting("MaxAttempts", &o.MaxAttempts, cfg.retry.MaxAttempts))
	err = cmp.Or(err, checkHeaders(o.Header))
	if err != nil {
		return fmt.Errorf("CallOptions: %w", err)
	}
	return nil
}

// overlay returns base with the headers of top in place of its own. It modifies
// neither.
func overlay(base, top http.Header) http.Header {
	if len(top) == 0 {
		return base
	}
	h := base.Clone()
	if h == nil {
		h = http.Header{}
	}
	for name, values := range top {
		values = slices.Clone(values)
		for i, v := range values {
			values[i] = strings.TrimSpace(v)
		}
		h[http.CanonicalHeaderKey(name)] = values
	}
	return h
}
