package seawall

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall/internal/balance"
	"github.com/seawall-go/seawall/internal/wire"
)

// An Endpoint is one of several equal places to send a request: a deployment, a
// key or a replica. It prints, and is logged, without its secrets.
type Endpoint struct {
	// Name stands for the endpoint in Meta.Source ("name/model"), Stats and events.
	// The default is its host, with "#2" and so on added to make it unique.
	Name string
	// BaseURL is required, and is as in [WithBaseURL]. No environment variable is read.
	BaseURL, APIKey string
	// Header is sent with every request, over the key.
	Header http.Header
	// Credentials are as in [WithCredentials].
	Credentials Credentials
	// Protocol is as in [WithProtocol]. The endpoints of one client may differ in it.
	Protocol Protocol
	// Models maps a request's model to the name used here, and the endpoint serves
	// no other. With nil it serves every model under its own name.
	Models map[string]string
	// Weight is its share of the requests. The default is 1.
	Weight int
	// Tier orders endpoints: a higher tier takes only what the lower ones cannot.
	Tier int
	// Limit is the most requests in flight here. By default only the client's
	// [Concurrency] applies, which covers all endpoints together.
	Limit int
	// Quotas are those of its account, and apply beside the client's own. Their
	// limiters' keys begin with "account:NAME:".
	Quotas []Quota
	// Prices are as in [WithPrices], by the request's model, and win over the client's.
	Prices map[string]Price
	// Account groups the endpoints that share one account at the provider: its
	// quotas, its pauses after a 429, and the private state of its messages. With ""
	// the endpoint is an account of its own, named like it.
	Account string
}

// Format prints e's name and host, whatever the verb.
func (e Endpoint) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "seawall.Endpoint(%s)", e.label()) // a Formatter cannot report errors
}

// LogValue gives e's name and host to package slog.
func (e Endpoint) LogValue() slog.Value { return slog.StringValue(e.label()) }

// MarshalText gives e's name and host, so that a list or a struct that holds e
// shows no secret when it is logged as JSON.
func (e Endpoint) MarshalText() ([]byte, error) { return []byte(e.label()), nil }

func (e Endpoint) label() string {
	base, err := parseBaseURL(e.BaseURL)
	if err != nil {
		return e.Name
	}
	return strings.TrimSpace(e.Name + " " + base.Host)
}

// WithEndpoints spreads the client's requests over equal endpoints, and adds to
// those given before. Each attempt goes to one that has room, so a retry or a
// hedge moves to another at once, and a call waits only when none has. An
// endpoint that fails, or whose key is refused, is left out and probed.
//
// It is an error beside an option for one endpoint, such as [WithBaseURL],
// [WithAPIKey], [WithHeader], [WithCredentials] or [WithProtocol]. A call with
// CallOptions.Header stays on the first endpoint's account. [Client.Transport] ignores endpoints.
func WithEndpoints(endpoints ...Endpoint) Option {
	return func(c *config) {
		c.pooled = true
		c.given.endpoints = append(c.given.endpoints, endpoints...)
	}
}

// givenEndpoints holds the options that say where requests go, until they are
// resolved.
type givenEndpoints struct {
	endpoints []Endpoint

	url, key    *string
	headers     [][2]string
	credentials Credentials
	protocol    *Protocol
}

// endpoint is a resolved Endpoint. A client without WithEndpoints has one.
type endpoint struct {
	name    string // empty without WithEndpoints
	host    string
	port    int
	address string // the base URL without query or credentials
	origin  string // to whom the private state of messages belongs

	protocol                                Protocol
	chatURL, embedURL, rerankURL, modelsURL *url.URL

	header      *http.Header // a pointer, which fmt does not follow this deep
	credentials Credentials
	models      map[string]string
	prices      map[string]Price
	quirks      wire.Quirks // those that its host is known for

	id           uint64 // for the balancer
	weight, tier int
	limit        int
	account      *account

	slots *slots   // its own, beside the client's; nil without WithEndpoints
	aside setAside // after its key was refused
}

