package seawall

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// shortestSecret keeps a placeholder key such as "x" from mangling every message.
const shortestSecret = 4

var secretName = regexp.MustCompile(`(?i)auth|key|token|secret|passw|cookie|credential|^sig|^code$`)

// secrets returns the credentials that r carries.
func secrets(r *http.Request) (all []string) {
	if _, password, ok := r.BasicAuth(); ok {
		all = append(all, password)
	}
	for _, fields := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range fields {
			if !secretName.MatchString(name) {
				continue
			}
			for _, v := range values {
				_, token, _ := strings.Cut(v, " ") // without "Bearer"
				all = append(all, v, token)
			}
		}
	}
	return all
}

// redactor returns what removes r's credentials from a text. Providers and
// proxies quote them in errors: as they are, in a URL or in JSON.
func redactor(r *http.Request) *strings.Replacer {
	all := secrets(r)
	slices.SortFunc(all, func(a, b string) int { return len(b) - len(a) }) // one may begin with another
	var pairs []string
	for _, v := range all {
		if len(v) < shortestSecret {
			break
		}
		for _, form := range []string{v, url.QueryEscape(v), strings.ReplaceAll(v, "/", `\/`)} {
			pairs = append(pairs, form, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// redactedError is an error whose text has had credentials removed.
type redactedError struct {
	error
	text string
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.error }
