package seawall

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/seawall-go/seawall/internal/wire"
)

// Model is a model that the provider offers.
type Model struct{ ID, OwnedBy string }

// Models lists the provider's models. Errors are of type [*Error].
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
	list, _, err := fetch(ctx, c, endpointJob(e, e.request(e.modelsURL, nil)), func(_ *attempt, body []byte) (wire.ModelPage, error) {
		return wire.ParseModels(body)
	})
	if err != nil {
		return nil, err
	}
	for _, m := range list.Models {
		models = append(models, Model(m))
	}
	return models, nil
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
