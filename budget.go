package seawall

import (
	"slices"
	"sync"

	"golang.org/x/time/rate"
)

const (
	// maxSavedRetries keeps a long healthy spell from paying for a retry storm.
	maxSavedRetries = 100
	// quietRetries come back at one a second, whatever the traffic.
	quietRetries = 10
	// maxLentRetries bounds what may be spent of the earnings of requests in flight.
	maxLentRetries = 50

	// A model starts with firstHedges, and saves up to maxSavedHedges.
	firstHedges    = 2
	maxSavedHedges = 20

	firstEarlyRetries = 20
	earlyRetryShare   = 0.15
)

// A budget is a token bucket that traffic fills, and extra requests drain.
type budget struct {
	mu      sync.Mutex
	balance float64
}

// earn adds n, up to a balance of most.
func (b *budget) earn(n, most float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.balance = min(b.balance+n, most)
}

// spend takes one token, unless that would overdraw the balance by more than credit.
func (b *budget) spend(credit float64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.balance+credit < 1 {
		return false
	}
	b.balance--
	return true
}

// retryBudget is a budget with a reserve for a model that has little traffic.
type retryBudget struct {
	budget
	once  sync.Once
	quiet *rate.Limiter
}

func (b *retryBudget) spendReserve() bool {
	b.once.Do(func() { b.quiet = rate.NewLimiter(1, quietRetries) })
	return b.quiet.Allow()
}

// earnForCall credits the route's budgets for one call.
func (k *call) earnForCall() {
	cfg := k.client.cfg
	k.earnRetries(max(cfg.retry.Budget, 0))
	k.route.earlyRetries.earn(earlyRetryShare, maxSavedRetries)
	if cfg.hedge != nil {
		k.route.hedges.earn(max(cfg.hedge.Budget, 0), maxSavedHedges)
	}
}

// earnForSuccess credits a retry for an answer. In a storm little succeeds, so this
// pays only for retries that work.
func (k *call) earnForSuccess() {
	if !k.client.cfg.explicit.budget {
		k.earnRetries(1)
	}
}

func (k *call) earnRetries(n float64) {
	cfg := k.client.cfg
	active := k.route.active.Load()
	// A burst of active calls keeps all that it earns.
	most := max(maxSavedRetries, cfg.retry.Budget*float64(active))
	if !cfg.explicit.budget && active > maxSavedRetries {
		// Requests that hang gather in their slots, and may all time out together.
		most = max(most, float64(k.client.slots.heldBy(&k.route.share)))
	}
	k.route.retries.earn(n, most)
}

// payForRetry reports whether the budget allows a retry after a.
func (k *call) payForRetry(a *attempt) bool {
	cfg := k.client.cfg
	// After a 429 the pause holds the whole model back, so there is no storm to stop.
	paced := a.throttled() && (a.failed.wait > 0 || !cfg.explicit.budget)
	// A call leaves each endpoint for good only once, so that multiplies the load on none.
	left := slices.Contains(k.excluded, a.target) && !cfg.explicit.budget
	if cfg.retry.Budget == Off || paced || left {
		return true
	}
	return k.route.retries.spend(k.retryCredit()) || k.route.retries.spendReserve()
}

// retryCredit returns what the default budget lends against answers that are still to
// come. Failures come back before the answers that were sent with them.
func (k *call) retryCredit() float64 {
	if k.client.cfg.explicit.budget {
		return 0
	}
	if k.mayOnlyBeSlow(0) {
		return maxLentRetries
	}
	return float64(min(k.client.slots.heldBy(&k.route.share), maxLentRetries))
}
