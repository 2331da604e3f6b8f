package ledger

import (
	"context"
	"hash/maphash"
	"sync"
	"time"
)

// maxTenants bounds the tenants of one period. None can be forgotten before the
// period ends, or a flood of new ones would reset a cap.
const maxTenants = 4_000_000

var seed = maphash.MakeSeed()

// memory is the Book of one process. The zero value is ready to use.
type memory struct {
	mu    sync.Mutex
	pages map[string]*page // by the period's name
}

// A page holds one period's accounts, by a hash of the tenant, so that a long name
// costs no memory. The hash is seeded at random: among a million tenants, two share
// an account in one period of 37 million.
type page struct {
	end             time.Time
	spent, reserved map[uint64]Money
}

// page returns a period's accounts. Opening a new one drops those that have ended.
func (m *memory) page(period Period) *page {
	if p := m.pages[period.Name]; p != nil {
		return p
	}
	now := time.Now()
	for name, p := range m.pages {
		if !now.Before(p.end) {
			delete(m.pages, name)
		}
	}
	if m.pages == nil {
		m.pages = map[string]*page{}
	}
	p := &page{end: period.End, spent: map[uint64]Money{}, reserved: map[uint64]Money{}}
	m.pages[period.Name] = p
	return p
}

func (p *page) hasRoomFor(id uint64) bool {
	_, known := p.spent[id]
	return known || len(p.spent) < maxTenants
}

func (m *memory) Reserve(_ context.Context, a Account, amount, limit Money) (Hold, error) {
	id := maphash.String(seed, a.Tenant)
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.page(a.Period)
	switch spent := p.spent[id]; {
	case spent >= limit:
		return nil, &CapError{Wait: time.Until(p.end)}
	case p.reserved[id] >= limit-spent:
		return nil, ErrReserved
	case !p.hasRoomFor(id):
		return nil, ErrFull
	}
	p.reserved[id] += amount
	return func(_ context.Context, cost Money) {
		m.mu.Lock()
		defer m.mu.Unlock()
		p.reserved[id] -= amount
		if p.reserved[id] == 0 {
			delete(p.reserved, id)
		}
		if cost > 0 {
			p.spent[id] = p.spent[id].Plus(cost)
		}
	}, nil
}

func (m *memory) Charge(_ context.Context, a Account, cost Money) {
	id := maphash.String(seed, a.Tenant)
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.page(a.Period); cost > 0 && p.hasRoomFor(id) {
		p.spent[id] = p.spent[id].Plus(cost)
	}
}

func (m *memory) Spent(_ context.Context, a Account) (Money, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.page(a.Period).spent[maphash.String(seed, a.Tenant)], nil
}
