package redislimit_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
	"github.com/seawall-go/seawall/seawalltest"
)

const (
	replicaVariable = "SEAWALL_TEST_REPLICA"
	fleetLimit      = 500
)

// replica is the test binary's work as one process of a fleet. It starts when its
// input ends. With a provider it makes calls under a spend cap, and without one it
// prints how many permits it got.
func replica(job string) error {
	words := strings.Split(job, " ")
	s := site{words[0], words[1], words[2], dial(words[1])}
	defer s.client.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
	if providerURL := words[3]; providerURL != "" {
		return spendInReplica(s, providerURL)
	}
	l, err := algorithms[s.algorithm](s.client, perDay(fleetLimit), redislimit.Options{Prefix: s.prefix, Timeout: time.Minute})
	if err != nil {
		return err
	}
	fmt.Print(offer(l, "", 8, 40))
	return nil
}

// runFleet runs n replicas at once, and returns what each printed.
func runFleet(t *testing.T, n int, s site, providerURL string) (outputs []string) {
	t.Helper()
	input, start, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	job := strings.Join([]string{s.algorithm, s.addresses, s.prefix, providerURL}, " ")
	var fleet []*exec.Cmd
	for range n {
		cmd := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // the test binary itself
		cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", replicaVariable+"="+job)
		cmd.Stdin = input
		cmd.Stdout = new(strings.Builder)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		fleet = append(fleet, cmd)
	}
	_ = start.Close()
	for i, cmd := range fleet {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("replica %d: %v: %s", i, err, cmd.Stdout)
		}
		outputs = append(outputs, fmt.Sprint(cmd.Stdout))
	}
	return outputs
}

func TestProcessesAdmitExactlyTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		total := 0
		for _, output := range runFleet(t, 4, s, "") {
			n, err := strconv.Atoi(output)
			if err != nil {
				t.Fatal(err)
			}
			total += n
		}
		if total != fleetLimit {
			t.Errorf("admitted %d of %d", total, fleetLimit)
		}
	})
}

func TestClientsShareAQuota(t *testing.T) {
	s := newSite(t, "log", env(t, "SEAWALL_TEST_REDIS"))
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	answered := 0
	for range 4 {
		factory := redislimit.Factory(s.client, redislimit.Options{Prefix: s.prefix, Replicas: 4, Timeout: time.Minute})
		c, err := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("m"), seawall.WithTimeouts(seawall.Timeouts{Total: time.Hour}),
			seawall.WithQuota(seawall.Quota{Requests: perDay(7), Tokens: perDay(1e6), Factory: factory}))
		if err != nil {
			t.Fatal(err)
		}
		for range 3 {
			if _, err := c.Chat(t.Context(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("hi")}}); err == nil {
				answered++
			} else if !errors.Is(err, seawall.ErrRateLimited) {
				t.Error(err)
			}
		}
		_ = c.Close()
	}
	if answered != 7 {
		t.Errorf("%d calls were answered, want 7", answered)
	}
}

func TestLeasesSaveTripsAndKeepToTheirBound(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		const limit, block, replicas = 6000, 50, 3
		var sent trips
		s.client.AddHook(&sent)
		var fleet []limiter.Limiter
		total := 0
		for range replicas {
			fleet = append(fleet, s.limiter(t, perDay(limit), redislimit.Options{Replicas: replicas, Lease: block}))
			total += offer(fleet[len(fleet)-1], "", 8, 101)
		}
		if total != replicas*808 || sent.Load() > int64(total/10) {
			t.Errorf("%d permits took %d trips", total, sent.Load())
		}
		if total += offer(fleet[0], "", 8, limit/8); total > limit || total < limit-(replicas-1)*block {
			t.Errorf("with two replicas idle, %d of %d were admitted", total, limit)
		}
		if total += offer(fleet[1], "", 1, block) + offer(fleet[2], "", 1, block); total != limit {
			t.Errorf("in the end, %d of %d were admitted", total, limit)
		}
	})
}

func TestAQuietKeyLeasesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		allow(t, s.limiter(t, perDay(1000), redislimit.Options{Lease: 100}), "", 1)
		if d := allow(t, s.limiter(t, perDay(1000), redislimit.Options{}), "", 999); !d.Allowed {
			t.Errorf("%+v", d)
		}
	})
}

// A flood of keys pushes leases out of memory, which loses their permits.
func TestAFloodOfKeysAdmitsNothingExtra(t *testing.T) {
	s := newSite(t, "log", env(t, "SEAWALL_TEST_REDIS"))
	l := s.limiter(t, limiter.Rate{N: 100, Per: 10 * time.Minute}, redislimit.Options{Lease: 10})
	total := offer(l, "live", 1, 5)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			for j := range 1300 {
				allow(t, l, fmt.Sprint(i, j), 1)
			}
		})
	}
	wg.Wait()
	if total += offer(l, "live", 1, 200); total > 100 || total < 90 {
		t.Errorf("admitted %d of 100", total)
	}
	s.client.Del(t.Context(), s.keys(t)...)
}

func TestLeasedPermitsAreSettled(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		l := s.limiter(t, perDay(1000), redislimit.Options{Lease: 50})
		var decisions []limiter.Decision
		for range 40 {
			decisions = append(decisions, allow(t, l, "", 7))
		}
		// Some are from the block in hand, and most from earlier ones.
		sum := 0
		for i, d := range decisions {
			used := []int{0, 3, 12, 60}[i%4]
			settle(t, l, 7, d, used)
			sum += used
		}
		// A bucket keeps the fraction of a permit that drained before its refund.
		if got := offer(l, "", 1, 1000); got != 1000-sum && (s.algorithm == "log" || got != 999-sum) {
			t.Errorf("%d remained, want %d", got, 1000-sum)
		}
	})
}

var usedCPU = regexp.MustCompile(`used_cpu_(?:sys|user):([\d.]+)`)

// BenchmarkDecisions has 32 callers ask for one key that always has room, with and
// without leases of 100, and reports the ratio as x-lease. The server's time for a
// decision is from its own statistics, so nothing else should be using it.
func BenchmarkDecisions(b *testing.B) {
	for algorithm := range algorithms {
		b.Run(algorithm, func(b *testing.B) {
			s := newSite(b, algorithm, env(b, "SEAWALL_TEST_REDIS"))
			perSecond := func(lease, each int) float64 {
				l, start := s.limiter(b, limiter.PerSecond(1e9), redislimit.Options{Lease: lease}), time.Now()
				return float64(offer(l, "", 32, each)) / time.Since(start).Seconds()
			}
			serverSeconds := func() (sum float64) {
				for _, match := range usedCPU.FindAllStringSubmatch(s.client.Info(b.Context(), "cpu").Val(), -1) {
					seconds, _ := strconv.ParseFloat(match[1], 64)
					sum += seconds
				}
				return sum
			}
			for b.Loop() {
				before := serverSeconds()
				plain := perSecond(0, 2000)
				b.ReportMetric((serverSeconds()-before)*1e6/(32*2000), "server-µs")
				leased := perSecond(100, 50_000)
				b.ReportMetric(plain, "plain/s")
				b.ReportMetric(leased, "leased/s")
				b.ReportMetric(leased/plain, "x-lease")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkMemory reports what Redis holds for a key with 10,000 admissions.
func BenchmarkMemory(b *testing.B) {
	for algorithm := range algorithms {
		b.Run(algorithm, func(b *testing.B) {
			for b.Loop() {
				s := newSite(b, algorithm, env(b, "SEAWALL_TEST_REDIS"))
				offer(s.limiter(b, perDay(10_000), redislimit.Options{}), "", 10, 1000)
				key := s.client.Keys(b.Context(), s.prefix+"*").Val()[0]
				b.ReportMetric(float64(s.client.MemoryUsage(b.Context(), key, 0).Val()), "B/key")
				s.client.Del(b.Context(), key)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
