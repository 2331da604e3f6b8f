// The tests' own certificate stands in for the system's roots, so that the
// client's default transport can be tested over TLS.
//go:debug x509usefallbackroots=1

package seawall_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// trustedCertificate is for 127.0.0.1 and provider.test, in real and virtual time.
var trustedCertificate = sync.OnceValues(func() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
		DNSNames: []string{"provider.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	x509.SetFallbackRoots(roots)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, nil
})

func serverTLS(t *testing.T) *tls.Config {
	t.Helper()
	certificate, err := trustedCertificate()
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}
}

func distrustful() http.RoundTripper {
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
}

// tlsProvider is a simulated provider behind TLS.
type tlsProvider struct {
	*seawalltest.Server
	front              *httptest.Server
	connections, major atomic.Int64
}

func serveTLS(t *testing.T, o seawalltest.Options, http2 bool) (baseURL string, p *tlsProvider) {
	t.Helper()
	p = &tlsProvider{Server: seawalltest.NewInMemory(o)}
	p.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.major.Store(int64(r.ProtoMajor))
		p.ServeHTTP(w, r)
	}))
	p.front.TLS, p.front.EnableHTTP2 = serverTLS(t), http2
	p.front.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.front.Config.ConnState = func(_ net.Conn, s http.ConnState) {
		if s == http.StateNew {
			p.connections.Add(1)
		}
	}
	p.front.StartTLS()
	t.Cleanup(p.front.Close)
	t.Cleanup(p.Close)
	return p.front.URL + "/v1", p
}

// overTLS runs f with the default transport, for both versions of HTTP.
func overTLS(t *testing.T, o seawalltest.Options, f func(*testing.T, *seawall.Client, *tlsProvider)) {
	t.Helper()
	for major := range int64(2) {
		t.Run(fmt.Sprint("HTTP", major+1), func(t *testing.T) {
			url, p := serveTLS(t, o, major == 1)
			f(t, mustNew(t, seawall.WithBaseURL(url), seawall.WithModel("m"), seawall.WithRetry(seawall.Retry{BaseDelay: time.Millisecond}),
				seawall.WithTimeouts(seawall.Timeouts{Connect: time.Minute})), p)
			if p.major.Load() != major+1 {
				t.Errorf("spoke HTTP/%d", p.major.Load())
			}
		})
	}
}

func TestConnectionsAreReused(t *testing.T) {
	const waves, width = 6, 50
	// No request of a wave is answered before all have come, so each needs a connection.
	var mu sync.Mutex
	arrived, wave := 0, make(chan struct{})
	gather := func(seawalltest.Request) seawalltest.Reply {
		mu.Lock()
		full := wave
		if arrived++; arrived%width == 0 {
			close(wave)
			wave = make(chan struct{})
		}
		mu.Unlock()
		<-full
		return seawalltest.Reply{}
	}
	overTLS(t, seawalltest.Options{Answer: gather}, func(t *testing.T, c *seawall.Client, p *tlsProvider) {
		for wave := range waves {
			errs := together(width, func(int) error {
				_, err := wireChat(t.Context(), c, wave%2 == 0, ask("one two"))
				return err
			})
			if matching(errs, nil) != width {
				t.Fatal(errs)
			}
		}
		// On a loaded machine the end of a stream's body may come too late to wait for.
		if n := p.connections.Load(); n >= 2*width {
			t.Errorf("%d connections for %d waves of %d", n, waves, width)
		}
	})
}

func TestErrorsKeepTheConnection(t *testing.T) {
	overTLS(t, seawalltest.Options{}, func(t *testing.T, c *seawall.Client, p *tlsProvider) {
		p.Script(seawalltest.Reply{Status: 500}, seawalltest.Reply{Status: 503}, seawalltest.Reply{Status: 400})
		_, err := collect(t.Context(), c, ask("hi"))
		wantKind(t, err, seawall.ErrBadRequest)
		if _, err := c.Embed(t.Context(), numberedInputs(2)); err != nil || c.Health(t.Context()) != nil || p.connections.Load() != 1 {
			t.Errorf("%v, with %d connections", err, p.connections.Load())
		}
	})
}

