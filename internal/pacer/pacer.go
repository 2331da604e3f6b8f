// Package pacer holds requests to what a provider has said of its quotas: the pause
// that a 429 asked for, and the room that rate-limit headers report.
//
// A header is out of date when it arrives, so the room is found by dead reckoning.
// It is what remained at the latest reading, less what has been sent since, plus
// what has come back.
//
//   - ledger.go records what was sent, and usage.go predicts what it will be charged.
//   - quota.go does the reckoning for one quota, and bucket.go finds its refill rate.
//   - pause.go holds requests back after a 429.
package pacer

import (
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/dialect"
)

// A Pacer follows the quotas of one model in one account. It is safe for
// concurrent use, and calls nothing while it holds its lock.
type Pacer struct {
	maxWait time.Duration
	// quiet says that the provider sends no such headers and no pause is on, so that
	// calls need not take the lock.
	quiet atomic.Bool

	mu     sync.Mutex
	pauses pauses
	ledger ledger
	quotas []*quota
	usage  usage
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
	By       time.Time // when waiting begins to cost it its answer, or zero
}

// A Mark identifies a request to the Pacer that let it go.
type Mark struct {
	number int64 // zero if the Pacer was not counting
	cost   Cost

	sent  time.Time
	tests [kinds]test
}

// Paused returns what remains of the pause after a 429.
func (p *Pacer) Paused() time.Duration {
	if p.quiet.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pauses.left(time.Now())
}

// Wait returns how long it is until a request may be sent.
func (p *Pacer) Wait(cost Cost) time.Duration {
	if p.quiet.Load() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.wait(time.Now(), cost)
}

func (p *Pacer) wait(now time.Time, cost Cost) time.Duration {
	charge := p.usage.charge(cost)
	wait := p.pauses.wait(now, cost)
	for _, q := range p.quotas {
		wait = max(wait, q.wait(now, charge[q.reading.Unit], p.maxWait))
	}
	return wait
}

// Take counts a request as sent, unless it must wait. It returns that wait.
func (p *Pacer) Take(cost Cost) (Mark, time.Duration) {
	mark := Mark{cost: cost, sent: time.Now()}
	if p.quiet.Load() {
		return mark, 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if wait := p.wait(now, cost); wait > 0 {
		return mark, wait
	}
	mark.tests = p.pauses.send(now)
	return p.count(now, mark), 0
}

// count enters a request in the ledger, unless it is there.
func (p *Pacer) count(now time.Time, mark Mark) Mark {
	if mark.number != 0 {
		return mark
	}
	var window time.Duration
	for _, q := range p.quotas {
		window = max(window, q.window)
	}
	// A reply may take minutes, and its reading needs the window before it.
	const slowReply, longestWindow = 2 * time.Minute, 10 * time.Minute
	p.ledger.forget(now.Add(-slowReply - min(window, longestWindow)))
	mark.number = p.ledger.add(now, p.usage.charge(mark.cost))
	return mark
}

// Observe reads the headers of a good reply, and reports whether calls that wait
// should look again.
func (p *Pacer) Observe(mark Mark, h http.Header) bool {
	var buf [dialect.MaxWindows]dialect.Window
	windows := slices.DeleteFunc(dialect.Windows(h, buf[:]), unusable)
	if len(windows) == 0 && p.quiet.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	mark = p.count(now, mark)
	i, ok := p.ledger.find(mark.number)
	if !ok {
		return false
	}
	p.ledger.entries[i].answered = true
	for _, w := range windows {
		if q := p.quotaFor(w); q != nil {
			q.observe(now, i, w)
		}
	}
	quiet := p.pauses.over(now)
	for _, q := range p.quotas {
		if q.number < mark.number { // the provider no longer reports it
			q.known = false
			q.number = mark.number
		}
		quiet = quiet && !q.known
	}
	p.quiet.Store(quiet)
	return true
}

// unusable includes the -1 and 0 that some providers send for "unknown".
func unusable(w dialect.Window) bool {
	return w.Remaining < 0 || w.Limit == 0 || w.Unit == dialect.UnknownUnit
}

// quotaFor returns the quota that w describes, or nil if there are too many.
func (p *Pacer) quotaFor(w dialect.Window) *quota {
	for _, q := range p.quotas {
		if q.reading.Name == w.Name && q.reading.Bucket == w.Bucket {
			return q
		}
	}
	if len(p.quotas) == dialect.MaxWindows {
		return nil
	}
	q := &quota{ledger: &p.ledger, reading: w}
	p.quotas = append(p.quotas, q)
	return q
}

// Throttle starts the pause after a 429: as long as asked, or else for usual. It
// never shortens a pause.
func (p *Pacer) Throttle(mark Mark, h http.Header, asked, usual time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.quiet.Store(false)
	kind := bare
	length := usual
	if asked > 0 {
		kind = withWait
		length = asked
	}
	p.pauses[kind].refuse(now, mark.sent, mark.tests[kind], min(length, p.maxWait))

	mark = p.count(now, mark)
	i, ok := p.ledger.find(mark.number)
	if !ok {
		return
	}
	// The request took nothing, so nothing of it will come back.
	refused := p.ledger.entries[i]
	for _, q := range p.quotas {
		q.refund(refused)
	}
	p.ledger.refund(i)
	for _, w := range slices.DeleteFunc(dialect.Windows(h, nil), unusable) {
		if q := p.quotaFor(w); q != nil {
			q.observe(now, i, w)
		}
	}
	for _, q := range p.quotas {
		q.refused(now, refused.charge[q.reading.Unit], asked)
	}
}

// Used says what an answered request really used: the tokens of its prompt, those of
// them that were read from a cache, and those of the answer. Later requests are charged
// accordingly, since a Cost is only an estimate.
func (p *Pacer) Used(mark Mark, prompt, cached, output int) {
	if p.quiet.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.usage.add(mark.cost, prompt, cached, output)
}

// Price returns the largest share of a quota that a request would take. Where the provider
// reports none it returns the request's tokens, since those may be what is limited.
func (p *Pacer) Price(cost Cost) float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	charge := p.usage.charge(cost)
	if len(p.quotas) == 0 {
		return float64(charge[dialect.Tokens])
	}
	var share float64
	for _, q := range p.quotas {
		share = max(share, float64(charge[q.reading.Unit])/float64(q.reading.Limit))
	}
	return share
}

// Room is what a provider's headers say is left of its quotas.
type Room struct {
	Requests, Tokens int     // the least of any such quota; -1 if unknown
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
	for _, q := range p.quotas {
		if !q.known || now.Sub(q.heard) > p.maxWait {
			continue
		}
		left := q.left(now)
		room.Share = min(room.Share, float64(left)/float64(q.reading.Limit))
		least := &room.Tokens
		if q.reading.Unit == dialect.Requests {
			least = &room.Requests
		}
		if *least < 0 || left < int64(*least) {
			*least = int(min(left, math.MaxInt))
		}
	}
	return room
}
