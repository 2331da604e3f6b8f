// Package httpchat serves a [seawall.Chatter] as OpenAI's chat completions, plain
// and streamed, so that browsers and any language's SDK can sit behind seawall.
//
// The handler trusts nothing that it is sent. It passes on no header and no field
// that it does not know, and its errors show no key, address or provider's text.
package httpchat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/chatter"
)

// Options configure the handler that [New] returns.
type Options struct {
	// Prepare is required. It checks who is asking, may change the request, and returns
	// the call's context, or nil for that of the HTTP request. It usually sets the
	// model, Options.Tenant and MaxTokens. It must be safe for concurrent use.
	//
	// What it sets, the body cannot override. Its MaxTokens or MaxCompletionTokens
	// bounds both of the body's limits: the lowest is sent, under the name that it set.
	//
	// An error refuses the request, with 403 and without its text unless it is an [*Error].
	Prepare func(*http.Request, *seawall.ChatRequest) (context.Context, error)

	// WriteTimeout limits each write to a slow reader, after which the call is
	// cancelled. It replaces the server's own, which would cut a long answer. The default
	// is 30s, and [seawall.Off] leaves the server's.
	WriteTimeout time.Duration

	// MaxBodyBytes limits the request's body. The default is 20 MiB, and [seawall.Off]
	// means no limit.
	MaxBodyBytes int
}

// An Error from Options.Prepare or the Chatter is sent to the caller as it is.
type Error struct {
	// Status is from 400 to 599. Any other is sent as 403.
	Status int
	// Message defaults to the text of the status.
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Status, e.Message) }

// New returns a handler that answers POST requests with c, at whatever path it is
// mounted. It is safe for concurrent use.
//
// A failure before the first byte gets its HTTP status and Retry-After. One after it
// is an error event, and the stream then has no finish reason and no [DONE]. The
// format cannot take back what it has sent, so for stream rescue give it a
// fallback.Hold. A degraded answer has the header X-Seawall-Degraded and the field
// "degraded", each "static", "cache" or "fallback".
func New(c seawall.Chatter, o Options) (http.Handler, error) {
	const advice = "use a positive value, zero for the default, or seawall.Off"
	switch {
	case chatter.IsNil(c):
		return nil, errors.New("httpchat: the Chatter is nil; give a client")
	case o.Prepare == nil:
		return nil, errors.New("httpchat: Options.Prepare is nil; give a function that checks who is asking, or anyone could spend with your key")
	case o.WriteTimeout < 0 && o.WriteTimeout != seawall.Off:
		return nil, fmt.Errorf("httpchat: Options.WriteTimeout is %v; %s", o.WriteTimeout, advice)
	case o.MaxBodyBytes < 0 && o.MaxBodyBytes != seawall.Off:
		return nil, fmt.Errorf("httpchat: Options.MaxBodyBytes is %d; %s", o.MaxBodyBytes, advice)
	}
	o.WriteTimeout = cmp.Or(o.WriteTimeout, 30*time.Second)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 20<<20)
	return &handler{chatter: c, opts: o}, nil
}

type handler struct {
	chatter seawall.Chatter
	opts    Options
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &writer{w: w, timeout: h.opts.WriteTimeout, abort: func() {}}
	body, refusal := readBody(w, r, h.opts.MaxBodyBytes)
	if refusal != nil {
		out.sendProblem(refusal)
		return
	}
	req, refusal := body.chatRequest()
	if refusal != nil {
		out.sendProblem(refusal)
		return
	}

	asked := req
	ctx, err := h.opts.Prepare(r, &req)
	if err != nil {
		out.sendProblem(refusedBy(err))
		return
	}
	boundLength(&req, asked)

	// The call ends when the reader leaves, even if its context is not the request's.
	ctx, cancel := context.WithCancel(cmp.Or(ctx, r.Context()))
	defer cancel()
	stop := context.AfterFunc(r.Context(), cancel)
	defer stop()
	out.abort = cancel
	out.clearDeadline()

	reply := newReply(out, req.Model)
	if body.Stream {
		err = reply.stream(ctx, h.chatter.ChatStream(ctx, req), body.StreamOptions.IncludeUsage)
	} else {
		err = reply.whole(h.chatter.Chat(ctx, req))
	}
	if err != nil {
		callerChoseModel := asked.Model != "" && asked.Model == req.Model
		out.sendProblem(problemOf(err, callerChoseModel))
	}
}

// boundLength leaves in req, which Prepare has seen, the lowest of its limits and
// of those that the body asked for. Providers ignore or refuse one name or the
// other, so the limit goes under the name that Prepare set, and not the body's.
func boundLength(req *seawall.ChatRequest, asked seawall.ChatRequest) {
	lowest := 0
	for _, limit := range []int{req.MaxTokens, req.MaxCompletionTokens, asked.MaxTokens, asked.MaxCompletionTokens} {
		if limit > 0 && (lowest == 0 || limit < lowest) {
			lowest = limit
		}
	}
	setTokens := req.MaxTokens > 0 && req.MaxTokens != asked.MaxTokens
	setCompletion := req.MaxCompletionTokens > 0 && req.MaxCompletionTokens != asked.MaxCompletionTokens
	if !setTokens && !setCompletion {
		// Prepare may have set the very value that was there.
		setTokens = req.MaxTokens > 0
		setCompletion = !setTokens && req.MaxCompletionTokens > 0
	}

	req.MaxTokens = 0
	req.MaxCompletionTokens = 0
	if setTokens {
		req.MaxTokens = lowest
	}
	if setCompletion {
		req.MaxCompletionTokens = lowest
	}
}
