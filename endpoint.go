package seawall

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// endpoint is where requests go, and the credentials that go with them.
type endpoint struct {
	givenURL, givenKey *string
	givenHeaders       [][2]string

	host                         string
	origin                       string // the base URL without query or credentials
	chatURL, embedURL, modelsURL *url.URL
	header                       *http.Header // a pointer, which fmt does not follow this deep
}

func (e *endpoint) resolve() error {
	raw, urlName := cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1"), "OPENAI_BASE_URL"
	key, keyName := os.Getenv("OPENAI_API_KEY"), "OPENAI_API_KEY"
	if e.givenURL != nil {
		raw, urlName, key = *e.givenURL, "the base URL (WithBaseURL)", ""
	}
	if e.givenKey != nil {
		key, keyName = *e.givenKey, "the API key (WithAPIKey)"
	}
	base, err := parseBaseURL(raw)
	if err != nil {
		return fmt.Errorf("%s %w", urlName, err)
	}

	e.header = &http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"seawall"}}
	if base.User != nil {
		password, _ := base.User.Password()
		e.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(base.User.Username()+":"+password)))
		base.User = nil
	}
	key = strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(key, "\ufeff")), "Bearer ")
	if strings.HasPrefix(key, `"`) || strings.HasPrefix(key, "'") {
		return fmt.Errorf("%s is in quotes; remove them", keyName)
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fmt.Errorf("%s has a line break or a non-ASCII character inside it; copy it again", keyName)
	}
	if key != "" {
		e.header.Set("Authorization", "Bearer "+key)
	}
	for _, h := range e.givenHeaders {
		if err := checkHeader(h[0], h[1]); err != nil {
			return fmt.Errorf("WithHeader: %w", err)
		}
		e.header.Set(h[0], strings.TrimSpace(h[1]))
	}
	e.givenHeaders = nil

	e.host, e.origin = base.Host, base.Scheme+"://"+base.Host+strings.TrimRight(base.Path, "/")
	e.chatURL, e.embedURL, e.modelsURL = base.JoinPath("chat/completions"), base.JoinPath("embeddings"), base.JoinPath("models")
	return nil
}

// parseBaseURL never quotes raw, which may hold a key.
func parseBaseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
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
	u.Path, u.Fragment = cmp.Or(u.Path, "/"), ""
	return u, nil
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

// request returns a template for attempts to copy. Without a body it is a GET.
func (e *endpoint) request(u *url.URL, body []byte) *http.Request {
	r := &http.Request{Method: http.MethodGet, URL: u, Header: *e.header, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	if body != nil {
		r.Method = http.MethodPost
		setBody(r, body)
	}
	return r
}

func setBody(r *http.Request, body []byte) {
	r.ContentLength = int64(len(body))
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
}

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
