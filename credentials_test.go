package seawall_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

// tokens hands out its first token until that is rejected, and then the next.
type tokens struct {
	mu               sync.Mutex
	left             []string
	asked, refreshes int
}

func (s *tokens) credentials(_ context.Context, rejected http.Header) (http.Header, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked++
	if rejected.Get("Authorization") == "Bearer "+s.left[0] && len(s.left) > 1 {
		s.left = s.left[1:]
		s.refreshes++
	}
	return http.Header{"Authorization": {"Bearer " + s.left[0]}}, nil
}

func TestExpiredTokenIsRefreshedOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		source := &tokens{left: []string{"expired", "fresh", "never needed"}}
		c, srv := connect(t, seawalltest.Options{APIKey: "fresh"}, noRetry, seawall.WithAPIKey("replaced"), seawall.WithCredentials(source.credentials))
		start := time.Now()
		errs := together(50, func(int) error { _, err := call(t.Context(), c, ask("hi")); return err })
		if matching(errs, nil) != 50 || source.refreshes != 1 || source.asked != srv.Stats().Requests {
			t.Errorf("%d answered; %d refreshes; asked %d times for %d requests", matching(errs, nil), source.refreshes, source.asked, srv.Stats().Requests)
		}
		wantElapsed(t, start, 0, 0)
	})
}

func TestSecondRejectionEndsTheCall(t *testing.T) {
	bothWays(t, func(t *testing.T, call caller) {
		source := &tokens{left: []string{"first", "second", "right"}}
		c, _ := connect(t, seawalltest.Options{APIKey: "right"}, seawall.WithCredentials(source.credentials))
		_, err := call(t.Context(), c, ask("hi"))
		if e := wantKind(t, err, seawall.ErrAuth); e.Attempts != 2 {
			t.Errorf("%d attempts", e.Attempts)
		}
	})
}

func TestHealthRefreshesCredentials(t *testing.T) {
	source := &tokens{left: []string{"expired", "fresh"}}
	c, _ := connect(t, seawalltest.Options{APIKey: "fresh"}, seawall.WithCredentials(source.credentials))
	if err := c.Health(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestFailureToGetCredentialsIsNotTheProviders(t *testing.T) {
	down := fmt.Errorf("vault: %w", context.DeadlineExceeded)
	for name, f := range map[string]seawall.Credentials{
		"an error":     func(context.Context, http.Header) (http.Header, error) { return nil, down },
		"a hang":       func(ctx context.Context, _ http.Header) (http.Header, error) { <-ctx.Done(); return nil, ctx.Err() },
		"a line break": func(context.Context, http.Header) (http.Header, error) { return http.Header{"Key": {"a\r\nb: c"}}, nil },
	} {
		virtual(t, name, func(t *testing.T) {
			c, srv := connect(t, seawalltest.Options{}, seawall.WithCredentials(f), flatBreaker)
			for _, err := range arrive(t, c, 30, 0, 0) {
				wantText(t, err, "check the Credentials function")
				if e := wantKind(t, err, seawall.ErrAuth); e.Attempts != 0 || errors.Is(err, seawall.ErrTimeout) {
					t.Fatalf("%v after %d attempts", err, e.Attempts)
				}
			}
			if srv.Stats().Requests != 0 || breakerState(c) != seawall.BreakerClosed {
				t.Errorf("%d requests, and the breaker is %v", srv.Stats().Requests, breakerState(c))
			}
			wantIdle(t, c)
		})
	}
}

func TestCredentialsNeverShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quoting := seawalltest.Reply{Status: 401, Body: `{"error":{"message":"bad: ` + hiddenKey + `"}}`}
		for _, refreshFails := range []bool{false, true} {
			c, srv := connect(t, seawalltest.Options{}, seawall.WithCredentials(func(_ context.Context, rejected http.Header) (http.Header, error) {
				if rejected != nil && refreshFails {
					return nil, fmt.Errorf("cannot renew %s", rejected.Get("X-Odd-Name"))
				}
				return http.Header{"X-Odd-Name": {hiddenKey}}, nil
			}))
			srv.Script(quoting, quoting)
			_, err := c.Chat(t.Context(), ask("hi"))
			wantNoKey(t, wantKind(t, err, seawall.ErrAuth))
		}
	})
}

func TestTransportGetsNoCredentials(t *testing.T) {
	source := &tokens{left: []string{"ours"}}
	r := newRelayed(t, seawalltest.Options{}, seawall.WithCredentials(source.credentials))
	if got, err := r.do(t.Context(), http.MethodPost, "/chat/completions", streamBody); err != nil || got.status != http.StatusOK || source.asked != 0 {
		t.Errorf("got %+v, %v; asked %d times", got, err, source.asked)
	}
}

func TestACallersOwnBadKeyRefreshesNothing(t *testing.T) {
	source := &tokens{left: []string{"expired", "fresh", "never needed"}}
	c, _ := connect(t, seawalltest.Options{APIKey: "fresh"}, seawall.WithCredentials(source.credentials))
	req := ask("hi")
	req.Options.Header = http.Header{"authorization": {"Bearer wrong"}}
	_, err := c.Chat(t.Context(), req)
	if e := wantKind(t, err, seawall.ErrAuth); e.Attempts != 1 || source.refreshes != 0 {
		t.Errorf("%d attempts and %d refreshes", e.Attempts, source.refreshes)
	}

	req.Options.Header = http.Header{"X-Trace": {"7"}}
	if _, err := c.Chat(t.Context(), req); err != nil || source.refreshes != 1 {
		t.Errorf("with a header that is no key: %d refreshes, %v", source.refreshes, err)
	}
}
