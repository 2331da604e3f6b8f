package main

import (
	"slices"
	"testing"
)

// TestDefaults holds seawall, with its default settings and at the times of real
// models, to each row's targets. For one row beside its peers:
//
//	go test -run Defaults/blip -v -clients all
func TestDefaults(t *testing.T) {
	rows := slices.Concat(errorRows, slowRows, throttleRows, adaptiveRows, shortRows)
	rows = underRace(rows, "blip", "hang-20s", "failover-hang", "chain-healthy", "quota-bare", "quota-anthropic", "adaptive-slower")
	testRows(t, rows, []contender{plainContender, {failsafeName, newFailsafe}, {seawallName, newSeawall}})
}

// shortRows are the tuned rows' loads, with the tuning taken away. An avalanche
// still has the adaptive limit on.
var shortRows = []scenario{
	withoutTuning(burst, success(0), figure{name: "p99 over the ideal drain", format: "%.2f"}).besidePlainRetry(1),
	withoutTuning(avalanche("avalanche-small", 20)),
	withoutTuning(avalanche("avalanche-large", 200)),
	withoutTuning(outage),
}

// withoutTuning keeps the scenario's targets, unless figures replace them.
func withoutTuning(tuned scenario, figures ...figure) scenario {
	if figures == nil {
		figures = tuned.figures
	}
	return row(tuned.name, tuned.title, func(t trial) (result, error) {
		build := t.build
		t.build = func(given settings) (client, error) {
			s := untuned(given.endpoint)
			s.adaptive = given.adaptive
			return build(s)
		}
		return tuned.run(t)
	}, figures...)
}
