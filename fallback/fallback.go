// Package fallback finds an answer when a provider gives none.
//
// A [Chain] tries its steps in order: another provider, a cheaper or larger
// [Model], a [Static] reply. [Edit] fits the request to one step. A [Cache] serves
// the last good answer and merges identical calls, and [Hold] keeps a stream back
// until it is whole. Each is a [seawall.Chatter], for plain calls and streams, so
// they nest, and each is safe for concurrent use.
//
// An answer's [seawall.Meta] says who gave it, whether it is degraded, and why.
// Its Source is "static" for a canned reply and "cache" for an old one, however
// deeply they are nested.
//
// Nothing here returns an error when it is made. A bad argument, such as a nil
// step, fails every call with a [seawall.ErrBadRequest] that names it.
package fallback

import (
	"context"
	"fmt"

	"github.com/seawall-go/seawall"
)

// invalid stands for something that was made with a bad argument.
func invalid(format string, args ...any) seawall.Chatter {
	err := fmt.Errorf("%w: fallback.%s", seawall.ErrBadRequest, fmt.Sprintf(format, args...))
	return seawall.ChatFunc(func(context.Context, seawall.ChatRequest) (*seawall.ChatResponse, error) {
		return nil, &seawall.Error{Err: err}
	})
}

const settingAdvice = "use a positive value, zero for the default, or seawall.Off"

// callOptions returns the options that a client would find for req.
func callOptions(ctx context.Context, req *seawall.ChatRequest) seawall.CallOptions {
	return seawall.CallOptionsFrom(seawall.WithCallOptions(ctx, req.Options))
}

// core returns c without any Model, Edit, Hold or Cache around it.
func core(c seawall.Chatter) seawall.Chatter {
	switch c := c.(type) {
	case *edited:
		return core(c.inner)
	case held:
		return core(c.Chatter)
	case *cache:
		return core(c.inner)
	}
	return c
}
