// Package pacer holds requests to what a provider has said of its quotas.
package pacer

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

// A Pacer holds a model's calls to what its provider has said: the pause that a 429
// asked for, and the room that rate-limit headers report.
type Pacer struct {
	maxWait time.Duration
	// quiet says that the provider sends no such headers and no pause is on, so that
	// calls need not take the lock.
	quiet atomic.Bool

	mu               sync.Mutex
	pause            pause
	sent             int64
	requests, tokens quota
}

// Mark identifies a request to the pacer that let it go.
type Mark struct {
	number int64 // zero if the pacer was not counting
	cost   int64

	sent    time.Time
	inPause bool
}

// Paused returns what remains of the pause after a 429.
func (p *Pacer) Paused() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pause.left(time.Now())
}

// Wait returns how long it is until a request of that many tokens may be sent.
func (p *Pacer) Wait(cost Cost) time.Duration {
	if p.quiet.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waitLocked(time.Now(), cost)
}

func (p *Pacer) waitLocked(now time.Time, cost Cost) time.Duration {
	tokens := int64(cost.Input + cost.Output)
	return max(p.pause.wait(now, cost), p.requests.wait(now, 1, p.maxWait), p.tokens.wait(now, tokens, p.maxWait), 0)
}

// Take counts a request as sent, unless it must wait.
func (p *Pacer) Take(cost Cost) (Mark, time.Duration) {
	mark := Mark{cost: int64(cost.Input + cost.Output), sent: time.Now()}
	if p.quiet.Load() {
		return mark, 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if wait := p.waitLocked(now, cost); wait > 0 {
		return mark, wait
	}
	mark.inPause = p.pause.send(now)
	return p.count(now, mark), 0
}

func (p *Pacer) count(now time.Time, mark Mark) Mark {
	p.sent++
	mark.number = p.sent
	p.requests.spend(now, mark.number, 1)
	p.tokens.spend(now, mark.number, mark.cost)
	return mark
}

// Observe reads the headers of a good reply, and reports whether calls that wait
// should look again.
func (p *Pacer) Observe(mark Mark, h http.Header) bool {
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
	p.quiet.Store(!p.requests.known && !p.tokens.known && !now.Before(p.pause.until))
	return true
}

// Throttle starts the pause after a 429: as long as asked, or else for usual.
func (p *Pacer) Throttle(mark Mark, h http.Header, asked, usual time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.quiet.Store(false)
	if asked > 0 {
		usual = asked
	}
	p.pause.refuse(now, mark, min(usual, p.maxWait))
	if mark.number == 0 {
		mark = p.count(now, mark)
	}
	p.requests.refused(now, mark.number, 1, dialect.Requests(h), asked)
	p.tokens.refused(now, mark.number, mark.cost, dialect.Tokens(h), asked)
}

// New returns a Pacer that obeys no pause or header for longer than maxWait.
func New(maxWait time.Duration) *Pacer { return &Pacer{maxWait: maxWait} }

// Cost is the size of a request in tokens.
type Cost struct {
	Input  int // the estimate for the prompt
	Output int // the limit on the answer, or zero
	// MayProbe says that a 429 would cost the request only time, so that it may test
	// whether a pause is needed.
	MayProbe bool
	By       time.Time // when it stops waiting, or zero
}

// Room is what a provider's headers say is left of its quotas.
type Room struct {
	Requests, Tokens int     // -1 if unknown
	Share            float64 // the smallest remaining fraction of a quota; 1 if unknown
}

// Room returns what is left now.
func (p *Pacer) Room() Room {
	room := Room{Requests: -1, Tokens: -1, Share: 1}
	if p.quiet.Load() {
		return room
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	room.Requests = int(p.requests.left(now))
	room.Tokens = int(p.tokens.left(now))
	for _, q := range []*quota{&p.requests, &p.tokens} {
		if left := q.left(now); left >= 0 && q.reading.Limit > 0 {
			room.Share = min(room.Share, float64(left)/float64(q.reading.Limit))
		}
	}
	return room
}
