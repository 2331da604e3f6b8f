package main

import (
	"cmp"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// TestTargets holds seawall to the load targets in virtual time, where the
// machine's speed plays no part. Add -v for the tables, and -clients for peers.
func TestTargets(t *testing.T) {
	clients, err := choose(contenders, cmp.Or(*clientFlag, seawallName), func(c contender) string { return c.name })
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range scenarios {
		if !s.virtual || s.variants != nil {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			got := inVirtualTime(t, s, clients, max(*seedsFlag, s.seeds))
			t.Log("\n" + markdown([]table{got}))
			for n, f := range s.figures {
				if r, ok := got.medians[seawallName]; ok && !f.met(r.values[n]-f.spread) {
					t.Errorf("%s = %.4g, want %s", f.name, r.values[n], f.target())
				}
			}
		})
	}
}

func inVirtualTime(t *testing.T, s scenario, clients []contender, seeds int) table {
	t.Helper()
	var mu sync.Mutex // a test has one bubble at a time
	got, err := s.tabulate(clients, *firstFlag, seeds, func(tr trial) (r result, err error) {
		mu.Lock()
		defer mu.Unlock()
		tr.virtual = true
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
