package seawall

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

// pacer holds a model's calls to what its provider has said: the pause that a 429
// asked for, and the room that rate-limit headers report.
type pacer struct {
	maxWait time.Duration
	// quiet says that the provider sends no such headers and no pause is on, so that
	// calls need not take the lock.
	quiet atomic.Bool

	mu               sync.Mutex
	coolUntil        time.Time
	sent             int64
	requests, tokens gauge
}

// pacerMark identifies a request to the pacer that let it go.
type pacerMark struct {
	number int64 // zero if the pacer was not counting
	cost   int64
}

// cooling returns what remains of the pause after a 429.
func (p *pacer) cooling() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(time.Until(p.coolUntil), 0)
}

// wait returns how long it is until a request of that many tokens may be sent.
func (p *pacer) wait(cost int) time.Duration {
	if p.quiet.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waitLocked(time.Now(), int64(cost))
}

func (p *pacer) waitLocked(now time.Time, cost int64) time.Duration {
	return max(p.coolUntil.Sub(now), p.requests.wait(now, 1, p.maxWait), p.tokens.wait(now, cost, p.maxWait), 0)
}

// take counts a request as sent, unless it must wait.
func (p *pacer) take(cost int) (pacerMark, time.Duration) {
	mark := pacerMark{cost: int64(cost)}
	if p.quiet.Load() {
		return mark, 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if wait := p.waitLocked(now, mark.cost); wait > 0 {
		return mark, wait
	}
	return p.count(now, mark), 0
}

func (p *pacer) count(now time.Time, mark pacerMark) pacerMark {
	p.sent++
	mark.number = p.sent
	p.requests.spend(now, mark.number, 1)
	p.tokens.spend(now, mark.number, mark.cost)
	return mark
}

// observe reads the headers of a good reply, and reports whether calls that wait
// should look again.
func (p *pacer) observe(mark pacerMark, h http.Header) bool {
	requests, tokens := dialect.Requests(h), dialect.Tokens(h)
	silent := !usable(requests) && !usable(tokens)
	if silent && p.quiet.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if mark.number == 0 {
		mark = p.count(now, mark)
	}
	p.requests.observe(now, mark.number, requests)
	p.tokens.observe(now, mark.number, tokens)
	p.quiet.Store(!p.requests.known && !p.tokens.known && !now.Before(p.coolUntil))
	return true
}

// throttle starts the pause after a 429: as long as asked, or else for usual.
func (p *pacer) throttle(mark pacerMark, h http.Header, asked, usual time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.quiet.Store(false)
	if asked > 0 {
		usual = asked
	}
	if until := now.Add(min(usual, p.maxWait)); until.After(p.coolUntil) {
		p.coolUntil = until
	}
	if mark.number == 0 {
		mark = p.count(now, mark)
	}
	p.requests.refused(now, mark.number, 1, dialect.Requests(h), asked)
	p.tokens.refused(now, mark.number, mark.cost, dialect.Tokens(h), asked)
}
