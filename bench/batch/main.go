// Command batch measures the real programs, cmd/seawall and examples/batch, against a
// simulated provider on loopback, and prints Markdown. docs/benchmarks.md gives the figures.
//
// It fails if a row is lost or doubled, if a million CSV rows take over 200 MB, or if
// ten times the rows take over one and a half times the processor time for each.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

var (
	rateRows    = flag.Int("rate-rows", 100_000, "rows of the rate run; 0 skips it")
	scaleRows   = flag.Int("scale-rows", 1_000_000, "rows of the larger scale runs, ten times the smaller; 0 skips them")
	only        = flag.String("jobs", "lines,csv,embed,xlsx", "the jobs to scale")
	concurrency = flag.Int("concurrency", 50, "requests at once")
	delay       = flag.Duration("delay", 100*time.Millisecond, "mean time of an answer in the rate run")
)

const (
	maxCSVMemory = 200e6 // for a million rows
	maxGrowth    = 1.5   // of the processor time for a row, at ten times the rows
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal("batch: ", err)
	}
}

func run(ctx context.Context) (err error) {
	programs, err := os.MkdirTemp("", "seawall-batch")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(programs)) }()
	if err := build(ctx, programs); err != nil {
		return err
	}

	fmt.Println("| Job | Rows | Answer takes | Time | CPU for a row | Share of the ideal rate | Peak memory | Resuming when done |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|")
	if *rateRows > 0 {
		if _, err := measure(ctx, programs, jobs["csv"], *rateRows, *delay); err != nil {
			return err
		}
	}
	if *scaleRows == 0 {
		return nil
	}
	for name := range strings.SplitSeq(*only, ",") {
		if err := scale(ctx, programs, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func build(ctx context.Context, into string) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/seawall-go/seawall").Output()
	if err != nil {
		return fmt.Errorf("finding the module; run this from the bench folder: %w", err)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-o", into, "./examples/batch", "./cmd/seawall") //nolint:gosec // our own folder
	cmd.Dir = string(bytes.TrimSpace(root))
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// scale runs one job at two sizes, and checks the targets.
func scale(ctx context.Context, programs, name string) error {
	j, ok := jobs[name]
	if !ok {
		return errors.New("there is no such job")
	}
	small, err := measure(ctx, programs, j, *scaleRows/10, 0)
	if err != nil {
		return err
	}
	large, err := measure(ctx, programs, j, *scaleRows, 0)
	if err != nil {
		return err
	}
	if float64(large.cpuPerRow) > maxGrowth*float64(small.cpuPerRow) {
		return fmt.Errorf("a row took %v, and %v in a tenth of the rows", large.cpuPerRow, small.cpuPerRow)
	}
	if name == "csv" && *scaleRows <= 1_000_000 && large.peak > maxCSVMemory {
		return fmt.Errorf("it took %d bytes of memory", large.peak)
	}
	return nil
}

type result struct {
	cpuPerRow time.Duration
	peak      int64 // zero if the system does not say
}

// measure runs a job, runs it again when it is done, checks its output, and prints a line.
func measure(ctx context.Context, programs string, j job, rows int, delay time.Duration) (r result, err error) {
	dir, err := os.MkdirTemp(programs, "job")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	in := filepath.Join(dir, j.in)
	out := filepath.Join(dir, j.out)
	if err := writeInput(in, rows); err != nil {
		return r, err
	}
	var sent atomic.Int64
	provider := seawalltest.NewServer(seawalltest.Options{Delay: delay, Sigma: 0.3, Keep: -1, Answer: func(r seawalltest.Request) seawalltest.Reply {
		sent.Add(int64(max(len(r.Input), 1)))
		return seawalltest.Reply{Text: answer}
	}})
	defer provider.Close()

	args := slices.Concat(j.args, []string{"-in", in, "-out", out, "-base-url", provider.URL, "-model", "m", "-concurrency", strconv.Itoa(*concurrency)})
	var took [2]time.Duration // to run, and to run again
	for i := range took {
		cmd := exec.CommandContext(ctx, filepath.Join(programs, j.program), args...) //nolint:gosec // built above
		cmd.Env = append(os.Environ(), "OPENAI_API_KEY=")
		start := time.Now()
		if said, err := cmd.CombinedOutput(); err != nil {
			return r, fmt.Errorf("%w: %s", err, said)
		}
		took[i] = time.Since(start)
		r.peak = max(r.peak, peakMemory(cmd.ProcessState))
		if i == 0 {
			r.cpuPerRow = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()) / time.Duration(rows)
		}
	}
	stats := provider.Stats()
	if sent.Load() != int64(rows) || stats.PeakInFlight > *concurrency {
		return r, fmt.Errorf("%d rows sent of %d, with %d requests at once", sent.Load(), rows, stats.PeakInFlight)
	}

	// The ideal keeps every slot busy from the program's start to its end.
	share := ""
	if delay > 0 {
		share = fmt.Sprintf("%.1f%%", 100*stats.Busy.Seconds()/float64(*concurrency)/took[0].Seconds())
	}
	memory := "unknown"
	if r.peak > 0 {
		memory = fmt.Sprintf("%d MB", r.peak/1e6)
	}
	fmt.Printf("| %s | %d | %v | %.1f s | %d µs | %s | %s | %.1f s |\n",
		j.title, rows, delay, took[0].Seconds(), r.cpuPerRow.Microseconds(), share, memory, took[1].Seconds())
	return r, j.check(out, rows)
}