// account is what the endpoints of one provider account share.
type account struct {
	quotas quotas
	aside  setAside // after its money ran out
}

// resolveEndpoints fills in c.endpoints.
func (c *config) resolveEndpoints() error {
	given := c.given
	c.given = givenEndpoints{} // the keys are kept in one place only
	if !c.pooled {
		e, err := given.single()
		c.endpoints = []*endpoint{e}
		return err
	}
	if given.url != nil || given.key != nil || given.headers != nil || given.credentials != nil || given.protocol != nil {
		return errors.New("WithEndpoints is given beside WithBaseURL, WithAPIKey, WithHeader, WithCredentials or WithProtocol; set those in each Endpoint")
	}
	var err error
	c.endpoints, err = newPool(given.endpoints)
	return err
}

// relayEndpoint returns the endpoint whose slots and account Transport's requests count
// against. Where there are several, it is none of them.
func (c *config) relayEndpoint() *endpoint {
	if c.pooled {
		return &endpoint{limit: Off, account: new(account)}
	}
	return c.endpoints[0]
}

// single returns the endpoint of a client without WithEndpoints.
func (g *givenEndpoints) single() (*endpoint, error) {
	e := Endpoint{
		BaseURL:     cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1"),
		APIKey:      os.Getenv("OPENAI_API_KEY"),
		Header:      http.Header{},
		Credentials: g.credentials,
	}
	names := settingNames{url: "OPENAI_BASE_URL", key: "OPENAI_API_KEY"}
	if g.protocol != nil {
		e.Protocol = *g.protocol
	}
	if e.Protocol == AnthropicMessages && g.url == nil {
		return nil, errors.New(`AnthropicMessages needs a base URL; add WithBaseURL("https://api.anthropic.com/v1") and WithAPIKey`)
	}
	if g.url != nil {
		e.BaseURL = *g.url
		e.APIKey = ""
		names.url = "the base URL (WithBaseURL)"
	}
	if g.key != nil {
		e.APIKey = *g.key
		names.key = "the API key (WithAPIKey)"
	}
	for _, h := range g.headers {
		if err := checkHeader(h[0], h[1]); err != nil {
			return nil, fmt.Errorf("WithHeader: %w", err)
		}
		e.Header.Set(h[0], h[1])
	}
	return newEndpoint(e, names)
}

// settingNames say, for errors, where the user gave the URL and the key.
type settingNames struct{ url, key string }

func newEndpoint(given Endpoint, names settingNames) (*endpoint, error) {
	base, err := parseBaseURL(given.BaseURL)
	if err != nil {
		return nil, fmt.Errorf("%s %w", names.url, err)
	}
	if err := given.Protocol.check(); err != nil {
		return nil, err
	}
	protocol := given.Protocol.wire()
	if added := "/" + protocol.Path(); strings.HasSuffix(strings.TrimRight(base.Path, "/"), added) {
		return nil, fmt.Errorf("%s must end before %s, which the client adds", names.url, added)
	}
	key, err := cleanKey(given.APIKey)
	if err != nil {
		return nil, fmt.Errorf("%s %w", names.key, err)
	}
	header := http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"seawall"}}
	if base.User != nil {
		header.Set("Authorization", basicAuth(base.User))
		base.User = nil
	}
	protocol.Authorize(header, key)
	address := base.Scheme + "://" + base.Host + strings.TrimRight(base.Path, "/")
	return &endpoint{
		host:        base.Host,
		port:        portOf(base),
		address:     address,
		origin:      address,
		protocol:    given.Protocol,
		chatURL:     base.JoinPath(protocol.Path()),
		embedURL:    base.JoinPath("embeddings"),
		rerankURL:   base.JoinPath("rerank"),
		modelsURL:   base.JoinPath("models"),
		header:      new(overlay(header, given.Header)),
		credentials: given.Credentials,
		models:      maps.Clone(given.Models),
		prices:      maps.Clone(given.Prices),
		quirks:      wire.KnownQuirks(base.Hostname()),
		weight:      cmp.Or(given.Weight, 1),
		tier:        given.Tier,
		limit:       cmp.Or(given.Limit, Off),
		account:     new(account),
	}, nil
}

