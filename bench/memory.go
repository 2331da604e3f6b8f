package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// These scenarios weigh the process, so their providers run in another.
var remoteProviders = map[string]seawalltest.Options{
	"streams": {ChunkDelay: time.Hour},
	"steady":  {Delay: 15 * time.Millisecond, Sigma: 0.3, Capacity: 50},
}

func serveProvider(name string) error {
	o, ok := remoteProviders[name]
	if !ok {
		return fmt.Errorf("no provider is named %q", name)
	}
	o.Answer, o.Keep = shortAnswer, -1
	p := seawalltest.NewServer(o)
	defer p.Close()
	fmt.Println(p.URL)
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// remote runs f against a provider in a child process, with the trial's client.
func (t trial) remote(name string, adjust func(*settings), f func(client) (result, error)) (r result, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	cmd := exec.CommandContext(context.Background(), self, "-provider", name) //nolint:gosec // this program
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, stdin.Close(), cmd.Wait()) }()
	s := defaults(endpoint{})
	if _, err := fmt.Fscanln(stdout, &s.url); err != nil {
		return r, fmt.Errorf("reading the provider's address: %w", err)
	}
	adjust(&s)
	c, err := t.build(s)
	if err != nil {
		return r, err
	}
	defer c.close()
	return f(c)
}

// A weight is what the process holds after a collection.
type weight struct{ heap, stacks, goroutines float64 }

func weigh() weight {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return weight{float64(m.HeapAlloc), float64(m.StackInuse), float64(runtime.NumGoroutine())}
}

const streamCount = 5000

var openStreams = scenario{
	name: "streams", title: "5,000 open streams", heading: costs,
	figures: []figure{
		{name: "heap and stacks per stream", format: "%.1f KB"},
		{name: "goroutines per stream", format: "%.1f"},
	},
	run: func(t trial) (result, error) {
		return t.remote("streams", func(s *settings) { s.read, s.inFlight = time.Minute, streamCount }, holdStreams)
	},
}

func holdStreams(c client) (result, error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	runtime.GC() // a sync.Pool takes two collections to empty
	before := weigh()
	for range streamCount {
		flowing := make(chan struct{}, 1)
		wg.Go(func() {
			err := c.stream(ctx, prose[:promptBytes], func(text string) {
				if text != "" {
					flowing <- struct{}{}
				}
			})
			cancel(cmp.Or(err, errors.New("a stream ended early")))
		})
		select {
		case <-flowing:
		case <-ctx.Done():
			return result{}, context.Cause(ctx)
		}
	}
	runtime.GC()
	after := weigh()
	return result{values: []float64{
		(after.heap + after.stacks - before.heap - before.stacks) / streamCount / 1000,
		(after.goroutines - before.goroutines) / streamCount,
	}}, context.Cause(ctx)
}

var steady = scenario{
	name: "steady", title: "1,800 calls/s for a minute", heading: "Steady load", only: []string{seawallName}, once: true,
	figures: []figure{
		{name: "success", format: "%.2f%%", min: 99.9},
		{name: "p99", format: "%.0f ms"},
		{name: "heap growth, second quarter to last", format: "%.2f MB", max: 1},
		{name: "goroutines in the second quarter", format: "%.0f"},
		{name: "goroutines in the last", format: "%.0f"},
	},
	run: func(t trial) (result, error) {
		return t.remote("steady", func(*settings) {}, func(c client) (result, error) { return holdRate(t, c) })
	},
}

func holdRate(t trial, c client) (result, error) {
	const seconds, quarter = 60, 15
	l := load{}.poisson(t.rand(arrivalStream), 1800, 0, seconds*time.Second)
	var heap, goroutines [seconds]float64
	var wg sync.WaitGroup
	start := time.Now()
	wg.Go(func() {
		for i := range seconds {
			time.Sleep(time.Until(start.Add(time.Duration(i)*time.Second + time.Second/2)))
			w := weigh()
			heap[i], goroutines[i] = w.heap/1e6, w.goroutines
		}
	})
	err := l.drive(start, 2*time.Second, forgetful{c})
	wg.Wait()
	early := func(v []float64) float64 { return quantile(v[quarter:2*quarter], 0.5) }
	late := func(v []float64) float64 { return quantile(v[3*quarter:], 0.5) }
	return result{values: []float64{
		l.success(), quantile(l.latencies(), 0.99),
		late(heap[:]) - early(heap[:]), early(goroutines[:]), late(goroutines[:]),
	}}, err
}

// forgetful drops the answers' ids, which would otherwise pile up in the load.
type forgetful struct{ client }

func (f forgetful) chat(ctx context.Context, prompt string, maxTokens int) (id, text string, err error) {
	_, text, err = f.client.chat(ctx, prompt, maxTokens)
	return "", text, err
}
