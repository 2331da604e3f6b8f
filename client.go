package seawall

import (
	"fmt"
	"net/http"
	"sync"
)

// A Client calls one OpenAI-compatible provider through all of its defenses. It
// is safe for concurrent use. Share one for each account: its limits hold only
// among the calls that go through it.
type Client struct {
	cfg    *config // behind a pointer, so that printing a Client shows no key
	owned  *http.Transport
	slots  *slots
	quotas map[string]*quota // by Quota.Model
	counts counters

	mu     sync.Mutex
	closed bool
	calls  map[*call]struct{}
	models map[modelKey]*model
}

// New returns a client, or an error that names each bad setting. It sends
// nothing and starts no goroutine.
func New(opts ...Option) (*Client, error) {
	cfg := new(config)
	for _, opt := range opts {
		if opt != nil {
			opt(cfg)
		}
	}
	if err := cfg.resolve(); err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	quotas, err := newQuotas(cfg.quotas)
	if err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	c := &Client{
		cfg: cfg, slots: newSlots(cfg.concurrency), quotas: quotas,
		calls: map[*call]struct{}{}, models: map[modelKey]*model{},
	}
	if cfg.transport == nil {
		c.owned = newHTTPTransport(cfg.concurrency.most(), cfg.timeouts.Connect)
		cfg.transport = c.owned
	}
	return c, nil
}

// Close ends every call, waiting or in flight, with [ErrClosed], refuses new
// ones and closes the client's connections. It does not wait for the calls to
// return. It may be called more than once, and always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for k := range c.calls {
		k.cancel(errClosed)
	}
	c.closeConnections()
	return nil
}

var errClosed = &failure{kind: ErrClosed}

func (c *Client) closeConnections() {
	if c.owned != nil {
		c.owned.CloseIdleConnections()
	}
}

// Format prints the provider's address and no credentials, whatever the verb.
func (c *Client) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "seawall.Client(%s)", c.cfg.origin) // a Formatter cannot report errors
}

// enter registers k, so that Close can end it, and gives it its model.
func (c *Client) enter(k *call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	c.calls[k] = struct{}{}
	k.model = c.model(modelKey{k.info.Host, k.info.Model})
	k.model.active.Add(1)
	k.model.used = k.start
	return nil
}

func (c *Client) leave(k *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, k)
	k.model.active.Add(-1)
	if c.closed && len(c.calls) == 0 {
		c.closeConnections() // those that were busy at Close
	}
}
