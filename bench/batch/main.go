// Command batch measures the real batch program, examples/batch, against a simulated
// provider on loopback, and prints Markdown. docs/batches.md gives the figures.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

var (
	rateRows    = flag.Int("rate-rows", 100_000, "rows of the rate run; 0 skips it")
	scaleRows   = flag.Int("scale-rows", 1_000_000, "rows of the larger scale run, ten times the smaller; 0 skips both")
	concurrency = flag.Int("concurrency", 50, "requests at once")
	delay       = flag.Duration("delay", 100*time.Millisecond, "mean time of an answer in the rate run")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal("batch: ", err)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "seawall-batch")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/seawall-go/seawall").Output()
	if err != nil {
		return fmt.Errorf("finding the module; run this from the bench folder: %w", err)
	}
	program := filepath.Join(dir, "batch.exe")
	build := exec.CommandContext(ctx, "go", "build", "-o", program, "./examples/batch") //nolint:gosec // our own folder
	build.Dir, build.Stderr = string(bytes.TrimSpace(root)), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}

	fmt.Println("| Rows | Answer takes | Time | Per row | Share of the ideal rate | Peak memory | Resuming when done |")
	fmt.Println("|---|---|---|---|---|---|---|")
	for _, t := range []trial{{*rateRows, *delay}, {*scaleRows / 10, 0}, {*scaleRows, 0}} {
		if t.rows > 0 {
			if err := t.measure(ctx, program, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

type trial struct {
	rows  int
	delay time.Duration
}

func (t trial) measure(ctx context.Context, program, dir string) error {
	in, out := filepath.Join(dir, "in.jsonl"), filepath.Join(dir, "out.jsonl")
	if err := writeInput(in, t.rows); err != nil {
		return err
	}
	answer := seawalltest.Reply{Text: strings.Repeat("A wall keeps the waves off. ", 7)}
	provider := seawalltest.NewServer(seawalltest.Options{
		Delay: t.delay, Sigma: 0.3, Keep: -1, Answer: func(seawalltest.Request) seawalltest.Reply { return answer },
	})
	defer provider.Close()

	var took [2]time.Duration // to run, and to run again
	var peak int64
	for i := range took {
		cmd := exec.CommandContext(ctx, program, //nolint:gosec // built above
			"-in", in, "-out", out, "-base-url", provider.URL, "-model", "m", "-concurrency", strconv.Itoa(*concurrency))
		cmd.Env = append(os.Environ(), "OPENAI_API_KEY=")
		start := time.Now()
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		took[i], peak = time.Since(start), max(peak, peakMemory(cmd.ProcessState))
	}
	stats := provider.Stats()
	if stats.Requests != t.rows || stats.PeakInFlight > *concurrency {
		return fmt.Errorf("%d requests, %d at once, for %d rows", stats.Requests, stats.PeakInFlight, t.rows)
	}

	// The ideal keeps every slot busy from the program's start to its end.
	share, memory := "", "unknown"
	if t.delay > 0 {
		share = fmt.Sprintf("%.1f%%", 100*stats.Busy.Seconds()/float64(*concurrency)/took[0].Seconds())
	}
	if peak > 0 {
		memory = fmt.Sprintf("%d MB", peak/1e6)
	}
	fmt.Printf("| %d | %v | %.1f s | %d µs | %s | %s | %.1f s |\n",
		t.rows, t.delay, took[0].Seconds(), took[0].Microseconds()/int64(t.rows), share, memory, took[1].Seconds())
	return cmp.Or(checkOutput(out, t.rows), os.Remove(out))
}

func writeInput(path string, rows int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w, text := bufio.NewWriter(f), strings.Repeat("Why build a wall by the sea? ", 7)
	for i := range rows {
		_, _ = fmt.Fprintf(w, `{"id": "request-%d", "prompt": "%s%[1]d"}`+"\n", i, text) // Flush reports it
	}
	return cmp.Or(w.Flush(), f.Close())
}

// checkOutput finds every row once.
func checkOutput(path string, rows int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // nothing was written
	seen, n := make([]bool, rows), 0
	for d := json.NewDecoder(f); d.More(); n++ {
		var r struct {
			ID string `json:"custom_id"`
		}
		if err := d.Decode(&r); err != nil {
			return err
		}
		i, err := strconv.Atoi(strings.TrimPrefix(r.ID, "request-"))
		if err != nil || i < 0 || i >= rows || seen[i] {
			return fmt.Errorf("row %q is unknown or doubled", r.ID)
		}
		seen[i] = true
	}
	if n != rows {
		return fmt.Errorf("the output has %d rows of %d", n, rows)
	}
	return nil
}
