package balance

import (
	"math"
	"strconv"
	"testing"
)

func idle(weights ...float64) []Candidate {
	all := make([]Candidate, len(weights))
	for i, w := range weights {
		all[i] = Candidate{ID: Hash("endpoint " + strconv.Itoa(i)), Weight: w, Room: 1}
	}
	return all
}

func shares(candidates []Candidate) []float64 {
	const keys = 20_000
	got := make([]float64, len(candidates))
	for i := range keys {
		got[Pick(candidates, Hash(strconv.Itoa(i)))] += 1.0 / keys
	}
	return got
}

func TestKeysSpreadByWeight(t *testing.T) {
	got := shares(idle(1, 2, 7))
	for i, want := range []float64{0.1, 0.2, 0.7} {
		if math.Abs(got[i]-want) > 0.015 {
			t.Errorf("shares %.3f", got)
		}
	}
}

func TestRemovingAnEndpointMovesOnlyItsKeys(t *testing.T) {
	all := idle(1, 1, 1, 1)
	for i := range 1000 {
		key := Hash(strconv.Itoa(i))
		before := Pick(all, key)
		if after := Pick(all[:3], key); before != 3 && after != before {
			t.Fatalf("key %d moved from %d to %d", i, before, after)
		}
	}
}

func TestOnlyAClearDifferenceMovesARequest(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*Candidate)
		want   float64
	}{
		"a little busier":   {func(c *Candidate) { c.Load = 3 }, 0.5},
		"much busier":       {func(c *Candidate) { c.Load = 10 }, 0},
		"a little slower":   {func(c *Candidate) { c.Slowness = 2 }, 0.5},
		"much slower":       {func(c *Candidate) { c.Slowness = 10 }, 0},
		"of unknown speed":  {func(c *Candidate) { c.Slowness = 0 }, 0.5},
		"its quota is thin": {func(c *Candidate) { c.Room = 0.1 }, 0},
	} {
		pair := idle(1, 1)
		pair[0].Slowness = 1
		pair[1].Slowness = 1
		tc.change(&pair[0])
		if got := shares(pair)[0]; math.Abs(got-tc.want) > 0.02 {
			t.Errorf("%s: it gets %.2f of the keys, want %.2f", name, got, tc.want)
		}
	}
}

func TestSlowEndpointsDoNotPassRequestsToEachOther(t *testing.T) {
	all := idle(1, 1, 1, 1)
	for i, slowness := range []float64{10, 10, 10, 1} {
		all[i].Slowness = slowness
	}
	if got := shares(all); got[3] < 0.999 {
		t.Errorf("shares %.3f", got)
	}
}

func TestSlowEndpointRelievesABusyOneOnlyWhileItIsFarLessBusy(t *testing.T) {
	for load, want := range map[int]float64{0: 1, 10: 0} {
		pair := idle(1, 1)
		pair[0].Slowness = 10
		pair[0].Load = load
		pair[1].Slowness = 1
		pair[1].Load = 100
		if got := shares(pair)[0]; math.Abs(got-want) > 0.001 {
			t.Errorf("with a load of %d it gets %.2f of the keys, want %.2f", load, got, want)
		}
	}
}

func TestOnlyTheRatioOfWeightsMatters(t *testing.T) {
	for _, weight := range []float64{1, 100} {
		pair := idle(weight, weight)
		pair[0].Load = 10
		if got := shares(pair)[0]; got > 0 {
			t.Errorf("with weights of %v the busy one gets %.2f of the keys", weight, got)
		}
	}
}
