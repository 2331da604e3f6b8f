package httplimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/httplimit"
)

func Example() {
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fresh") })
	cached := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "cached") })
	tiers := map[string]limiter.Priority{"/suggest": limiter.Low, "/checkout": limiter.Critical}

	l, err := limiter.NewSlidingLog(limiter.PerMinute(1))
	if err != nil {
		log.Fatal(err)
	}
	m, err := httplimit.New(l, httplimit.Options{
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		Priority:       func(r *http.Request) limiter.Priority { return tiers[r.URL.Path] },
		Degraded:       cached,
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := m.Wrap(api)

	for _, path := range []string{"/search", "/search", "/suggest", "/checkout"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
		switch {
		case w.Code == http.StatusOK:
			fmt.Println(path, w.Body)
		case w.Header().Get(httplimit.TicketHeader) != "":
			fmt.Println(path, w.Code, "with a ticket")
		default:
			fmt.Println(path, w.Code)
		}
	}
	// Output:
	// /search fresh
	// /search cached
	// /suggest 429
	// /checkout 429 with a ticket
}
