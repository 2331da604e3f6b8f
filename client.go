package seawall

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// A Client calls one provider, or several equal endpoints, through all of its
// defenses. It is safe for concurrent use. Share one for each account: its limits
// hold only among the calls that go through it.
type Client struct {
	cfg    *config // behind a pointer, so that printing a Client shows no key
	owned  *http.Transport
	slots  *slots
	quotas quotas
	counts counters
	// advised is when the client last said that its default limit holds calls back,
	// in Unix nanoseconds.
	advised atomic.Int64

	mu      sync.Mutex
	calls   map[*call]struct{}
	routes  map[routeKey]*route
	groups  int           // operations that are made of several calls, in progress
	closed  bool          // by Close
	drained chan struct{} // made by Shutdown, and closed once nothing is in progress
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
	c := &Client{cfg: cfg, calls: map[*call]struct{}{}, routes: map[routeKey]*route{}}
	if err := c.quotas.add(cfg.quotas, ""); err != nil {
		return nil, fmt.Errorf("seawall: %w", err)
	}
	c.slots = cfg.newSlots()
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

// Shutdown refuses new calls with [ErrClosed], and waits for those that have
// begun: streams, queued calls and retries included. Then it closes the client.
// If ctx ends first, it closes the client at once and returns ctx's error. It may
// be called more than once, and beside Close.
func (c *Client) Shutdown(ctx context.Context) error {
	c.mu.Lock()
	if c.drained == nil {
		c.drained = make(chan struct{})
		c.noteIfIdle()
	}
	drained := c.drained
	c.mu.Unlock()

	defer c.Close()
	select {
	case <-drained:
	case <-ctx.Done():
	}
	if isClosed(drained) {
		return nil
	}
	return ctx.Err()
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

var errClosed = &failure{kind: ErrClosed}

func (c *Client) closeConnections() {
	if c.owned != nil {
		c.owned.CloseIdleConnections()
	}
}

// Format prints the provider's address and no credentials, whatever the verb.
func (c *Client) Format(f fmt.State, _ rune) {
	var places []string
	for _, e := range c.cfg.endpoints {
		places = append(places, e.address)
	}
	_, _ = fmt.Fprintf(f, "seawall.Client(%s)", strings.Join(places, ", ")) // a Formatter cannot report errors
}

// enter registers k, so that Close can end it, and gives it its route.
func (c *Client) enter(k *call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || (c.drained != nil && !k.grouped) {
		return errClosed
	}
	r := c.route(k.routeKey())
	l := r.laneFor(k)
	if l == nil {
		return k.unserved()
	}
	r.active.Add(1)
	r.used = k.start
	k.route = r
	k.lane = l
	c.calls[k] = struct{}{}
	return nil
}

func (c *Client) leave(k *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, k)
	k.route.active.Add(-1)
	c.noteIfIdle()
}

// enterGroup begins an operation that is made of several calls, so that Shutdown
// lets them all run. Their jobs must be marked as grouped, and unless it fails
// the operation must end with leaveGroup.
func (c *Client) enterGroup() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.drained != nil {
		return &Error{Err: errClosed}
	}
	c.groups++
	return nil
}

func (c *Client) leaveGroup() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups--
	c.noteIfIdle()
}

// noteIfIdle finishes a Close or a Shutdown once nothing is in progress. The
// caller holds c.mu.
func (c *Client) noteIfIdle() {
	if len(c.calls) > 0 || c.groups > 0 {
		return
	}
	if c.closed {
		c.closeConnections() // those that were busy at Close
	}
	if c.drained != nil && !isClosed(c.drained) {
		close(c.drained)
	}
}
