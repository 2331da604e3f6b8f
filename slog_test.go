package seawall_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleLogObserver() {
	provider := seawalltest.NewInMemory(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Status: 503}, seawalltest.Reply{Text: "Hi"})

	steady := func(_ []string, a slog.Attr) slog.Attr { // leaves out what differs from run to run
		if a.Key == slog.TimeKey || a.Key == "call" || a.Key == "host" || a.Value.Kind() == slog.KindDuration {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: steady}))
	client, err := seawall.New(
		seawall.WithBaseURL(provider.URL), seawall.WithHTTPTransport(provider.Transport()),
		seawall.WithModel("small"), seawall.WithRetry(seawall.Retry{BaseDelay: time.Millisecond}),
		seawall.WithObserver(seawall.LogObserver(logger)),
	)
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()
	_, _ = client.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Hello")}})
	// Output:
	// level=WARN msg="seawall: retrying" model=small attempt=1 error=server error_status=503
	// level=INFO msg="seawall: call done" model=small operation=chat stream=false attempts=2 request_id=req-2 prompt_tokens=2 completion_tokens=1
}

// logbook holds the records of a LogObserver as text.
type logbook struct{ bytes.Buffer }

func (b *logbook) observer(level slog.Level) seawall.Observer {
	return seawall.LogObserver(slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: level})))
}

// want returns the first record that has all the parts.
func (b *logbook) want(t *testing.T, parts ...string) string {
	t.Helper()
records:
	for line := range strings.Lines(b.String()) {
		for _, part := range parts {
			if !strings.Contains(strings.TrimSpace(line)+" ", part+" ") {
				continue records
			}
		}
		return line
	}
	t.Fatalf("no record has %q in:\n%s", parts, b)
	return ""
}

func TestLogSaysWhereTheTimeWent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var book, second logbook
		c, srv := connect(t, seawalltest.Options{Delay: 2 * time.Second, ChunkDelay: time.Second},
			seawall.WithConcurrency(seawall.Concurrency{Limit: 1}), seawall.WithRetry(seawall.Retry{BaseDelay: seawall.Off}),
			seawall.WithObserver(book.observer(slog.LevelDebug)), seawall.WithObserver(second.observer(slog.LevelInfo)))
		srv.Script(seawalltest.Reply{Text: "one"}, seawalltest.Reply{Status: 500, Delay: time.Second}, seawalltest.Reply{Text: "one two"})
		together(2, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second)
			_, err := collect(t.Context(), c, ask("hi"))
			return err
		})
		summary := []string{"level=INFO", `call done"`, "attempts=2", "duration=5s", "queue=1s", "provider=4s", "backoff=0s", "first_token=4s", "completion_tokens=2"}
		second.want(t, summary...)
		_, number, _ := strings.Cut(book.want(t, summary...), " call=")
		call := "call=" + strings.Fields(number)[0]
		book.want(t, call, "level=DEBUG", `waited"`, "reason=queue", "duration=1s")
		book.want(t, call, "level=DEBUG", `attempt done"`, "attempt=1", "status=500", "error=server")
		book.want(t, call, "level=WARN", `retrying"`, "error_status=500")
		book.want(t, call, "level=DEBUG", `first token"`, "duration=4s")
		if n := strings.Count(second.String(), "\n"); n != 3 {
			t.Errorf("%d records at Info, want two calls and a retry:\n%s", n, &second)
		}
	})
}

func TestLogSaysWhyACallWasRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var book logbook
		observer := book.observer(slog.LevelDebug)
		c, srv := connect(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: 503}}}, seawall.WithObserver(observer),
			seawall.WithRetry(seawall.Retry{MaxAttempts: 1}), seawall.WithBreaker(seawall.Breaker{ConsecutiveFailures: 1, OpenFor: 30 * time.Second}))
		_, _ = c.Chat(t.Context(), ask("hi"))
		_, err := c.Chat(t.Context(), ask("hi"))
		observer.Fallback(t.Context(), seawall.FallbackEvent{Step: 1, Err: err})
		srv.SetFaults()
		time.Sleep(time.Minute)
		for range c.ChatStream(t.Context(), ask("one two three")) {
			break
		}
		observer.Limit(t.Context(), seawall.LimitEvent{From: 50, To: 40})
		observer.Hedge(t.Context(), seawall.HedgeEvent{After: time.Second})

		book.want(t, "level=WARN", `breaker changed"`, "model=test-model", "from=closed", "to=open")
		book.want(t, "level=WARN", `request not sent"`, "error=circuit_open", "retry_after=30s", "the model has been failing;")
		book.want(t, "level=WARN", `call failed"`, "attempts=0", "error=circuit_open")
		book.want(t, "level=WARN", `falling back"`, "step=1", "/test-model", "error=circuit_open")
		book.want(t, "level=INFO", `breaker changed"`, "to=closed")
		book.want(t, "level=INFO", `call done"`, "error=canceled")
		book.want(t, "level=DEBUG", `limit changed"`, "to=40")
		book.want(t, "level=DEBUG", `hedging"`, "after=1s")
	})
}

func TestLogNamesTheEndpointItsQuotaAndTheCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var book logbook
		told := seawall.Endpoint{Tier: 1, Quotas: []seawall.Quota{{Requests: limiter.PerMinute(10), Tokens: limiter.PerMinute(1000)}}}
		p := newPool(t, []member{{}, {told, costs60}}, priced, seawall.WithObserver(book.observer(slog.LevelDebug)))
		p.servers[0].Script(seawalltest.Reply{Status: 500})
		_, _ = p.Chat(as(t, "SECRET"), ask(tenTokens))
		book.want(t, `retrying"`, "endpoint=a")
		book.want(t, `call done"`, "endpoint=b", "requests_left=9", "tokens_left=985", "cost=60")
		for range p.ChatStream(t.Context(), ask(tenTokens)) {
			break
		}
		book.want(t, `call done"`, "cost_estimated=true")
		if strings.Contains(book.String(), "SECRET") {
			t.Errorf("the log names the tenant:\n%s", &book)
		}
	})
}

type unpluggedTransport struct{}

func (unpluggedTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.ErrPermission}
}

func TestLogNamesANetworkFault(t *testing.T) {
	var book logbook
	c, _ := connect(t, seawalltest.Options{}, seawall.WithHTTPTransport(unpluggedTransport{}),
		seawall.WithRetry(seawall.Retry{MaxAttempts: 1}), seawall.WithObserver(book.observer(slog.LevelWarn)))
	_, _ = c.Chat(t.Context(), ask("hi"))
	book.want(t, "error=connection", `network="dial tcp: permission denied"`)
}

func TestLogHoldsNoPromptAnswerOrKey(t *testing.T) {
	const secret = "SECRET"
	bothWays(t, func(t *testing.T, call caller) {
		var book logbook
		observer := book.observer(slog.LevelDebug)
		c, srv := connect(t, seawalltest.Options{}, seawall.WithAPIKey("sk-"+secret), seawall.WithObserver(observer))
		replies := []seawalltest.Reply{
			{Text: secret}, {Text: secret, Break: seawalltest.Garble}, {Body: "<html>" + secret},
			{Status: 400, Body: fmt.Sprintf(`{"error":{"code":"invalid_value","message":"bad: %s"}}`, secret)},
			{Status: 500, Body: fmt.Sprintf(`{"error":{"code":"you said %s","type":"%[1]s"}}`, secret)},
		}
		srv.Script(replies...)
		for range replies {
			_, err := call(t.Context(), c, ask(secret))
			observer.Fallback(t.Context(), seawall.FallbackEvent{Err: err})
		}
		book.want(t, "error=bad_request", "error_code=invalid_value")
		book.want(t, "error_status=500")
		if strings.Contains(book.String(), secret) {
			t.Errorf("the log has the secret:\n%s", &book)
		}
	})
}

func TestLogObserverCoversEveryEvent(t *testing.T) {
	for field, value := range reflect.ValueOf(seawall.LogObserver(nil)).Fields() {
		if value.IsNil() {
			t.Errorf("%s is not logged", field.Name)
		}
	}
}
