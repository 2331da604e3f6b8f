package seawall

import (
	"net"
	"net/http"
	"time"
)

// newHTTPTransport returns a transport that keeps the given number of idle
// connections.
func newHTTPTransport(idle int, connect time.Duration) *http.Transport {
	// The watchdog enforces Timeouts.Connect, which a call may raise. net/http goes
	// on dialing after a request has left, and this bounds that.
	abandon := max(connect, 30*time.Second)
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: abandon}).DialContext,
		TLSHandshakeTimeout: abandon,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: idle,
		IdleConnTimeout:     90 * time.Second,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second},
	}
}
