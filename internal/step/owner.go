package step

import (
	"net/http"
	"slices"
	"strings"
	"sync"
)

// An Owner guards the headers that a chain's caller gave, which may hold
// credentials. They go wherever the first step sends them, and from a later step
// only to a provider that has had them from the first. A header that a step sets
// itself is not the caller's, and passes. It is safe for concurrent use.
type Owner struct {
	outer     *Owner // that of the chain around this one
	header    http.Header
	later     bool // this is not the first step
	providers *providers
}

// NewOwner returns the Owner for the first step of a chain whose caller gave
// header. outer is the Owner that the chain found in its context, or nil.
func NewOwner(outer *Owner, header http.Header) *Owner {
	return &Owner{outer: outer, header: header, providers: new(providers)}
}

// Later returns the Owner for the steps after the first.
func (o *Owner) Later() *Owner {
	later := *o
	later.later = true
	return &later
}

// Filter returns the part of header that may go to the provider at origin. It
// does not modify header. A nil Owner lets everything pass.
func (o *Owner) Filter(origin string, header http.Header) http.Header {
	if o == nil || len(header) == 0 {
		return header
	}
	header = o.outer.Filter(origin, header)
	own, removed := without(header, o.header)
	switch {
	case !removed:
		return header
	case !o.later:
		o.providers.add(origin)
		return header
	case o.providers.has(origin):
		return header
	}
	return own
}

// Follow lets the headers go wherever other's do. It is for a call that was merged
// into another with the same headers, and so reaches no client itself.
func (o *Owner) Follow(other *Owner) {
	for ; o != nil; o = o.outer {
		if !o.later {
			o.providers.follow(other.providers)
		}
	}
}

// without returns header less the values that guarded has, and whether it had any.
func without(header, guarded http.Header) (rest http.Header, removed bool) {
	rest = http.Header{}
	for name, values := range header {
		for _, value := range values {
			if holds(guarded, name, value) {
				removed = true
			} else {
				rest[name] = append(rest[name], value)
			}
		}
	}
	return rest, removed
}

func holds(header http.Header, name, value string) bool {
	same := func(v string) bool { return strings.TrimSpace(v) == strings.TrimSpace(value) }
	return slices.ContainsFunc(header.Values(name), same)
}

// providers are those that one call's headers have been sent to.
type providers struct {
	mu       sync.Mutex
	origins  []string
	followed []*providers
}

func (p *providers) add(origin string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.origins, origin) {
		p.origins = append(p.origins, origin)
	}
}

func (p *providers) follow(other *providers) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.followed = append(p.followed, other)
}

func (p *providers) has(origin string) bool {
	p.mu.Lock()
	found := slices.Contains(p.origins, origin)
	followed := p.followed
	p.mu.Unlock()
	return found || slices.ContainsFunc(followed, func(other *providers) bool { return other.has(origin) })
}
