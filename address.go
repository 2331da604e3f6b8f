package seawall

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// parseBaseURL never quotes raw, which may hold a key.
func parseBaseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("must be an http or https URL, such as http://localhost:8080/v1")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, errors.New("has a port above 65535")
	}
	for _, added := range []string{"/chat/completions", "/embeddings"} {
		if strings.HasSuffix(strings.TrimRight(u.Path, "/"), added) {
			return nil, fmt.Errorf("must end before %s, which the client adds", added)
		}
	}
	u.Path = cmp.Or(u.Path, "/")
	u.Fragment = ""
	return u, nil
}

// portOf returns u's port, or else that of its scheme.
func portOf(u *url.URL) int {
	if u.Port() != "" {
		port, _ := strconv.Atoi(u.Port()) // url.Parse allows only digits
		return port
	}
	if u.Scheme == "http" {
		return 80
	}
	return 443
}

// checkHeader never quotes the value, which may be a key.
func checkHeader(name, value string) error {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }) {
		return errors.New("a header name is empty or has a space, colon or other separator; give the name and the value apart")
	}
	if strings.ContainsFunc(strings.TrimSpace(value), func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		return fmt.Errorf("the value of header %s has a line break or another control character; remove it", name)
	}
	return nil
}

// cleanKey returns an API key without what is often pasted with it. It never
// quotes the key.
func cleanKey(key string) (string, error) {
	key = strings.TrimPrefix(key, "\ufeff")
	key = strings.TrimSpace(key)
	key = strings.TrimPrefix(key, "Bearer ")
	if strings.HasPrefix(key, `"`) || strings.HasPrefix(key, "'") {
		return "", errors.New("is in quotes; remove them")
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", errors.New("has a line break or a non-ASCII character inside it; copy it again")
	}
	return key, nil
}

// checkHeaders is checkHeader for every value in h.
func checkHeaders(h http.Header) error {
	for name, values := range h {
		for _, value := range values {
			if err := checkHeader(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// basicAuth returns the Authorization header for the user and password of a URL.
func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
