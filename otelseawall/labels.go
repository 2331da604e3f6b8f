package otelseawall

import (
	"net/url"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/seawall-go/seawall"
)

// maxLabels bounds the targets that metrics name, since a service may take the model
// from its own users. Half is kept for those that have answered, so that a flood of
// made-up names cannot crowd out a real one.
const maxLabels = 128

// A target is where a request goes.
type target struct {
	host, endpoint, model string
	port                  int
	// pooled says that the endpoint is one of a client's own, or is yet to be chosen.
	pooled bool
}

func targetOf(c seawall.CallInfo) target {
	return target{host: c.Host, port: c.Port, endpoint: c.Endpoint, model: c.Model, pooled: c.Endpoint != "" || c.Host == ""}
}

func (t target) attrs() []attribute.KeyValue {
	u := url.URL{Host: t.host}
	port := t.port
	if port == 0 {
		port, _ = strconv.Atoi(u.Port()) // an event that the user made may have none
	}
	attrs := appendText(nil, serverAddressKey, u.Hostname())
	attrs = appendCount(attrs, serverPortKey, port)
	attrs = appendText(attrs, endpointKey, t.endpoint)
	return appendText(attrs, requestModelKey, t.model)
}

// unbounded returns the part of t that a caller can choose. A client's endpoints are
// few, so a model counts once however many serve it.
func (t target) unbounded() target {
	if t.pooled {
		return target{model: t.model}
	}
	return t
}

// labels bounds the values that metrics name. The zero value is ready to use.
type labels struct {
	targets        boundedSet[target]
	responseModels boundedSet[[2]string] // beside the request's
}

// of returns t, or what stands for it past the bound.
func (l *labels) of(t target) target {
	switch {
	case l.admit(t, maxLabels/2):
		return t
	case t.pooled:
		t.model = other
		return t
	}
	return target{host: other, model: other}
}

// confirm notes that t is a real one.
func (l *labels) confirm(t target) { l.admit(t, maxLabels) }

func (l *labels) admit(t target, room int) bool {
	t = t.unbounded()
	return max(len(t.host), len(t.endpoint), len(t.model)) <= maxName && l.targets.admit(t, room)
}

// attrs returns where a call went, and which model answered.
func (l *labels) attrs(c seawall.CallInfo) []attribute.KeyValue {
	t := l.of(targetOf(c))
	answered := c.ResponseModel
	if answered != "" && (t.model == other || len(answered) > maxName || !l.responseModels.admit([2]string{t.model, answered}, 2*maxLabels)) {
		answered = other
	}
	return appendText(t.attrs(), responseModelKey, answered)
}

// A boundedSet keeps the first values that it is offered. It is safe for concurrent use.
type boundedSet[T comparable] struct {
	mu     sync.Mutex
	values map[T]bool
}

// admit reports whether v is in the set, after adding it if the set has fewer than room.
func (s *boundedSet[T]) admit(v T, room int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values[v] {
		return true
	}
	if len(s.values) >= room {
		return false
	}
	if s.values == nil {
		s.values = map[T]bool{}
	}
	s.values[v] = true
	return true
}
