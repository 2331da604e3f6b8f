package redislimit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

// Options configures a [Limiter] or a ledger. A zero field means the default, and a
// negative one is an error.
type Options struct {
	// Prefix begins the name of every Redis key; the default is "seawall:".
	// Limiters with the same prefix, algorithm, rate and burst share their counts.
	Prefix string
	// Replicas is the number of processes that share the limit. While Redis is
	// away, each keeps to that part of it. The default is 1: the whole limit each.
	Replicas int
	// Burst is how many permits a token bucket admits at once; the default is the
	// rate's N. It is an error for a sliding log.
	Burst int

	// Lease makes a process take permits for a busy key in blocks of up to this
	// many, and at most a tenth of its share, and hand them out from memory. Any
	// period can then admit more or fewer than the limit, by one block for each
	// process. By default every decision goes to Redis.
	Lease int

	// Timeout is the longest wait for an answer from Redis, the wait for one of the
	// client's connections included. The default is 250ms. A command that has timed
	// out may go on in the background for 16 times as long, to finish connecting.
	Timeout time.Duration
	// Pause is how long Redis is left alone after a timeout or an error, before one
	// caller tries it again. The default is 2s.
	Pause time.Duration
	// WhenAway decides requests meanwhile. The default is [KeepShare].
	WhenAway Policy
	// OnChange, if set, is called with the cause when Redis goes away and with nil
	// when it is back. Calls do not overlap. It must not block or ask for permits.
	OnChange func(error)
}

// A Policy decides requests while Redis is away.
type Policy int

const (
	// KeepShare holds each process to its share of the rate, in memory, counting
	// what it admitted before Redis went away. A request larger than the share is
	// admitted when the whole share is free.
	KeepShare Policy = iota
	// AllowAll admits every request.
	AllowAll
	// DenyAll denies every request, with a RetryAfter of the next try at Redis.
	DenyAll
)

func (o Options) withDefaults() (Options, error) {
	var problem string
	switch {
	case o.Replicas < 0:
		problem = "Replicas must not be negative"
	case o.Burst < 0:
		problem = "Burst must not be negative"
	case o.Lease < -1:
		problem = "Lease must be positive, or zero or -1 for none"
	case o.Timeout < 0 || o.Pause < 0:
		problem = "Timeout and Pause must not be negative"
	case o.WhenAway < KeepShare || o.WhenAway > DenyAll:
		problem = "WhenAway must be KeepShare, AllowAll or DenyAll"
	}
	if problem != "" {
		return o, fmt.Errorf("%w: redislimit.Options.%s", limiter.ErrInvalid, problem)
	}
	o.Prefix = cmp.Or(o.Prefix, "seawall:")
	o.Replicas = cmp.Or(o.Replicas, 1)
	o.Timeout = cmp.Or(o.Timeout, 250*time.Millisecond)
	o.Pause = cmp.Or(o.Pause, 2*time.Second)
	return o, nil
}
