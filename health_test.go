package seawall_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestModels(t *testing.T) {
	for body, want := range map[string][]seawall.Model{
		`{"object":"list","data":[{"id":"a","owned_by":"x"},{"id":"b"}]}`: {{ID: "a", OwnedBy: "x"}, {ID: "b"}},
		`[{"id":"a"}]`:                  {{ID: "a"}},
		`{"object":"list","data":null}`: {},
	} {
		if got, err := playing(wireReply{Body: body}).client(t).Models(t.Context()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", body, got, err)
		}
	}
	for body, kind := range map[string]error{`{}`: seawall.ErrProtocol, `<html>`: seawall.ErrProtocol, `[{"error":{"code":401}}]`: seawall.ErrAuth} {
		_, err := playing(wireReply{Body: body}).client(t).Models(t.Context())
		wantKind(t, err, kind)
	}
}

func TestHealthOfTheKeyAndTheServer(t *testing.T) {
	list := wireReply{Body: `{"data":[{"id":"m"}]}`}
	public := wireReply{Body: list.Body, Headers: map[string]string{"Server": "llama.cpp"}}
	for name, tc := range map[string]struct {
		replies []wireReply
		failed  string
	}{
		"well":                    {[]wireReply{list}, ""},
		"wrong key":               {[]wireReply{{Status: 401}}, "the key"},
		"down":                    {[]wireReply{{Status: 503}}, "the server"},
		"a web page":              {[]wireReply{{Body: "<html>"}}, "the server"},
		"public list":             {[]wireReply{public, {Status: 400}}, ""},
		"public list, no chat":    {[]wireReply{public, {Status: 501}}, ""},
		"public list, wrong key":  {[]wireReply{public, {Status: 401}}, "the key"},
		"public list, loading":    {[]wireReply{public, {Status: 503}}, "the server"},
		"no list":                 {[]wireReply{{Status: 404}, {Status: 422}}, ""},
		"no list, wrong key":      {[]wireReply{{Status: 404}, {Body: baseResp(1004, "login fail")}}, "the key"},
		"no list, wrong base URL": {[]wireReply{{Status: 404}, {Status: 404}}, "the server"},
	} {
		t.Run(name, func(t *testing.T) {
			p := playing(tc.replies...)
			err := p.client(t).Health(t.Context())
			if tc.failed != "" {
				wantKind(t, err)
				wantText(t, err, tc.failed+" failed")
			} else if err != nil {
				t.Error(err)
			}
			if len(p.sent) != len(tc.replies) {
				t.Errorf("%d requests", len(p.sent))
			}
		})
	}
}

func TestHealthOfTheConnection(t *testing.T) {
	plain := seawalltest.NewServer(seawalltest.Options{})
	t.Cleanup(plain.Close)
	gone := seawalltest.NewServer(seawalltest.Options{})
	gone.Close()
	secure, _ := serveTLS(t, seawalltest.Options{}, false)

	noDNS := &http.Transport{DialContext: (&net.Dialer{Resolver: offlineResolver}).DialContext}
	for name, tc := range map[string]struct {
		url       string
		transport http.RoundTripper
		want      []string
	}{
		"DNS":         {"https://provider.test/v1", noDNS, []string{"DNS failed"}},
		"TCP":         {gone.URL, nil, []string{"TCP failed"}},
		"not TLS":     {strings.Replace(plain.URL, "http:", "https:", 1), nil, []string{"TLS failed", "try http://"}},
		"certificate": {secure, distrustful(), []string{"TLS failed", "trusts the certificate"}},
	} {
		t.Run(name, func(t *testing.T) {
			err := mustNew(t, seawall.WithBaseURL(tc.url), seawall.WithHTTPTransport(tc.transport)).Health(t.Context())
			wantKind(t, err, seawall.ErrConnection)
			wantText(t, err, tc.want...)
		})
	}
}

// offlineResolver finds no name, and asks nobody.
var offlineResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("offline")
}}

func TestHealthGivesUpAfterThreeSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{})
		srv.Script(seawalltest.Reply{Break: seawalltest.Stall})
		start := time.Now()
		err := c.Health(t.Context())
		if wantKind(t, err, seawall.ErrTimeout); time.Since(start) != 3*time.Second {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		wantText(t, err, "the server failed")
	})
}

func TestHealthGoesPastTheDefenses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, srv := connect(t, seawalltest.Options{}, noRetry, limited(1, seawall.Off))
		srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 500})
		for range 30 {
			wantKind(t, c.Health(t.Context()), seawall.ErrServer)
		}
		var err error
		for i := range 30 {
			if _, err = c.Models(t.Context()); i == 0 {
				wantKind(t, err, seawall.ErrServer) // the checks have not opened the breaker
			}
		}
		wantKind(t, err, seawall.ErrCircuitOpen)

		srv.SetFaults()
		for range c.ChatStream(t.Context(), ask("holds the only slot")) {
			err = c.Health(t.Context())
			break
		}
		if err != nil {
			t.Error(err)
		}
	})
}

// A readiness probe often has one second.
func TestHealthDoesNotWaitForAHungEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, equals(2, seawalltest.Options{}))
		stall := seawalltest.Reply{Break: seawalltest.Stall}
		p.servers[0].Script(stall, stall)
		start := time.Now()
		if err := p.Health(t.Context()); err != nil {
			t.Error(err)
		}
		wantElapsed(t, start, 0, 500*time.Millisecond)
		if health := p.EndpointHealth(t.Context()); !errors.Is(health["a"], seawall.ErrTimeout) || health["b"] != nil {
			t.Error(health)
		}
	})
}
