// Package redact removes a request's credentials from the texts of errors. It
// finds them by the names of the headers and query parameters that carry them.
package redact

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

// IsSecret reports whether a header or a query parameter of that name holds a credential.
func IsSecret(name string) bool { return secretName.MatchString(name) }

// Secrets returns the credentials that r carries. Every value in known is one,
// whatever its name.
func Secrets(r *http.Request, known http.Header) []string {
	var all []string
	for _, values := range known {
		all = appendValues(all, values)
	}
	if _, password, ok := r.BasicAuth(); ok {
		all = append(all, password)
	}
	for _, fields := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range fields {
			if IsSecret(name) {
				all = appendValues(all, values)
			}
		}
	}
	return all
}

func appendValues(all, values []string) []string {
	for _, v := range values {
		_, token, _ := strings.Cut(v, " ") // without "Bearer"
		all = append(all, v, token)
	}
	return all
}

// Replacer returns what removes the secrets from a text. Providers and proxies
// quote them in errors: as they are, in a URL or in JSON.
func Replacer(secrets []string) *strings.Replacer {
	all := slices.Clone(secrets)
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

// Error returns an error that wraps err, and has its text without the secrets.
func Error(err error, secrets []string) error {
	return &redactedError{err, Replacer(secrets).Replace(err.Error())}
}

type redactedError struct {
	error
	text string
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.error }
