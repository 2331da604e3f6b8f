package main

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
)

var scenarios = slices.Concat(costScenarios, []scenario{
	openStreams,
	burst, avalanche("avalanche-small", 20), avalanche("avalanche-large", 200),
	outage, hang, quotaTold, quotaFleet, quotaUntold, tail,
	ladder, steady,
})

// A scenario measures one client under one seed.
type scenario struct {
	name, title string
	heading     string // scenarios with the same heading share a table
	figures     []figure
	run         func(trial) (result, error)
	load        workload // what run times, in a scenario of cost

	only     []string    // the clients that take part; nil is all
	variants []contender // stand in for seawall
	light    bool        // takes so little CPU that all clients run at once
	once     bool        // too long to repeat for each seed
	virtual  bool        // also works in memory, in virtual time
	seeds    int         // that its tests run, if five are too few for a steady median
	needs    string      // an environment variable
	chart    string      // the title of its panel in the chart
}

// A trial is one run of a scenario.
type trial struct {
	contender
	seed    uint64
	virtual bool
	logf    func(format string, args ...any) // in virtual time
}

// A result holds a trial's values, in the order of the scenario's figures.
type result struct {
	values  []float64
	goodput []float64 // for each chartStep
}

// A figure is something measured, with seawall's target for it if there is one.
type figure struct {
	name     string
	format   string  // for fmt
	overBare bool    // divided by bare's value under the same seed
	min, max float64 // zero is no target
}

func (f figure) met(v float64) bool {
	return (f.min == 0 || v >= f.min) && (f.max == 0 || v <= f.max)
}

// A table holds a scenario's medians by client.
type table struct {
	scenario
	clients []string
	medians map[string]result
}

// field returns those of the chosen clients that take part.
func (s scenario) field(chosen []contender) (field []contender) {
	needsBare := slices.ContainsFunc(s.figures, func(f figure) bool { return f.overBare })
	for _, c := range contenders {
		picked := slices.ContainsFunc(chosen, func(x contender) bool { return x.name == c.name })
		if (picked || c.name == bareName && needsBare) && (s.only == nil || slices.Contains(s.only, c.name)) {
			field = append(field, c)
		}
	}
	if s.variants != nil && len(field) > 0 {
		return s.variants
	}
	return field
}

// tabulate runs every client under every seed. Clients take turns within a
// seed, so that a slow spell on the machine falls on all of them.
func (s scenario) tabulate(field []contender, first uint64, seeds int, run func(trial) (result, error)) (table, error) {
	if s.once {
		seeds = 1
	}
	results := make([][]result, len(field)) // by client, then seed
	for seed := range uint64(seeds) {
		var g errgroup.Group
		if !s.light {
			g.SetLimit(1)
		}
		for i, c := range field {
			g.Go(func() error {
				r, err := run(trial{contender: c, seed: first + seed})
				if err != nil {
					return fmt.Errorf("%s with %s: %w", s.name, c.name, err)
				}
				results[i] = append(results[i], r)
				return nil
			})
		}
		if err := g.Wait(); err != nil {
			return table{}, err
		}
		for n, f := range s.figures {
			if f.overBare {
				bare := results[0][seed].values[n]
				for i := range field {
					results[i][seed].values[n] /= bare
				}
			}
		}
	}

	t := table{scenario: s, medians: map[string]result{}}
	for i, c := range field {
		t.clients = append(t.clients, c.name)
		t.medians[c.name] = result{
			values:  medians(results[i], func(r result) []float64 { return r.values }),
			goodput: medians(results[i], func(r result) []float64 { return r.goodput }),
		}
	}
	return t, nil
}

// medians returns the median at each position of the results' rows.
func medians(results []result, row func(result) []float64) []float64 {
	out := make([]float64, len(row(results[0])))
	for n := range out {
		var column []float64
		for _, r := range results {
			column = append(column, row(r)[n])
		}
		out[n] = quantile(column, 0.5)
	}
	return out
}

// quantile interpolates between neighbours. With no values it is NaN.
func quantile(values []float64, q float64) float64 {
	sorted := slices.DeleteFunc(slices.Sorted(slices.Values(values)), math.IsNaN)
	if len(sorted) == 0 {
		return math.NaN()
	}
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low := int(whole)
	return sorted[low] + part*(sorted[min(low+1, len(sorted)-1)]-sorted[low])
}

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v
	}
	return m / float64(len(values))
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }
