package redislimit

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/ledger"
)

const (
	// Past maxIdleAccounts, a process forgets accounts that have nothing reserved or
	// unwritten. At maxLocalAccounts, it refuses new ones until Redis is back.
	maxIdleAccounts  = 10_000
	maxLocalAccounts = 100_000
)

// A localAccount is what one process needs to go on with an account while Redis
// is away.
type localAccount struct {
	spent     ledger.Money // as Redis last said
	reserved  ledger.Money // by this process
	unwritten []settlement // only the last may lack an id, if it was never sent
}

func (l *localAccount) unwrittenCost() (sum ledger.Money) {
	for _, s := range l.unwritten {
		sum = sum.Plus(s.cost)
	}
	return sum
}

// localAccounts is safe for concurrent use. The zero value is ready to use.
type localAccounts struct {
	mu     sync.Mutex
	all    map[account]*localAccount
	behind map[account]bool // those with unwritten settlements
}

// update calls f on the account, under the lock. It returns false if there is no
// room for the account.
func (ls *localAccounts) update(a account, f func(*localAccount)) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.all[a]
	if l == nil {
		if !ls.makeRoom() {
			return false
		}
		l = new(localAccount)
		ls.all[a] = l
	}
	f(l)
	// A reservation may have been made while there was no room to note it.
	l.reserved = max(l.reserved, 0)
	if len(l.unwritten) > 0 {
		ls.behind[a] = true
	} else {
		delete(ls.behind, a)
	}
	return true
}

func (ls *localAccounts) makeRoom() bool {
	if ls.all == nil {
		ls.all = map[account]*localAccount{}
		ls.behind = map[account]bool{}
	}
	// A range starts at a random entry, so a few looks find idle ones faster than
	// new ones come.
	looks := 8
	for a, l := range ls.all {
		if len(ls.all) < maxIdleAccounts || looks == 0 {
			break
		}
		looks--
		if l.reserved == 0 && len(l.unwritten) == 0 {
			delete(ls.all, a)
		}
	}
	return len(ls.all) < maxLocalAccounts
}

// postpone keeps a settlement that Redis did not confirm. Those without an id are
// added up, so a long outage takes no more memory than a short one.
func (ls *localAccounts) postpone(a account, s settlement) {
	ls.update(a, func(l *localAccount) {
		last := len(l.unwritten) - 1
		switch {
		case s.id != "":
			l.unwritten = slices.Insert(l.unwritten, 0, s)
		case last >= 0 && l.unwritten[last].id == "":
			l.unwritten[last].cost = l.unwritten[last].cost.Plus(s.cost)
		case s.cost > 0:
			l.unwritten = append(l.unwritten, s)
		}
	})
}

func (ls *localAccounts) isBehind(a account) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.behind[a]
}

// anyBehind returns an account that has unwritten settlements, if there is one.
func (ls *localAccounts) anyBehind() (account, bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for a := range ls.behind {
		return a, true
	}
	return account{}, false
}

// outage returns why Redis is away.
func (b *book) outage() error { return cmp.Or(b.link.state.Load().cause, errAway) }

// reserveAway applies Options.WhenAway.
func (b *book) reserveAway(a account, amount, limit ledger.Money) (ledger.Hold, error) {
	o := &b.link.options
	var refusal error = &ledger.CapError{Wait: b.link.untilNextTry(), Outage: b.outage()}
	if b.link.mayBeBack() {
		// Wait for the probe. Otherwise the first burst after an outage would be refused,
		// however long ago Redis came back.
		refusal = ledger.ErrReserved
	}
	var err error
	room := b.local.update(a, func(l *localAccount) {
		share := (limit - l.spent) / ledger.Money(o.Replicas)
		switch unwritten := l.unwrittenCost(); {
		case o.WhenAway == AllowAll:
			amount = 0
		case l.spent >= limit:
			err = &ledger.CapError{Wait: time.Until(a.end)}
		case o.WhenAway == DenyAll || unwritten >= share:
			err = refusal
		case l.reserved >= share-unwritten:
			err = ledger.ErrReserved
		default:
			l.reserved += amount
		}
	})
	if !room && o.WhenAway != AllowAll {
		err = refusal
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, cost ledger.Money) {
		b.settle(ctx, a, settlement{cost: cost})
		b.local.update(a, func(l *localAccount) { l.reserved -= amount })
	}, nil
}

// flush writes the account's unwritten settlements. Several callers may write the
// same one, and Redis counts it once.
func (b *book) flush(ctx context.Context, a account) error {
	for b.local.isBehind(a) {
		state, err := b.link.ready(ctx)
		if err != nil {
			return err
		}
		var next settlement
		b.local.update(a, func(l *localAccount) {
			if len(l.unwritten) > 0 {
				l.unwritten[0].id = cmp.Or(l.unwritten[0].id, rand.Text())
				next = l.unwritten[0]
			}
		})
		if next.id == "" {
			return nil
		}
		if err := b.write(ctx, state, a, next); err != nil {
			return err
		}
		b.local.update(a, func(l *localAccount) {
			l.unwritten = slices.DeleteFunc(l.unwritten, func(s settlement) bool { return s.id == next.id })
		})
	}
	return nil
}

// catchUp writes the unwritten settlements of all accounts, whose tenants may not
// call this process again. Its goroutine ends with the last of them, or at the first
// failure, as when the Redis client is closed.
func (b *book) catchUp(ctx context.Context) {
	if _, behind := b.local.anyBehind(); !behind || !b.catchingUp.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer b.catchingUp.Store(false)
		for {
			a, behind := b.local.anyBehind()
			if !behind || b.flush(context.WithoutCancel(ctx), a) != nil {
				return
			}
		}
	}()
}
