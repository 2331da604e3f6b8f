package main

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"
)

const unknownKey = "Send your key as a bearer token."

// tenants maps the hash of a key to its tenant. The time of a lookup by hash says
// nothing about the keys.
type tenants map[[sha256.Size]byte]string

// parseTenants reads a list such as "acme=key1,globex=key2".
func parseTenants(list string) (tenants, error) {
	if list == "" {
		return nil, nil
	}
	all := tenants{}
	for entry := range strings.SplitSeq(list, ",") {
		name, key, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		key = strings.TrimSpace(key)
		hash := sha256.Sum256([]byte(key))
		if name == "" || key == "" || all[hash] != "" {
			return nil, errors.New("TENANTS must be a list such as acme=key1,globex=key2, in which no key comes twice")
		}
		all[hash] = name
	}
	return all, nil
}

// identify returns who sent r. With no tenants, anyone may call, and all are one.
func (t tenants) identify(r *http.Request) (tenant string, ok bool) {
	if len(t) == 0 {
		return "anyone", true
	}
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	tenant, ok = t[sha256.Sum256([]byte(key))]
	return tenant, ok
}
