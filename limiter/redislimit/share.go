package redislimit

import (
	"context"
	"sync"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

const maxRecent = 1021 // a prime, since a clock may tick in round numbers

// A share is one process's part of the limit, in memory.
type share struct {
	limiter.Settler
	limit int

	mu     sync.Mutex
	recent [maxRecent]twin // by receipt; a newer charge may take an older one's place
}

// A twin is one charge's receipts, from Redis and from the share.
type twin struct{ there, here uint64 }

func newShare(l *Limiter, replicas int) (s *share, err error) {
	r := limiter.Rate{N: max(l.rate.N/replicas, 1), Per: l.rate.Per}
	if l.rate.N < replicas {
		// Less than a permit a period is one permit in a longer period.
		const longest = 10 * 366 * 24 * time.Hour
		r.Per = time.Duration(min(float64(r.Per)*float64(replicas)/float64(l.rate.N), float64(longest)))
	}
	s = &share{limit: max(l.limit/replicas, 1)}
	if l.script == bucketScript {
		s.Settler, err = limiter.NewTokenBucket(r, limiter.WithBurst(s.limit))
	} else {
		s.Settler, err = limiter.NewSlidingLog(r)
	}
	return s, err
}

// record counts permits that Redis gave, as far as they fit, so that an outage
// does not begin with a fresh share on top of a spent limit.
func (s *share) record(ctx context.Context, key string, n int, receipt uint64) {
	d, _ := s.Allow(ctx, limiter.Request{Key: key, N: min(n, s.limit)})
	if d.Allowed && receipt&fromLease == 0 { // the requests of a block have one receipt
		s.mu.Lock()
		defer s.mu.Unlock()
		s.recent[receipt%maxRecent] = twin{receipt, d.Receipt}
	}
}

// amend follows the settlement of a charge that Redis gave. A refund of one that
// is no longer known is dropped, which errs on the safe side.
func (s *share) amend(ctx context.Context, key string, n int, receipt uint64, used int) {
	s.mu.Lock()
	t := s.recent[receipt%maxRecent]
	s.mu.Unlock()
	if t.there == receipt {
		_ = s.Settle(ctx, limiter.Request{Key: key, N: min(n, s.limit)}, limiter.Decision{Allowed: true, Receipt: t.here}, used)
	} else if used > n {
		_, _ = s.Allow(ctx, limiter.Request{Key: key, N: min(used-n, s.limit)})
	}
}

// decideAway applies Options.WhenAway.
func (l *Limiter) decideAway(ctx context.Context, key string, n int) (limiter.Decision, error) {
	switch l.whenAway {
	case AllowAll:
		return limiter.Decision{Allowed: true, Limit: l.limit, Remaining: l.limit, Receipt: fromShare}, nil
	case DenyAll:
		wait := l.link.untilNextTry()
		return limiter.Decision{Limit: l.limit, RetryAfter: wait, ResetAfter: wait}, nil
	default:
		// A request that only the whole limit covers is not too large, and refusing it
		// would stall a queue for the length of the outage.
		r := limiter.Request{Key: key, N: min(n, l.share.limit)}
		d, err := l.share.Allow(ctx, r)
		if err == nil && d.Allowed {
			err = l.share.Settle(ctx, r, d, n)
			d.Receipt |= fromShare
		}
		return d, err
	}
}
