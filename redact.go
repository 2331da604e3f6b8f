package seawall

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// shortestSecret keeps a placeholder key such as "x" from mangling every message.
const shortestSecret = 4

var secretName = regexp.MustCompile(`(?i)auth|key|token|secret|passw|cookie|credential|^sig|^code$`)

// redactor returns what removes r's credentials from a text. Providers and
// proxies quote them in errors.
func redactor(r *http.Request) *strings.Replacer {
	var pairs []string
	for _, fields := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range fields {
			if !secretName.MatchString(name) {
				continue
			}
			for _, v := range values {
				v = v[strings.LastIndexByte(v, ' ')+1:] // without "Bearer"
				if len(v) >= shortestSecret {
					pairs = append(pairs, v, "[redacted]", url.QueryEscape(v), "[redacted]")
				}
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

// redactedError is an error whose text has had credentials removed.
type redactedError struct {
	error
	text string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.error }
