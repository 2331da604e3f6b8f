package seawall_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
)

// requestSent returns the request that a client with these options makes.
func requestSent(t *testing.T, opts ...seawall.Option) (sent *http.Request) {
	t.Helper()
	c := mustNew(t, append(opts, seawall.WithHTTPTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		sent = r
		return playing(wireReply{Body: wireAnswer}).RoundTrip(r)
	})))...)
	if _, err := c.Chat(t.Context(), ask("hi")); err != nil {
		t.Fatal(err)
	}
	return sent
}

func TestAddressAndKey(t *testing.T) {
	type options = []seawall.Option
	base, key := seawall.WithBaseURL, seawall.WithAPIKey
	const usual = "http://a.test/v1/chat/completions"
	for name, tc := range map[string]struct {
		envURL    string
		opts      options
		url, auth string
	}{
		"defaults":                 {"", nil, "https://api.openai.com/v1/chat/completions", "Bearer sk-env"},
		"the environment":          {"http://a.test/v1\r\n", nil, usual, "Bearer sk-env"},
		"a key in code":            {"http://a.test/v1", options{key("sk-code")}, usual, "Bearer sk-code"},
		"an empty key in code":     {"http://a.test/v1", options{key("")}, usual, ""},
		"a URL in code gets none":  {"http://b.test", options{base("http://a.test/v1")}, usual, ""},
		"stray space":              {"", options{base(" http://a.test/v1\n"), key("\ufeff sk-code\r\n")}, usual, "Bearer sk-code"},
		"Bearer pasted too":        {"", options{base("http://a.test/v1"), key("Bearer sk-code")}, usual, "Bearer sk-code"},
		"trailing slashes":         {"", options{base("http://a.test/v1//")}, usual, ""},
		"no /v1 is added":          {"", options{base("http://a.test")}, "http://a.test/chat/completions", ""},
		"another prefix":           {"", options{base("HTTP://[::1]:81/api/a%2Fb/v4#x")}, "http://[::1]:81/api/a%2Fb/v4/chat/completions", ""},
		"a query":                  {"", options{base("https://a.test/d/?api-version=1&b=%2B")}, "https://a.test/d/chat/completions?api-version=1&b=%2B", ""},
		"a password":               {"", options{base("http://u:p@a.test/v1")}, usual, "Basic dTpw"},
		"a header wins over a key": {"", options{base("http://a.test/v1"), seawall.WithHeader("authorization", "Token x\n"), key("k")}, usual, "Token x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OPENAI_BASE_URL", tc.envURL)
			t.Setenv("OPENAI_API_KEY", "sk-env\n")
			r := requestSent(t, tc.opts...)
			if _, has := r.Header["Authorization"]; r.URL.String() != tc.url || r.Header.Get("Authorization") != tc.auth || has != (tc.auth != "") {
				t.Errorf("%s with %v", r.URL, r.Header)
			}
		})
	}
}

const hiddenKey = "sk-hidden/0123456789+abcdef"

func TestBadSettingsAreNamed(t *testing.T) {
	local := seawall.WithBaseURL("http://a.test")
	for _, tc := range []struct {
		option seawall.Option
		want   string
	}{
		{seawall.WithBaseURL(""), "WithBaseURL"},
		{seawall.WithBaseURL(hiddenKey), "WithBaseURL"},
		{seawall.WithBaseURL("localhost:8080/v1"), "http or https"},
		{seawall.WithBaseURL("http://u:" + hiddenKey + "@a.test:x"), "WithBaseURL"},
		{seawall.WithBaseURL("http://a.test:80800"), "port"},
		{seawall.WithBaseURL("http://a.test/v1/chat/completions/"), "before /chat/completions"},
		{seawall.WithBaseURL("http://a.test/v1/embeddings"), "before /embeddings"},
		{seawall.WithAPIKey(hiddenKey + "\nmore"), "WithAPIKey"},
		{seawall.WithAPIKey(hiddenKey + "\u200b"), "WithAPIKey"},
		{seawall.WithAPIKey(`"` + hiddenKey + `"`), "quotes"},
		{seawall.WithHeader("Api-Key: "+hiddenKey, ""), "WithHeader"},
		{seawall.WithHeader("Api-Key", hiddenKey+"\r\nX: y"), "Api-Key"},
		{seawall.WithEmbedBatchSize(-2), "WithEmbedBatchSize"},
		{seawall.WithMaxReplyBytes(-2), "WithMaxReplyBytes"},
		{seawall.WithTimeouts(seawall.Timeouts{Read: -2}), "Timeouts.Read"},
		{seawall.WithRetry(seawall.Retry{Budget: -0.5}), "Retry.Budget"},
		{seawall.WithConcurrency(seawall.Concurrency{Queue: -2}), "Concurrency.Queue"},
		{seawall.WithConcurrency(seawall.Concurrency{Max: 5}), "Concurrency.Max"},
		{seawall.WithConcurrency(seawall.Concurrency{Adaptive: true, Min: 9, Max: 5}), "Concurrency.Min"},
		{seawall.WithConcurrency(seawall.Concurrency{Adaptive: true, Limit: seawall.Off}), "Concurrency.Limit"},
		{seawall.WithQuota(seawall.Quota{Requests: limiter.Rate{N: 5, Per: 60}}), "Quota.Requests"},
		{seawall.WithQuota(seawall.Quota{Tokens: limiter.Rate{N: 5}}), "Quota.Tokens"},
		{seawall.WithQuota(seawall.Quota{Model: "m"}, seawall.Quota{Model: "m"}), "Quota.Model"},
		{seawall.WithBreaker(seawall.Breaker{ErrorRate: 30}), "Breaker.ErrorRate"},
		{seawall.WithHedge(seawall.Hedge{After: -2}), "Hedge.After"},
	} {
		_, err := seawall.New(local, tc.option)
		wantText(t, err, tc.want)
		wantNoKey(t, err)
	}

	t.Setenv("OPENAI_BASE_URL", "a.test/v1")
	_, err := seawall.New(seawall.WithEmbedBatchSize(-2))
	wantText(t, err, "OPENAI_BASE_URL", "WithEmbedBatchSize")
	t.Setenv("OPENAI_BASE_URL", "")
	t.Setenv("OPENAI_API_KEY", "密钥")
	_, err = seawall.New()
	wantText(t, err, "OPENAI_API_KEY")
}