// Over HTTP/2 these are stream resets.
func TestBrokenConnections(t *testing.T) {
	overTLS(t, seawalltest.Options{}, func(t *testing.T, c *seawall.Client, p *tlsProvider) {
		cut := seawalltest.Reply{Text: "one two three four", Break: seawalltest.Cut}
		p.Script(seawalltest.Reply{Break: seawalltest.Reset}, cut)
		if resp, err := c.Chat(t.Context(), ask("hi")); err != nil || resp.Text() != "You said: hi" || resp.Meta.Attempts != 3 {
			t.Fatalf("%+v, %v", resp, err)
		}

		cut.Break = seawalltest.StallMidway
		p.Script(cut)
		var last error
		for _, last = range c.ChatStream(t.Context(), ask("hi")) {
			p.front.CloseClientConnections()
		}
		if e := wantKind(t, last, seawall.ErrInterrupted); e.Attempts != 1 {
			t.Error(last)
		}

		p.front.Config.SetKeepAlivesEnabled(false) // GOAWAY after every reply
		for range 5 {
			if _, err := collect(t.Context(), c, ask("hi")); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	url, _ := serveTLS(t, seawalltest.Options{}, true)
	_, err := mustNew(t, seawall.WithBaseURL(url), seawall.WithHTTPTransport(distrustful())).Chat(t.Context(), ask("hi"))
	if e := wantKind(t, err, seawall.ErrConnection); e.Attempts != 1 || e.Retryable() {
		t.Error(err)
	}
}

func TestPingsFindADeadConnection(t *testing.T) {
	config := serverTLS(t)
	config.NextProtos = []string{"h2"}
	synctest.Test(t, func(t *testing.T) {
		c := mustNew(t, seawall.WithBaseURL("https://provider.test"), noRetry, seawall.WithTimeouts(seawall.Timeouts{Read: time.Hour}))
		transport := seawall.OwnedTransport(c)
		transport.Proxy = nil
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, tls.Server(far, config)) }() // a peer that never answers
			return near, nil
		}
		start := time.Now()
		_, err := c.Chat(t.Context(), ask("hi"))
		if wantKind(t, err, seawall.ErrConnection); time.Since(start) > 25*time.Second {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
}

func TestRedirects(t *testing.T) {
	elsewhere := seawalltest.NewServer(seawalltest.Options{})
	t.Cleanup(elsewhere.Close)
	home := seawalltest.NewInMemory(seawalltest.Options{APIKey: hiddenKey})
	t.Cleanup(home.Close)

	mux := http.NewServeMux()
	mux.Handle("/v1/", home)
	mux.Handle("/moved/", http.RedirectHandler("/v1/chat/completions", http.StatusPermanentRedirect))
	mux.Handle("/as-get/", http.RedirectHandler("/v1/chat/completions", http.StatusFound))
	mux.Handle("/away/", http.RedirectHandler(elsewhere.URL+"/chat/completions", http.StatusTemporaryRedirect))
	mux.Handle("/loop/", http.RedirectHandler("more/x", http.StatusTemporaryRedirect))
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)

	for _, path := range []string{"/moved", "/as-get", "/away", "/loop"} {
		for _, stream := range []bool{false, true} {
			c := mustNew(t, seawall.WithBaseURL(front.URL+path), seawall.WithAPIKey(hiddenKey), seawall.WithModel("m"))
			resp, err := wireChat(t.Context(), c, stream, ask("hi"))
			if path != "/moved" {
				wantKind(t, err, seawall.ErrProtocol)
				wantText(t, err, "redirects", "base URL")
			} else if err != nil || resp.Text() != "You said: hi" {
				t.Errorf("within the origin: %+v, %v", resp, err)
			}
		}
	}
	if n := elsewhere.Stats().Requests; n != 0 {
		t.Errorf("%d requests went to another host", n)
	}
}

// net/http reads the proxy's variables once, so the test runs in a process of its own.
func TestHTTPSProxy(t *testing.T) {
	if os.Getenv("SEAWALL_PROXY_CHILD") == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestHTTPSProxy$") //nolint:gosec // this test binary
		child.Env = append(os.Environ(), "SEAWALL_PROXY_CHILD=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	net.DefaultResolver = offlineResolver // only the proxy knows provider.test
	_, provider := serveTLS(t, seawalltest.Options{APIKey: hiddenKey}, true)
	connects := make(chan *http.Request, 10)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connects <- r
		tunnel(t, w, provider.front.Listener.Addr().String())
	}))
	t.Cleanup(proxy.Close)
	for _, name := range []string{"NO_PROXY", "no_proxy", "https_proxy"} {
		t.Setenv(name, "")
	}
	t.Setenv("HTTPS_PROXY", strings.Replace(proxy.URL, "//", "//u:p@", 1))

	c := mustNew(t, seawall.WithBaseURL("https://provider.test/v1"), seawall.WithAPIKey(hiddenKey), seawall.WithModel("m"))
	for _, stream := range []bool{false, true} {
		if resp, err := wireChat(t.Context(), c, stream, ask("hi")); err != nil || resp.Text() != "You said: hi" {
			t.Fatalf("%+v, %v", resp, err)
		}
	}
	r := <-connects
	if len(connects) > 0 || r.Host != "provider.test:443" || r.Header.Get("Proxy-Authorization") != "Basic dTpw" || r.Header.Get("Authorization") != "" {
		t.Errorf("the proxy saw %s %v, and %d more", r.Host, r.Header, len(connects))
	}
}

// tunnel answers a CONNECT by joining it to address.
func tunnel(t *testing.T, w http.ResponseWriter, address string) {
	far, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.Error(err)
		return
	}
	defer near.Close()
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far) }()
	_, _ = io.Copy(far, near)
}

func TestConnectionThatTheServerClosedIsNoFailure(t *testing.T) {
	// It answers once on each connection, and then hangs up on the next request.
	type connKey struct{}
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(connKey{}).(*atomic.Bool).Swap(true) {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, wireAnswer)
	}))
	srv.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, new(atomic.Bool))
	}
	srv.Start()
	defer srv.Close()

	c := mustNew(t, seawall.WithBaseURL(srv.URL))
	for range 20 {
		if resp, err := c.Chat(t.Context(), ask("hi")); err != nil || resp.Meta.Attempts != 1 {
			t.Fatalf("got %+v, %v", resp, err)
		}
	}

	// A bound on requests holds, since the server may have read this one.
	req := ask("hi")
	req.Options.MaxAttempts = 1
	_, err := c.Chat(t.Context(), req)
	wantKind(t, err, seawall.ErrConnection)
}
