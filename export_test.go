package seawall

import "net/http"

// OwnedTransport lets a test put the default transport on a simulated network.
func OwnedTransport(c *Client) *http.Transport { return c.owned }
