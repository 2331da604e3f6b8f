package httplimit

import (
	"iter"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// addressPrefix begins the limiter's key for a client that is known by address.
const addressPrefix = "addr:"

// clientKey walks back from the peer through trusted proxies. Each vouches only for
// the hop before it; whatever lies further left, the client may have written.
func (o *Options) clientKey(r *http.Request) string {
	client, ok := parseAddress(r.RemoteAddr)
	if !ok {
		client = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	for hop := range o.hops(r.Header) {
		if !o.trusts(client) {
			break
		}
		before, ok := parseAddress(hop)
		if !ok {
			break // "unknown" and the like count against the proxy
		}
		client = before
	}
	if client.Is6() {
		// One subscriber has a whole /64 to pick addresses from.
		return addressPrefix + netip.PrefixFrom(client, 64).Masked().String()
	}
	return addressPrefix + client.String()
}

func (o *Options) trusts(a netip.Addr) bool {
	return slices.ContainsFunc(o.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(a) })
}

// hops yields the addresses in the forwarded header, nearest first.
func (o *Options) hops(h http.Header) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, rest := range slices.Backward(h[o.ForwardedHeader]) {
			for rest != "" {
				var hop string
				rest, hop = cutLast(rest, ',')
				if hop == "" {
					continue
				}
				if o.ForwardedHeader == "Forwarded" {
					hop = forwardedFor(hop)
				}
				if !yield(hop) {
					return
				}
			}
		}
	}
}

// forwardedFor returns the "for" parameter of one element of a Forwarded header
// (RFC 7239), or "" unless there is exactly one.
func forwardedFor(element string) string {
	var address string
	found := 0
	for element != "" {
		var pair string
		element, pair = cutLast(element, ';')
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") {
			address = strings.Trim(value, `"`)
			found++
		}
	}
	if found != 1 {
		return ""
	}
	return address
}

// cutLast cuts s at its last separator outside quotes. It reads from the right,
// where the proxies wrote, so a quote that the client left open hides nothing.
func cutLast(s string, separator byte) (rest, last string) {
	quoted := false
	for i := len(s) - 1; i >= 0; i-- {
		switch {
		case s[i] == separator && !quoted:
			return s[:i], strings.TrimSpace(s[i+1:])
		case s[i] == '"':
			// Inside a string, any quote but the opening one follows a backslash.
			quoted = !quoted || (i > 0 && s[i-1] == '\\')
		}
	}
	return "", strings.TrimSpace(s)
}

// parseAddress reads an IP address with or without brackets and a port.
func parseAddress(s string) (netip.Addr, bool) {
	withPort, err := netip.ParseAddrPort(s)
	a := withPort.Addr()
	if err != nil {
		a, err = netip.ParseAddr(strings.Trim(s, "[]"))
	}
	return a.Unmap().WithZone(""), err == nil
}
