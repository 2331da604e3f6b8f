package command

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"io"
	"slices"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

// jobFlags are those that batch and embed share.
type jobFlags struct {
	input    inputFlags
	provider providerFlags
	pace     program.RunFlags
	cost     costFlags
	out      string
	limit    int
	dryRun   bool

	temporary bool // the output is a demo's, and is removed afterwards
}

func (f *jobFlags) register(fs *flag.FlagSet, out string) {
	f.input.register(fs)
	f.provider.register(fs)
	f.pace.Register(fs)
	f.cost.register(fs)
	fs.StringVar(&f.out, "out", "", out)
	fs.IntVar(&f.limit, "limit", 0, "ask only the first `N` rows; a full run reuses their answers")
	fs.BoolVar(&f.dryRun, "dry-run", false, "send and write nothing; print the rows, the first prompt, and the tokens, time and cost to expect")
}

// samples reports whether the job is a demo with no input of the user's.
func (f *jobFlags) samples() bool { return f.provider.demo && f.input.in == "" }

func (f *jobFlags) resolve() error {
	switch {
	case f.input.in == "" && !f.provider.demo:
		return errors.New("give -in and -out, or -demo for a sample")
	case f.out == "" && !f.dryRun && !f.samples():
		return errors.New("give both -in and -out")
	case f.limit < 0:
		return errors.New("-limit cannot be negative")
	}
	if err := f.provider.resolve(!f.dryRun); err != nil {
		return err
	}
	f.pace.Concurrency = cmp.Or(f.pace.Concurrency, f.provider.concurrency())
	return cmp.Or(f.input.resolve(), f.pace.Resolve(), f.cost.resolve())
}

// tag keeps a real run from resuming simulated answers.
func (f *jobFlags) tag() string {
	if f.provider.demo {
		return program.SimulatedTag
	}
	return ""
}

func (f *jobFlags) options(form checkpoint.Form, progress io.Writer) job.Options {
	return job.Options{
		Form:     form,
		Version:  checkpoint.Version2,
		Workers:  f.pace.Concurrency,
		MaxPause: f.pace.MaxPause,
		Shard:    f.pace.Shard,
		Shards:   f.pace.Shards,
		Limit:    f.limit,
		Quota:    f.quota(),
		Progress: progress,
	}
}

// quota returns this process's part of the limits that the flags and the endpoints set.
func (f *jobFlags) quota() job.Quota {
	q := job.Quota{Requests: float64(f.pace.RPM), Tokens: float64(f.pace.TPM)}
	if f.pace.Redis != "" && f.pace.Shards > 1 {
		q.Requests /= float64(f.pace.Shards)
		q.Tokens /= float64(f.pace.Shards)
	}
	endpoints := f.provider.quota()
	return job.Quota{Requests: tighter(q.Requests, endpoints.Requests), Tokens: tighter(q.Tokens, endpoints.Tokens)}
}

// tighter returns the lower of two limits, where zero is no limit.
func tighter(a, b float64) float64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// connect returns the job's client. Unless it fails, the caller must call release.
func (f *jobFlags) connect(ctx context.Context, c console, models []string, more ...seawall.Option) (_ *seawall.Client, release func(), _ error) {
	options, closeRedis, err := f.pace.ClientOptions(ctx)
	if err != nil {
		return nil, nil, err
	}
	var simulated *seawalltest.Server
	if f.provider.demo {
		simulated = f.provider.simulate(c.out)
		failAtFirst(simulated)
		options = append(options, demoRetry)
	}
	releaseOthers := func() {
		if simulated != nil {
			simulated.Close()
		}
		closeRedis()
	}
	client, err := seawall.New(slices.Concat(options, f.provider.options(), f.cost.options(models), more)...)
	if err != nil {
		releaseOthers()
		return nil, nil, err
	}
	return client, func() {
		_ = client.Close()
		releaseOthers()
	}, nil
}

// report prints how a run ended, and what to do next.
func (f *jobFlags) report(w io.Writer, s job.Summary, err error) {
	printf(w, "%v\n", s)
	f.cost.report(w)
	if errors.Is(err, seawall.ErrAuth) {
		printf(w, "%s\n", f.provider.keyAdvice())
	}
	switch {
	case errors.Is(err, errMaxCost):
		printf(w, "Stopped at -max-cost. Run the same command again to spend as much again, or raise it.\n")
	case err != nil:
		printf(w, "Stopped. Run the same command again to resume.\n")
	case s.Done+s.Failed < s.Rows:
		printf(w, "Run the command without -limit for the other rows; these answers are reused.\n")
	}
}
