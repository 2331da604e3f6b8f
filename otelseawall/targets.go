package otelseawall

import (
	"sync"

	"go.opentelemetry.io/otel/attribute"
)

const (
	// maxTargets bounds the pairs of host and model that metrics name, since a service
	// may take the model from its own users. Half is kept for pairs that have
	// answered, so that a flood of made-up names cannot crowd out a real one.
	maxTargets = 128
	// other is the conventions' value for what is outside a known set.
	other = "_OTHER"
)

type target struct{ host, model string }

// targets are the pairs that metrics may name. The zero value is ready to use.
type targets struct {
	mu    sync.Mutex
	named map[target]bool
}

// label returns the pair itself, or the one that stands for all past the bound.
func (ts *targets) label(host, model string) target {
	if t := (target{host, model}); ts.admit(t, maxTargets/2) {
		return t
	}
	return target{other, other}
}

func (ts *targets) attrs(host, model string) []attribute.KeyValue {
	t := ts.label(host, model)
	return targetAttrs(t.host, t.model)
}

// confirm notes that the pair is a real one.
func (ts *targets) confirm(host, model string) { ts.admit(target{host, model}, maxTargets) }

func (ts *targets) admit(t target, room int) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.named[t] {
		return true
	}
	if len(ts.named) >= room || len(t.host) > maxName || len(t.model) > maxName {
		return false
	}
	if ts.named == nil {
		ts.named = map[target]bool{}
	}
	ts.named[t] = true
	return true
}
