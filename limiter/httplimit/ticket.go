package httplimit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/seawall-go/seawall/limiter"
)

const (
	// ticketLife is how long after the stated time a ticket is honoured.
	ticketLife = 10 * time.Second
	// clockSlack is how long before it, since the clocks of replicas differ.
	clockSlack = 100 * time.Millisecond

	// A ticket's text is its version, its id, its time and the signature of those.
	ticketVersion = 1
	signedBytes   = 1 + 8 + 8
	ticketBytes   = signedBytes + sha256.Size
)

// A ticket gives one request precedence. It carries no permits, so no misuse of it
// can exceed the limit.
type ticket struct {
	id  uint64
	due time.Time // the stated time
}

type tickets struct {
	secret []byte

	mu    sync.Mutex
	spent memo[struct{}]
}

func newTicket(due time.Time) ticket {
	return ticket{rand.Uint64(), due} // the id need only be unique: the signature is what cannot be guessed
}

// sign appends to b the signature that ties it to r's key and cost.
func (ts *tickets) sign(b []byte, r limiter.Request) []byte {
	mac := hmac.New(sha256.New, ts.secret)
	mac.Write(b)
	mac.Write(binary.BigEndian.AppendUint64(nil, uint64(r.N)))
	mac.Write([]byte(r.Key))
	return mac.Sum(b)
}

func (ts *tickets) write(t ticket, r limiter.Request) string {
	b := binary.BigEndian.AppendUint64([]byte{ticketVersion}, t.id)
	b = binary.BigEndian.AppendUint64(b, uint64(t.due.UnixMilli()))
	return base64.RawURLEncoding.EncodeToString(ts.sign(b, r))
}

// read returns the ticket in text if it was issued for r and has not expired.
func (ts *tickets) read(text string, r limiter.Request, now time.Time) (ticket, bool) {
	if len(text) != base64.RawURLEncoding.EncodedLen(ticketBytes) {
		return ticket{}, false
	}
	b, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(b) != ticketBytes || b[0] != ticketVersion || !hmac.Equal(b, ts.sign(b[:signedBytes:signedBytes], r)) {
		return ticket{}, false
	}
	t := ticket{binary.BigEndian.Uint64(b[1:]), time.UnixMilli(int64(binary.BigEndian.Uint64(b[9:])))}
	return t, now.Before(t.due.Add(ticketLife))
}

// spend reports whether t is due and this is its first use.
func (ts *tickets) spend(t ticket, now time.Time) bool {
	if now.Before(t.due.Add(-clockSlack)) {
		return false
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	_, spent := ts.spent.get(t.id, now)
	return !spent && ts.spent.put(t.id, struct{}{}, now, t.due.Add(ticketLife))
}