// newPool resolves the endpoints of WithEndpoints.
func newPool(given []Endpoint) ([]*endpoint, error) {
	if len(given) == 0 {
		return nil, errors.New("WithEndpoints has no Endpoint; give at least one")
	}
	taken := map[string]bool{}
	for _, g := range given {
		if g.Name != "" && taken[g.Name] {
			return nil, fmt.Errorf("two endpoints have Endpoint.Name %q; give each its own", g.Name)
		}
		taken[g.Name] = true
	}

	var pool []*endpoint
	accounts := map[string]*account{}
	for i, g := range given {
		e, err := newPooledEndpoint(g, taken, accounts)
		if err != nil {
			return nil, fmt.Errorf("WithEndpoints: endpoint %d: %w", i+1, err)
		}
		pool = append(pool, e)
	}
	return pool, nil
}

// newPooledEndpoint adds the endpoint's name to taken, and its account to accounts.
func newPooledEndpoint(given Endpoint, taken map[string]bool, accounts map[string]*account) (*endpoint, error) {
	if given.Weight < 0 {
		return nil, fmt.Errorf("Endpoint.Weight is %d; use a positive value, or zero for 1", given.Weight)
	}
	if err := setting("Endpoint.Limit", &given.Limit, 0); err != nil {
		return nil, err
	}
	if given.Models != nil && len(given.Models) == 0 {
		return nil, errors.New("Endpoint.Models is empty, so it would serve nothing; leave it nil to serve every model")
	}
	if err := checkHeaders(given.Header); err != nil {
		return nil, fmt.Errorf("Endpoint.Header: %w", err)
	}
	if err := checkPrices("Endpoint.Prices", given.Prices); err != nil {
		return nil, err
	}
	e, err := newEndpoint(given, settingNames{url: "Endpoint.BaseURL", key: "Endpoint.APIKey"})
	if err != nil {
		return nil, err
	}

	e.name = cmp.Or(given.Name, unusedName(e.host, taken))
	taken[e.name] = true
	e.id = balance.Hash(e.name)

	if given.Account == "" {
		// Another key at the same address may belong to another account.
		e.origin = e.address + " " + e.name
	} else {
		e.origin = "account " + given.Account
		accounts[given.Account] = cmp.Or(accounts[given.Account], e.account)
		e.account = accounts[given.Account]
	}
	if err := e.account.quotas.add(given.Quotas, "account:"+cmp.Or(given.Account, e.name)+":"); err != nil {
		return nil, fmt.Errorf("Endpoint.Quotas: %w", err)
	}
	return e, nil
}

func unusedName(host string, taken map[string]bool) string {
	name := host
	for n := 2; taken[name]; n++ {
		name = host + "#" + strconv.Itoa(n)
	}
	return name
}

// nameOf returns e's name for a request's model, and whether e serves it. A
// request without a model, such as that for the list of models, goes anywhere.
func (e *endpoint) nameOf(model string) (string, bool) {
	name, listed := e.models[model]
	return cmp.Or(name, model), listed || e.models == nil || model == ""
}

// namesDiffer reports whether the endpoints that serve model call it by different names.
func (c *config) namesDiffer(model string) bool {
	names := map[string]bool{}
	for _, e := range c.endpoints {
		if name, served := e.nameOf(model); served {
			names[name] = true
		}
	}
	return len(names) > 1
}

// request returns a template for attempts to copy. Without a body it is a GET.
func (e *endpoint) request(u *url.URL, body []byte) *http.Request {
	r := &http.Request{Method: http.MethodGet, URL: u, Header: *e.header, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	if body != nil {
		r.Method = http.MethodPost
		setBody(r, body)
	}
	return r
}

func setBody(r *http.Request, body []byte) {
	r.ContentLength = int64(len(body))
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
}
