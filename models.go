package seawall

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
	"github.com/seawall-go/seawall/internal/wire/anthropic"
)

// maxModelPages bounds a list that comes in pages, as Anthropic's does.
const maxModelPages = 500

// Model is a model that the provider offers.
type Model struct{ ID, OwnedBy string }

// Models lists the provider's models, from all its pages. Errors are of type [*Error].
//
// With [WithEndpoints] it lists what a request may name: the keys of each endpoint's
// Models or, where that is nil, what the endpoint lists. It fails only if it has
// nothing to list.
func (c *Client) Models(ctx context.Context) ([]Model, error) {
	if err := c.enterGroup(); err != nil {
		return nil, err
	}
	defer c.leaveGroup()
	if !c.cfg.pooled {
		return c.modelsAt(ctx, c.cfg.endpoints[0])
	}

	lists := make([][]Model, len(c.cfg.endpoints))
	errs := c.eachEndpoint(func(i int, e *endpoint) (err error) {
		lists[i], err = c.modelsAt(ctx, e)
		return err
	})
	var all []Model
	listed := map[string]bool{}
	for _, m := range slices.Concat(lists...) {
		if !listed[m.ID] {
			listed[m.ID] = true
			all = append(all, m)
		}
	}
	if !slices.Contains(errs, nil) {
		return nil, c.allFailed(errs)
	}
	return all, nil
}

func (c *Client) modelsAt(ctx context.Context, e *endpoint) ([]Model, error) {
	models := []Model{}
	if e.models != nil {
		for _, name := range slices.Sorted(maps.Keys(e.models)) {
			models = append(models, Model{ID: name})
		}
		return models, nil
	}
	listed := map[string]bool{}
	after := ""
	for range maxModelPages {
		page, _, err := fetch(ctx, c, modelsJob(e, after), func(_ *attempt, body []byte) (wire.ModelPage, error) {
			return wire.ParseModels(body)
		})
		if err != nil {
			return nil, err
		}
		before := len(models)
		for _, m := range page.Models {
			if !listed[m.ID] {
				listed[m.ID] = true
				models = append(models, Model(m))
			}
		}
		// A server that ignores the cursor sends its first page again.
		if page.After == "" || len(models) == before {
			return models, nil
		}
		after = page.After
	}
	return nil, &Error{Err: &failure{kind: ErrProtocol, advice: fmt.Sprintf("the list of models has more than %d pages", maxModelPages)}}
}

// modelsJob returns the job for one page of e's models: the first, or the one after
// the given model.
func modelsJob(e *endpoint, after string) job {
	page := *e.modelsURL
	if after != "" {
		query := page.Query()
		query.Set("after_id", after)
		page.RawQuery = query.Encode()
	}
	j := endpointJob(e, nil)
	j.encode = func(k *call, _ *target, to wire.Target) (*http.Request, error) {
		r := e.request(&page, nil)
		if to.Quirks.Has(wire.NativeModelList) && e.protocol != AnthropicMessages {
			r.Header = nativeHeader(r.Header, k.options.Header)
		}
		return r, nil
	}
	j.mend = func(a *attempt) bool {
		refused := a.status() == http.StatusUnauthorized || a.status() == http.StatusBadRequest
		return refused && e.protocol != AnthropicMessages && anthropic.IsError(a.refusal) && a.tryQuirks(wire.NativeModelList)
	}
	return j
}

// nativeHeader returns an endpoint's header with the bearer token, or the call's own,
// where Anthropic's own API takes it.
func nativeHeader(endpoint, own http.Header) http.Header {
	h := overlay(endpoint, own).Clone()
	key, isBearer := strings.CutPrefix(h.Get("Authorization"), "Bearer ")
	if isBearer {
		h.Del("Authorization")
	} else {
		key = ""
	}
	AnthropicMessages.wire().Authorize(h, key)
	return h
}

// endpointJob returns the job for a request that asks about e itself. It is part of a group.
func endpointJob(e *endpoint, request *http.Request) job {
	return job{
		info:    CallInfo{Operation: "models"},
		encode:  func(*call, *target, wire.Target) (*http.Request, error) { return request, nil },
		only:    func(t *target) bool { return t.endpoint == e },
		grouped: true,
	}
}
