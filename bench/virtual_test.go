package main

import (
	"cmp"
	"flag"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// TestTargets holds seawall to the load targets in virtual time, where the
// machine's speed plays no part. Add -v for the tables, and -clients for peers.
func TestTargets(t *testing.T) {
	rows := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !s.virtual || s.variants != nil })
	testRows(t, underRace(rows, "burst", "outage", "hang", "quota-told"), contenders)
}

// testRows runs each row as a subtest, prints its table and checks its targets.
// Of the field it runs seawall, or those that -clients names.
func testRows(t *testing.T, rows []scenario, field []contender) {
	names := cmp.Or(*clientFlag, seawallName)
	if names == "all" {
		names = ""
	}
	clients, err := choose(field, names, func(c contender) string { return c.name })
	if err != nil {
		t.Fatal(err)
	}
	collectLess(t)
	for _, s := range rows {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			s.variants = slices.DeleteFunc(slices.Clone(clients), func(c contender) bool {
				return s.only != nil && !slices.Contains(s.only, c.name)
			})
			got := measure(t, s)
			t.Log("\n" + markdown([]table{got}))
			r, ran := got.medians[seawallName]
			if !ran || raceDetector {
				return
			}
			for n, f := range s.figures {
				if !f.met(r.values[n]) {
					t.Errorf("%s: %s = %.4g, want %s", s.name, f.name, r.values[n], f.target())
				}
			}
		})
	}
}

// underRace returns the rows with those names if the race detector is on, and otherwise
// all. Rows cost ten times as much there, and most differ only in their numbers.
func underRace(rows []scenario, names ...string) []scenario {
	if !raceDetector {
		return rows
	}
	return slices.DeleteFunc(slices.Clone(rows), func(s scenario) bool { return !slices.Contains(names, s.name) })
}

// collectLess trades memory for CPU until the test and its subtests have ended.
func collectLess(t *testing.T) {
	before := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

// measure returns a row's medians, over as many seeds as -seeds says. Without that flag it
// stops early if most of the row's seeds have met every target, since their median then does.
// Under the race detector one seed looks for races and leaks, and no target is checked.
func measure(t *testing.T, s scenario) table {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "seeds" })
	switch {
	case given:
		return inVirtualTime(t, s, *seedsFlag)
	case raceDetector:
		return inVirtualTime(t, s, 1)
	}

	seeds := cmp.Or(s.seeds, 5)
	type key struct {
		client string
		seed   uint64
	}
	results := map[key]result{}
	missed := false
	run := s.run
	s.run = func(tr trial) (result, error) { // inVirtualTime runs one at a time
		if r, ok := results[key{tr.name, tr.seed}]; ok {
			return r, nil
		}
		r, err := run(tr)
		results[key{tr.name, tr.seed}] = r
		if err == nil && tr.name == seawallName {
			for n, f := range s.figures {
				missed = missed || !f.met(r.values[n])
			}
		}
		return r, err
	}
	if most := inVirtualTime(t, s, seeds/2+1); !missed {
		return most
	}
	return inVirtualTime(t, s, seeds)
}

// inVirtualTime runs each of s.variants under each seed in a bubble of its own,
// which fails the test if a goroutine is left behind.
func inVirtualTime(t *testing.T, s scenario, seeds int) table {
	t.Helper()
	var mu sync.Mutex // a test has one bubble at a time
	got, err := s.tabulate(s.variants, *firstFlag, seeds, func(tr trial) (r result, err error) {
		mu.Lock()
		defer mu.Unlock()
		tr.virtual = true
		tr.logf = t.Logf
		synctest.Test(t, func(*testing.T) {
			r, err = s.run(tr)
			time.Sleep(time.Minute) // lets the peers' abandoned attempts end
		})
		return r, err
	})
	if err != nil {
		t.Fatal(err)
	}
	return got
}
