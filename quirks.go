package seawall

import (
	"errors"

	"github.com/seawall-go/seawall/internal/wire"
)

// triedQuirks are changes to a call's request that one target's refusal asked for, and
// that have not yet been seen to work.
type triedQuirks struct {
	target *target
	quirks wire.Quirks
}

// wireTarget returns what the bytes of k's request for t depend on.
func (k *call) wireTarget(t *target) wire.Target {
	quirks := wire.Quirks(t.quirks.Load())
	if k.tried.target == t {
		quirks |= k.tried.quirks
	}
	return wire.Target{Origin: t.endpoint.origin, Model: t.model, Quirks: quirks}
}

// mendQuirks is the mend of a typed call.
func mendQuirks(a *attempt) bool {
	api, ok := errors.AsType[*APIError](a.failed)
	if !ok || !errors.Is(a.failed, ErrBadRequest) {
		return false
	}
	k := a.call
	asked := wire.QuirksIn(api.Code, api.Message)
	if _, given := k.extra()["stream_options"]; given || !k.info.Stream {
		asked &^= wire.NoStreamOptions
	}
	had := a.to.Quirks
	if asked&^had == 0 {
		return false
	}
	k.tried = triedQuirks{a.target, had | asked}
	return true
}

func (k *call) extra() map[string]any {
	if k.info.Request == nil {
		return nil
	}
	return k.info.Request.Extra
}

// learnQuirks keeps the changes with which a has succeeded, for the model's later calls.
func (t *target) learnQuirks(a *attempt) {
	if tried := a.call.tried; tried.target == t {
		t.quirks.Or(uint32(tried.quirks & wire.Lasting))
	}
}