func TestRefusalSaysWhenNoKeyWasSent(t *testing.T) {
	_, err := playing(wireReply{Status: 401}).client(t).Chat(t.Context(), ask("hi"))
	wantText(t, err, "no API key was sent", "WithAPIKey")
	_, err = playing(wireReply{Status: 401}).client(t, seawall.WithAPIKey("k")).Chat(t.Context(), ask("hi"))
	wantText(t, err, "check the API key")
}

// wantNoKey prints v in every way: itself, what it points to, and as a field.
func wantNoKey(t *testing.T, v any) {
	t.Helper()
	values := []any{v, struct{ private, Public any }{v, v}}
	if p := reflect.ValueOf(v); p.Kind() == reflect.Pointer {
		values = append(values, p.Elem().Interface())
	}
	wantHidden(t, "v +v #v s q x d t f c p T", values...)
}

// wantHidden prints and logs the values with each of the verbs.
func wantHidden(t *testing.T, verbs string, values ...any) {
	t.Helper()
	var out strings.Builder
	for _, v := range values {
		for verb := range strings.FieldsSeq(verbs) {
			fmt.Fprintf(&out, "%"+verb+"\n", v)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	for _, form := range []string{"hidden", fmt.Sprintf("%x", "hidden")} {
		if before, _, found := strings.Cut(out.String(), form); found {
			t.Errorf("%T shows the key after %q", values[0], before[max(len(before)-200, 0):])
		}
	}
}

func TestKeysNeverShow(t *testing.T) {
	quoted := strings.Join([]string{hiddenKey, url.QueryEscape(hiddenKey), strings.ReplaceAll(hiddenKey, "/", `\/`)}, " ")
	reply := func(r wireReply) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) { return playing(r).RoundTrip(req) })
	}
	for place, option := range map[string]seawall.Option{
		"bearer":   seawall.WithAPIKey(hiddenKey),
		"header":   seawall.WithHeader("api-key", hiddenKey),
		"query":    seawall.WithBaseURL("http://a.test/v1?key=" + url.QueryEscape(hiddenKey)),
		"password": seawall.WithBaseURL("http://u:" + url.QueryEscape(hiddenKey) + "@a.test/v1"),
	} {
		for how, rt := range map[string]http.RoundTripper{
			"quoted":        reply(wireReply{Status: 401, Body: `{"error":{"code":"` + hiddenKey + `","message":"` + quoted + `"}}`, Headers: map[string]string{"Echo": hiddenKey}}),
			"in a 200":      reply(wireReply{Body: `{"error":"` + quoted + `"}`}),
			"at the cutoff": reply(wireReply{Status: 500, Body: strings.Repeat("x", 1988) + hiddenKey}),
			"unreadable":    reply(wireReply{Body: `{"choices":"` + hiddenKey + `","data":"` + hiddenKey + `"}`}),
			"redirected":    reply(wireReply{Status: 307, Headers: map[string]string{"Location": "http://b.test/?key=" + hiddenKey}}),
			"by the transport": roundTripFunc(func(*http.Request) (*http.Response, error) {
				return nil, fmt.Errorf("%s: %w", quoted, io.EOF)
			}),
		} {
			virtual(t, place+"/"+how, func(t *testing.T) {
				c := mustNew(t, seawall.WithBaseURL("http://a.test/v1"), option, seawall.WithHTTPTransport(rt))
				_, chatErr := c.Chat(t.Context(), ask("hi"))
				_, streamErr := collect(t.Context(), c, ask("hi"))
				for _, err := range []error{chatErr, streamErr, c.Health(t.Context())} {
					wantNoKey(t, wantKind(t, err))
					if api, ok := errors.AsType[*seawall.APIError](err); ok {
						wantNoKey(t, api)
					}
				}
				for _, v := range []any{c, c.Transport(), c.Stats(), option} {
					wantNoKey(t, v)
				}
			})
		}
	}
}
