package fallback

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/answer"
	"github.com/seawall-go/seawall/internal/chatter"
)

// CacheOptions configure a [Cache].
type CacheOptions struct {
	// Scope names whose call this is, such as a user. Calls in different scopes never
	// share an answer, and a call whose scope is "" shares with none. By default all
	// calls of one CallOptions.Tenant are in one scope. It must be safe for concurrent use.
	Scope func(context.Context) string

	// MaxBytes bounds the memory of the stored answers; the oldest go first. The
	// default is 64 MiB, and [seawall.Off] means no limit.
	MaxBytes int

	// MaxAge is the oldest that an answer may be, when a call begins, to be served.
	// The default is an hour, and [seawall.Off] means no limit.
	MaxAge time.Duration

	// When says whether an error is one to serve an old answer for, as in [Options].
	When func(error) bool

	// Observer has its Fallback function called each time an old answer is served.
	Observer seawall.Observer
}

// Cache returns c with a memory of its answers, and with identical calls merged.
// Calls are identical if their scope, request body, CallOptions.Tenant and
// CallOptions.Header are.
//
// Every call goes to c. If it fails, is about to miss its deadline or gets only a
// [Static] reply, the last good answer is served in its place, as by the next step
// of a [Chain]: degraded, with Meta.Source "cache" and no Usage. An answer that is
// degraded, unfinished, empty, only reasoning or stopped by a content filter is never
// stored.
//
// A call that is identical to one in flight, with the same CallOptions, shares its
// request and gets its own copy of the answer; a stream gets every chunk from the
// first. The request has the context values of the first caller, and ends when the
// last one leaves. Callers whose deadlines are far apart may still send one each. A
// stream is held in memory while it runs, within the limits that [Hold] has.
func Cache(c seawall.Chatter, o CacheOptions) seawall.Chatter {
	switch {
	case chatter.IsNil(c):
		return invalid("Cache was given a nil Chatter; give it a client")
	case o.MaxBytes < 0 && o.MaxBytes != seawall.Off:
		return invalid("CacheOptions.MaxBytes is %d; %s", o.MaxBytes, settingAdvice)
	case o.MaxAge < 0 && o.MaxAge != seawall.Off:
		return invalid("CacheOptions.MaxAge is %v; %s", o.MaxAge, settingAdvice)
	}
	_, chained := core(c).(*chain)
	return &cache{
		inner: c, opts: o,
		answers: newStore(cmp.Or(o.MaxBytes, 64<<20), cmp.Or(o.MaxAge, time.Hour)),
		flights: flights{chained: chained, byKey: map[flightKey]*flight{}},
	}
}

type cache struct {
	inner   seawall.Chatter
	opts    CacheOptions
	answers *store
	flights flights
}

func (c *cache) Chat(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	return c.route(ctx, &req).Chat(ctx, req)
}

func (c *cache) ChatStream(ctx context.Context, req seawall.ChatRequest) iter.Seq2[seawall.Chunk, error] {
	return func(yield func(seawall.Chunk, error) bool) {
		c.route(ctx, &req).ChatStream(ctx, req)(yield)
	}
}

// route returns what answers this one call.
func (c *cache) route(ctx context.Context, req *seawall.ChatRequest) seawall.Chatter {
	key, ok := c.key(ctx, req)
	if !ok {
		return c.inner
	}
	old, ok := c.old(key)
	if !ok {
		return merged{cache: c, key: key}
	}
	both := newChain(Options{When: c.opts.When, Observer: c.opts.Observer}, merged{cache: c, key: key, refuseCanned: true}, old)
	both.when = c.servesAfter
	return both
}

// servesAfter reports whether an old answer may take the place of err.
func (c *cache) servesAfter(err error) bool {
	switch {
	case errors.Is(err, errCanned):
		return true
	case c.opts.When != nil:
		return c.opts.When(err)
	}
	return worthAnother(err)
}

// old returns the last good answer for key, as a step.
func (c *cache) old(key digest) (ready, bool) {
	stored := c.answers.get(key)
	if stored == nil {
		return ready{}, false
	}
	return ready{ChatFunc: func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		resp := copyResponse(stored)
		resp.Usage = seawall.Usage{}
		resp.Meta = seawall.Meta{Source: chatter.SourceCache}
		return resp, nil
	}}, true
}

// digest stands for a request, so that no prompt or credential is kept.
type digest [sha256.Size]byte

// key reports false for a call that must share nothing.
func (c *cache) key(ctx context.Context, req *seawall.ChatRequest) (digest, bool) {
	var scope string
	if c.opts.Scope != nil {
		scope = c.opts.Scope(ctx)
		if scope == "" {
			return digest{}, false
		}
	}
	body, err := req.MarshalJSON()
	if err != nil {
		return digest{}, false // the client will say what is wrong
	}
	o := callOptions(ctx, req)
	h := sha256.New()
	// Quoting keeps the parts apart, and fmt sorts a map. A hash never fails.
	_, _ = fmt.Fprintf(h, "%q %q %q ", scope, o.Tenant, o.Header)
	h.Write(body)
	return digest(h.Sum(nil)), true
}

// remember stores resp, which must not change afterwards, if it is a good answer.
func (c *cache) remember(key digest, resp *seawall.ChatResponse) {
	if !resp.Meta.Degraded && len(resp.Choices) > 0 && !slices.ContainsFunc(resp.Choices, isNoAnswer) {
		c.answers.put(key, resp)
	}
}

func isNoAnswer(c seawall.Choice) bool {
	finish := answer.Classify(c.FinishReason)
	m := c.Message
	return finish == answer.Filtered || finish == answer.Failed || answer.Empty(m.Content, m.Refusal, len(m.ToolCalls))
}
