package seawall_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawalltest"
)

var hang = seawalltest.Fault{Rate: 1, Break: seawalltest.Stall}

// during returns how many requests each provider gets while f runs.
func (p pool) during(f func()) []int {
	before := p.requests()
	f()
	counts := p.requests()
	for i := range counts {
		counts[i] -= before[i]
	}
	return counts
}

// every makes n calls at that interval.
func every(gap time.Duration, n int, call func() error) []error {
	return together(n, func(i int) error {
		time.Sleep(time.Duration(i) * gap)
		return call()
	})
}

func TestSlowOrHungEndpointGetsFewRequestsUntilItHeals(t *testing.T) {
	faults := map[string]seawalltest.Fault{"slow": {Rate: 1, Delay: 20 * time.Second}, "hung": hang}
	operations := map[string]func(*testing.T, pool) error{
		"chat": func(t *testing.T, p pool) error {
			_, err := p.Chat(t.Context(), ask("hi"))
			return err
		},
		"embeddings": func(t *testing.T, p pool) error {
			_, err := p.Embed(t.Context(), seawall.EmbedRequest{Input: []string{"hi"}, Dimensions: 4})
			return err
		},
	}
	for name, fault := range faults {
		for operation, call := range operations {
			virtual(t, name+"/"+operation, func(t *testing.T) {
				p := newPool(t, equals(3, oneSecond))
				send := func(n int) int {
					return p.during(func() {
						if errs := every(500*time.Millisecond, n, func() error { return call(t, p) }); matching(errs, nil) != n {
							t.Errorf("%d of %d calls succeeded", matching(errs, nil), n)
						}
					})[0]
				}
				send(60)
				p.servers[0].SetFaults(fault)
				if got := send(600); got > 20 {
					t.Errorf("it got %d of 600 requests", got)
				}
				p.servers[0].SetFaults()
				send(260)
				if got := send(150); got < 25 {
					t.Errorf("once healed it got %d of 150 requests", got)
				}
			})
		}
	}
}

func TestDrippingStreamsCountBeforeTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, equals(2, seawalltest.Options{
			Delay: 300 * time.Millisecond, ChunkDelay: 10 * time.Millisecond,
			Answer: func(seawalltest.Request) seawalltest.Reply { return seawalltest.Reply{Tokens: 100} },
		}))
		stream := func() error {
			for _, err := range p.ChatStream(t.Context(), ask("hi")) {
				if err != nil {
					return err
				}
			}
			return nil
		}
		every(time.Second, 20, stream)
		p.servers[0].SetFaults(seawalltest.Fault{Rate: 1, ChunkDelay: time.Second})
		// Its load alone would keep it at five streams or more.
		if got := p.during(func() { every(5*time.Second, 18, stream) }); got[0] > 3 {
			t.Errorf("requests: %v", got)
		}
	})
}

func TestHungTierIsLeftWhateverTheDeadline(t *testing.T) {
	for _, deadline := range []time.Duration{1500 * time.Millisecond, 10 * time.Second, 30 * time.Second} {
		virtual(t, deadline.String(), func(t *testing.T) {
			members := equals(2, oneSecond)
			members[1].Tier = 1
			p := newPool(t, members)
			arrive(t, p, 20, time.Second, deadline)
			if got := p.requests(); got[1] != 0 {
				t.Errorf("while both were healthy, requests: %v", got)
			}
			p.servers[0].SetFaults(hang)
			if answered := matching(arrive(t, p, 360, time.Second, deadline), nil); answered < 348 {
				t.Errorf("%d of 360 calls were answered", answered)
			}
		})
	}
}

func TestTierThatIsAlwaysSlowKeepsItsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := equals(2, oneSecond)
		members[0].provider.Delay = 20 * time.Second
		members[0].Limit = 2
		members[1].Tier = 1
		p := newPool(t, members)
		if got := p.during(func() { traffic(t, p, 1000, 200*time.Millisecond) }); got[0] < 19 {
			t.Errorf("requests: %v", got)
		}
	})
}

func TestLightTrafficSpendsLittleOnProbes(t *testing.T) {
	for _, status := range []int{401, 500} {
		synctest.Test(t, func(t *testing.T) {
			p := newPool(t, equals(4, oneSecond))
			p.servers[0].SetFaults(seawalltest.Fault{Rate: 1, Status: status})
			if got := p.during(func() { traffic(t, p, 720, 500*time.Millisecond) }); got[0] > 21 || slices.Min(got[1:]) < 180 {
				t.Errorf("after %d, requests: %v", status, got)
			}
		})
	}
}
