package redislimit

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall-go/seawall/internal/ledger"
	"github.com/seawall-go/seawall/limiter"
)

var (
	//go:embed ledger.lua
	ledgerSource string
	ledgerScript = redis.NewScript(prelude + ledgerSource)
)

const (
	// A reservation expires after reservationLife, in case its process has died. One
	// that is in use is renewed in time for two renewals to fail.
	reservationLife = 30 * time.Second
	renewEvery      = 9 * time.Second
	// settlementMemory is how long Redis recognizes a settlement that is sent again.
	settlementMemory = 2 * time.Minute
	// afterPeriod is how long an account outlives its period, for clocks that differ
	// and calls that end late.
	afterPeriod = 24 * time.Hour
)

// NewLedger returns a ledger for the Spend of package seawall, whose accounts are
// in Redis. Ledgers with the same Options.Prefix share them. It does not contact
// Redis, and needs no closing. Options.Burst and Options.Lease must not be set.
// Errors match [limiter.ErrInvalid].
//
// What a process has reserved expires within 30 seconds if it dies. While Redis is
// away, Options.WhenAway decides: with [KeepShare], a process may spend its share of
// what remained of each cap when it last heard. Costs are kept in memory meanwhile,
// and are written when the ledger is next used after Redis is back.
func NewLedger(c redis.UniversalClient, o Options) (*limiter.Ledger, error) {
	k := newLink(c, o)
	if k.invalid != nil {
		return nil, k.invalid
	}
	if o.Burst != 0 || o.Lease > 0 {
		return nil, fmt.Errorf("%w: redislimit.Options.Burst and Lease are for rate limiters, not NewLedger", limiter.ErrInvalid)
	}
	return (*limiter.Ledger)(ledger.New(&book{link: k})), nil
}

// A book is a [ledger.Book] in Redis.
type book struct {
	link       *link
	local      localAccounts
	catchingUp atomic.Bool
}

// An account is a [ledger.Account] as Redis knows it.
type account struct {
	key string
	end time.Time
}

func (b *book) account(a ledger.Account) account {
	return account{keyName(b.link.options.Prefix+"spend:"+a.Period.Name, a.Tenant), a.Period.End}
}

func (a account) command(op string, operands ...any) command {
	keep := max(time.Until(a.end)+afterPeriod, time.Second)
	settings := []any{keep.Milliseconds(), reservationLife.Microseconds(), settlementMemory.Microseconds()}
	return command{script: ledgerScript, key: a.key, op: op, settings: settings, operands: operands}
}

// A settlement is a cost, and the reservation that it replaces, if any.
type settlement struct {
	id             string
	reserved, cost ledger.Money
}

func (s settlement) command(a account) command {
	return a.command("settle", int64(s.reserved), int64(s.cost), s.id)
}

func (b *book) Reserve(ctx context.Context, which ledger.Account, amount, limit ledger.Money) (ledger.Hold, error) {
	a := b.account(which)
	id := rand.Text()
	take := a.command("take", int64(amount), int64(limit), id)
	take.undo = func(reply []int64) (command, bool) {
		return settlement{id: id, reserved: amount}.command(a), reply[0] > 0
	}
	granted, spent, err := b.ask(ctx, a, take)
	switch {
	case errors.Is(err, errAway):
		return b.reserveAway(a, amount, limit)
	case err != nil:
		return nil, err
	case !granted && spent >= limit:
		return nil, &ledger.CapError{Wait: time.Until(a.end)}
	case !granted:
		return nil, ledger.ErrReserved
	}
	b.local.update(a, func(l *localAccount) { l.reserved += amount })
	stop := b.keepRenewing(a, id, amount)
	return func(ctx context.Context, cost ledger.Money) {
		stop()
		b.settle(ctx, a, settlement{id, amount, cost})
		b.local.update(a, func(l *localAccount) { l.reserved -= amount })
	}, nil
}

// keepRenewing keeps a reservation from expiring until stop is called.
func (b *book) keepRenewing(a account, id string, amount ledger.Money) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer // nil once stopped
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(renewEvery, func() {
		// A renewal that fails is made up for by the next.
		_, _ = b.link.run(context.Background(), a.command("renew", int64(amount), 0, id))
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Reset(renewEvery)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (b *book) Charge(ctx context.Context, which ledger.Account, cost ledger.Money) {
	if cost > 0 {
		b.settle(ctx, b.account(which), settlement{cost: cost})
	}
}

func (b *book) Spent(ctx context.Context, which ledger.Account) (ledger.Money, error) {
	a := b.account(which)
	_, spent, err := b.ask(ctx, a, a.command("read"))
	if errors.Is(err, errAway) {
		return 0, b.outage()
	}
	return spent, err
}

// ask runs c, after writing what the account has left unwritten.
func (b *book) ask(ctx context.Context, a account, c command) (granted bool, spent ledger.Money, err error) {
	if err := b.flush(ctx, a); err != nil {
		return false, 0, err
	}
	reply, err := b.link.run(ctx, c)
	if err != nil {
		return false, 0, err
	}
	spent = ledger.Money(reply[1])
	b.local.update(a, func(l *localAccount) { l.spent = max(l.spent, spent) })
	b.catchUp(ctx)
	return reply[0] > 0, spent, nil
}

// settle writes a cost to Redis, or else keeps it for later. It does not end with
// ctx, since the money is spent either way, but within Options.Timeout.
func (b *book) settle(ctx context.Context, a account, s settlement) {
	ctx = context.WithoutCancel(ctx)
	state, err := b.link.ready(ctx)
	if err == nil {
		if s.id == "" {
			s.id = rand.Text()
		}
		err = b.write(ctx, state, a, s)
	}
	if err != nil {
		b.local.postpone(a, s)
		return
	}
	b.catchUp(ctx)
}

// write sends a settlement. One that a foreign key refuses is dropped: Reserve
// reports that key.
func (b *book) write(ctx context.Context, in *state, a account, s settlement) error {
	reply, err := b.link.send(ctx, in, s.command(a))
	if errors.Is(err, ErrFormat) {
		return nil
	}
	if err == nil {
		b.local.update(a, func(l *localAccount) { l.spent = max(l.spent, ledger.Money(reply[1])) })
	}
	return err
}
