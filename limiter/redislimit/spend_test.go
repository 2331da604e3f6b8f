package redislimit_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter/redislimit"
	"github.com/seawall-go/seawall/seawalltest"
)

// A prompt's token costs 1 and an answer's 10.
const (
	spenders      = 4
	callersEach   = 50
	longestPrompt = 400
	longestAnswer = 100
	dearestCall   = longestPrompt + 10*longestAnswer
	fleetCap      = 300_000 // just over 200 of the largest reservations
)

func cappedClient(s site, providerURL string, o redislimit.Options) (*seawall.Client, error) {
	o.Prefix = s.prefix
	ledger, err := redislimit.NewLedger(s.client, o)
	if err != nil {
		return nil, err
	}
	return seawall.New(seawall.WithBaseURL(providerURL), seawall.WithModel("m"), seawall.WithTimeouts(seawall.Timeouts{Read: time.Hour}),
		seawall.WithPrices(map[string]seawall.Price{"m": {Input: 1e6, Output: 10e6}}),
		seawall.WithSpend(seawall.Spend{Ledger: ledger, Limit: func(context.Context, string) (float64, error) { return fleetCap, nil }}))
}

// spendInReplica has each of its callers go on until the cap refuses it.
func spendInReplica(s site, providerURL string) error {
	c, err := cappedClient(s, providerURL, redislimit.Options{Replicas: spenders, Timeout: time.Minute})
	if err != nil {
		return err
	}
	defer c.Close()
	var callers errgroup.Group
	for range callersEach {
		callers.Go(func() error {
			for {
				prompt := strings.Repeat("x", 1+rand.N(longestPrompt))
				_, err := c.Chat(context.Background(), seawall.ChatRequest{MaxTokens: longestAnswer, Messages: []seawall.Message{seawall.User(prompt)}})
				if errors.Is(err, seawall.ErrSpendLimit) {
					return nil
				}
				if err != nil {
					return err
				}
			}
		})
	}
	return callers.Wait()
}

// The provider keeps its own bill, and makes a token of each byte: four times the
// client's estimate. It holds its first answers until all 200 callers have arrived.
func TestProcessesSpendTheirCapAndLessThanOneCallMore(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		var billed, arrived atomic.Int64
		gathering, gathered := context.WithTimeout(t.Context(), time.Minute)
		defer gathered()
		provider := seawalltest.NewServer(seawalltest.Options{
			Delay:       200 * time.Millisecond,
			Sigma:       0.5,
			CountTokens: func(text string) int { return len(text) },
			Answer: func(r seawalltest.Request) seawalltest.Reply {
				if arrived.Add(1) == spenders*callersEach {
					gathered()
				}
				<-gathering.Done()
				tokens := 1 + rand.N(longestAnswer)
				billed.Add(int64(len(r.Prompt) + 10*tokens))
				return seawalltest.Reply{Tokens: tokens}
			},
		})
		defer provider.Close()
		runFleet(t, spenders, s, provider.URL)

		bill := billed.Load()
		t.Logf("billed %d of %d in %d calls", bill, fleetCap, arrived.Load())
		if errors.Is(gathering.Err(), context.DeadlineExceeded) {
			t.Error("the callers were never all in flight at once")
		}
		if bill < fleetCap || bill >= fleetCap+dearestCall {
			t.Errorf("billed %d under a cap of %d, where a call costs at most %d", bill, fleetCap, dearestCall)
		}
		c, err := cappedClient(s, provider.URL, redislimit.Options{Timeout: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		if spent, err := c.Spent(t.Context(), ""); spent != float64(bill) || err != nil {
			t.Errorf("the ledger has %v, and the provider %d: %v", spent, bill, err)
		}
	})
}

func TestACallThatAnOutageRefusesMayBeTriedAgain(t *testing.T) {
	s := newSite(t, "", silent(t))
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	c, err := cappedClient(s, provider.URL, redislimit.Options{WhenAway: redislimit.DenyAll, Timeout: time.Millisecond, Pause: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_, err = c.Chat(t.Context(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("hi")}})
	e, ok := errors.AsType[*seawall.Error](err)
	if !ok || !errors.Is(err, seawall.ErrSpendLimit) || !e.Retryable() || e.RetryAfter > time.Minute || !strings.Contains(err.Error(), "Redis") {
		t.Errorf("%v; %+v", err, e)
	}
}
