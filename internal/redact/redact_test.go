package redact

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestEveryFormOfACredentialIsRemoved(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.test/v1?key=in%2Fquery&api-version=2026", nil)
	r.Header.Set("Authorization", "Bearer sk-long")
	r.Header.Set("X-Api-Key", "sk-longer")
	r.Header.Set("X-Short-Token", "x")
	r.Header.Set("X-Team", "payments")
	hide := Replacer(Secrets(r, http.Header{"X-Odd-Name": {"rotating"}}))

	for text, want := range map[string]string{
		"sk-long sk-longer":             "[redacted] [redacted]",
		`in/query in%2Fquery in\/query`: "[redacted] [redacted] [redacted]",
		"rotating":                      "[redacted]",
		"x payments 2026":               "x payments 2026",
	} {
		if got := hide.Replace(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestErrorKeepsItsCause(t *testing.T) {
	err := Error(fmt.Errorf("sk-secret: %w", io.EOF), []string{"sk-secret"})
	if err.Error() != "[redacted]: EOF" || !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
