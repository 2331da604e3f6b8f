// Package program is what the seawall command and examples/batch have in common: flags,
// signals, exit statuses and the words of a demo.
package program

import (
	"errors"

	"github.com/seawall-go/seawall"
)

const (
	// SimulatedTag marks a checkpoint whose answers came from a demo.
	SimulatedTag = "simulated"
	// SimulatedNotice is what a demo says first.
	SimulatedNotice = "The provider is SIMULATED: its answers are canned, and it fails on purpose.\n" +
		"For a real one, give -base-url and -model; -help has the rest.\n\n"
)

// The exit statuses.
const (
	AllDone     = 0
	SomeFailed  = 1
	Refused     = 2 // nothing was sent
	Stopped     = 3
	Interrupted = 130
)

// ExitStatus returns the status for a run that ended with err and that many failed rows.
func ExitStatus(failed int, err error) int {
	switch {
	case errors.Is(err, seawall.ErrBatchStopped):
		return Stopped
	case err != nil:
		return Refused
	case failed > 0:
		return SomeFailed
	}
	return AllDone
}
