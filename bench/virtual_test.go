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
	testRows(t, rows, contenders)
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
			got := inVirtualTime(t, s, seedsFor(s))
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

// collectLess trades memory for CPU until the test and its subtests have ended.
func collectLess(t *testing.T) {
	before := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

// seedsFor returns how many seeds to run. A target is for the median of several,
// which is too slow under the race detector. There one seed looks for races and
// for leaked goroutines, and the targets are left to the ordinary run.
func seedsFor(s scenario) int {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "seeds" })
	switch {
	case given:
		return *seedsFlag
	case raceDetector:
		return 1
	}
	return cmp.Or(s.seeds, 5)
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
