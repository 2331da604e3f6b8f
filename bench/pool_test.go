package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawalltest"
)

const (
	randomName = "random choice"
	chainName  = "Chain"
)

// balancers are the ways to use a pool of endpoints.
var balancers = []contender{{randomName, newRandomChoice}, {chainName, newChainOfEquals}, {seawallName, newBalanced}}

// A pool is some providers, each at an address of its own.
type pool []*seawalltest.Server

// pool starts n hosted providers, which the caller closes. adjust may be nil.
func (t trial) pool(n int, adjust func(i int, o *seawalltest.Options)) pool {
	p := make(pool, n)
	for i := range p {
		o := seawalltest.Hosted()
		o.Seed = uint64(i)
		o.Answer = obey
		if adjust != nil {
			adjust(i, &o)
		}
		p[i], _ = t.serve(o, o.Answer)
	}
	return p
}

func (p pool) close() {
	for _, s := range p {
		s.Close()
	}
}

// settings gives a client an endpoint for each provider.
func (p pool) settings() settings {
	hosts := router{}
	s := untuned(endpoint{transport: hosts})
	for i, provider := range p {
		host := fmt.Sprintf("127.0.0.%d:0", i+1)
		hosts[host] = provider.Transport()
		s.pool = append(s.pool, seawall.Endpoint{BaseURL: "http://" + host + "/v1", APIKey: apiKey})
	}
	return s
}

// total adds up a counter over the providers.
func (p pool) total(counter func(seawalltest.Stats) int) (n int) {
	for _, s := range p {
		n += counter(s.Stats())
	}
	return n
}

func requests(s seawalltest.Stats) int  { return s.Requests }
func throttled(s seawalltest.Stats) int { return s.Throttled }

// A router is a transport to providers in memory, by their hosts.
type router map[string]http.RoundTripper

func (r router) RoundTrip(req *http.Request) (*http.Response, error) {
	return r[req.URL.Host].RoundTrip(req)
}

func newBalanced(s settings) (client, error) {
	c, err := seawall.New(seawall.WithEndpoints(s.pool...), seawall.WithHTTPTransport(s.transport))
	if err != nil {
		return nil, err
	}
	return walled{c, []*seawall.Client{c}}, nil
}

// newChainOfEquals has a client for each endpoint, and tries them in order.
func newChainOfEquals(s settings) (client, error) {
	var w walled
	var steps []seawall.Chatter
	for _, e := range s.pool {
		c, err := endpoint{e.BaseURL, s.transport}.connect(seawall.WithConcurrency(seawall.Concurrency{Limit: e.Limit}))
		if err != nil {
			return nil, err
		}
		w.clients = append(w.clients, c)
		steps = append(steps, c)
	}
	w.Chatter = fallback.Chain(fallback.Options{}, steps...)
	return w, nil
}

// newRandomChoice is plain retry that draws an endpoint by weight for each attempt.
func newRandomChoice(s settings) (client, error) {
	choice := randomChoice{next: s.transport}
	for _, e := range s.pool {
		base, err := url.Parse(e.BaseURL)
		if err != nil {
			return nil, err
		}
		for range max(e.Weight, 1) {
			choice.hosts = append(choice.hosts, base.Host)
		}
	}
	s.endpoint = endpoint{s.pool[0].BaseURL, choice}
	return newPlainRetry(s)
}

type randomChoice struct {
	hosts []string // each as often as its weight
	next  http.RoundTripper
}

func (c randomChoice) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Host = c.hosts[rand.N(len(c.hosts))]
	return c.next.RoundTrip(req)
}
