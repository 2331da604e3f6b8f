package seawall

import (
	"bytes"
	"errors"
	"io"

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
	return wire.Target{
		Origin: t.endpoint.origin, Model: t.model, Quirks: quirks,
		PromptCache: k.client.cfg.promptCache, AnswerLimit: k.cost.Output,
	}
}

// mendQuirks is the mend of a typed call. It takes up a quirk only if that changes
// the request, so a refusal that merely sounds like one costs nothing more.
func mendQuirks(a *attempt) bool {
	api, ok := errors.AsType[*APIError](a.failed)
	if !ok || !errors.Is(a.failed, ErrBadRequest) {
		return false
	}
	var useful wire.Quirks
	for quirk := range (wire.QuirksIn(api.Code, api.Message) &^ a.to.Quirks).All() {
		if !bytes.Equal(a.bodyWith(quirk), a.bodyWith(0)) {
			useful |= quirk
		}
	}
	return a.tryQuirks(useful)
}

// tryQuirks has the call go again with quirks, and reports whether any is new.
func (a *attempt) tryQuirks(quirks wire.Quirks) bool {
	if quirks&^a.to.Quirks == 0 {
		return false
	}
	a.call.tried = triedQuirks{a.target, a.to.Quirks | quirks}
	return true
}

// bodyWith returns what a would have sent with more quirks.
func (a *attempt) bodyWith(quirks wire.Quirks) []byte {
	to := a.to
	to.Quirks |= quirks
	request, err := a.call.encode(a.call, a.target, to)
	if err != nil {
		return nil
	}
	reader, _ := request.GetBody() // ours, and it cannot fail
	body, _ := io.ReadAll(reader)
	return body
}

// learnQuirks keeps the changes with which a has succeeded, for the model's later calls.
func (t *target) learnQuirks(a *attempt) {
	if lasting := uint32(a.to.Quirks & wire.Lasting); lasting&^t.quirks.Load() != 0 {
		t.quirks.Or(lasting)
	}
}
