package httplimit

import (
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
	lines, rest := r.Header[o.ForwardedHeader], ""
	for o.trusts(client) && (rest != "" || len(lines) > 0) {
		if rest == "" {
			lines, rest = lines[:len(lines)-1], lines[len(lines)-1]
		}
		comma := strings.LastIndexByte(rest, ',')
		hop := strings.TrimSpace(rest[comma+1:])
		if rest = rest[:max(comma, 0)]; hop == "" {
			continue
		}
		if o.ForwardedHeader == "Forwarded" {
			hop = forwardedFor(hop)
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

// forwardedFor returns the "for" parameter of one element of a Forwarded header.
func forwardedFor(element string) string {
	for pair := range strings.SplitSeq(element, ";") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(name, "for") {
			return strings.Trim(value, `"`)
		}
	}
	return ""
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
