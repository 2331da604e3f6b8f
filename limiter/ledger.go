package limiter

import (
	"strconv"

	"github.com/seawall-go/seawall/internal/ledger"
)

// A Period is how long a spend cap lasts, by the calendar in UTC.
type Period int

// The periods. The zero value is Month.
const (
	Month Period = iota
	Day
)

// String returns "month" or "day".
func (p Period) String() string {
	switch p {
	case Month:
		return "month"
	case Day:
		return "day"
	default:
		return "Period(" + strconv.Itoa(int(p)) + ")"
	}
}

// A Ledger records what each tenant has spent, for the Spend of package seawall.
// Clients that are given the same Ledger and [Period] count against the same caps.
// It is safe for concurrent use and needs no closing. The zero value is like one
// from [NewLedger]. It must not be copied.
type Ledger ledger.Ledger

// NewLedger returns a ledger in memory, which a restart empties. The one from
// package redislimit lasts, and is shared among processes.
//
// It keeps about 40 bytes for each tenant until the period ends. Past four million
// tenants in one period, new ones are refused.
func NewLedger() *Ledger { return new(Ledger) }
