// Package seawalltest is a simulated provider of language models, for tests,
// examples and benchmarks. It works with any client.
//
// Under any path prefix it serves, plain and streamed:
//
//   - OpenAI's /chat/completions, /responses, /embeddings and /models;
//   - Anthropic's /messages, also as Vertex's :rawPredict and :streamRawPredict
//     and as Bedrock's plain /model/MODEL/invoke;
//   - Gemini's :generateContent and :streamGenerateContent?alt=sse;
//   - /rerank, as Cohere, Jina and vLLM have it.
//
// The same [Reply] and [Fault] work for all, and errors and rate-limit headers
// are those of each vendor.
//
// [NewServer] listens on loopback. [NewInMemory] opens no socket and works inside
// a testing/synctest bubble, where an hour's outage takes no time at all. [Hosted]
// and [Batching] give the times of real models.
//
// A request meets, in order: the key check, the model check, the [Quota], the
// [Fault] list, the script ([Server.Script]) or else [Options].Answer, and the
// queue for a slot.
package seawalltest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Options configure a Server. The zero value echoes every prompt at once.
type Options struct {
	// Answer makes the reply when the script is empty. It is called
	// concurrently, for every endpoint, and must return for Close to.
	Answer func(Request) Reply

	// APIKey, if set, must come as a bearer token, or in an Api-Key, X-Api-Key or
	// X-Goog-Api-Key header.
	APIKey string

	// Models are listed by /models, and any other model gets a 404. By
	// default the list is "test-model" and every model is served.
	Models []string

	// Delay is the time to an answer's first token, and ChunkDelay the time
	// between its chunks. Their sum is the request's service time, which a
	// plain call waits out in full.
	Delay, ChunkDelay time.Duration

	// Sigma makes service times log-normal, keeping their mean; 0.3 is a
	// realistic spread. By default they are exact.
	Sigma float64

	// ChunkSigma, if set, gives ChunkDelay a spread of its own, drawn once for
	// each request, and leaves Sigma to Delay.
	ChunkSigma float64

	// Batcher, if set, times the answers in place of the delays, the sigmas and
	// Capacity.
	Batcher *Batcher

	// CountTokens gives the size of a prompt's text, for usage and the Quota. It
	// is called concurrently. By default a token is four bytes.
	CountTokens func(text string) int

	// Capacity is the number of requests served at once; zero is unlimited.
	// Twenty times as many wait in order of arrival, and the rest get a 503,
	// or Anthropic's 529.
	// As at a real provider, a request takes up its whole service time even
	// if its client has left. Errors, Reset and Stall take no slot.
	Capacity int

	// Quota limits requests and tokens; by default there is no limit.
	Quota Quota

	// Faults are in force until Server.SetFaults replaces them.
	Faults []Fault

	// Seed fixes the sequence of faults and service times.
	Seed uint64

	// Keep is how many of the latest requests Server.Requests holds: 1,000 by
	// default, none if -1.
	Keep int
}

// A Server is a simulated provider. Its methods are safe for concurrent use.
type Server struct {
	// URL is the base URL to give to a client. It ends in /v1.
	URL string

	opts     Options
	listener *http.Server // nil in memory
	closed   context.Context
	shut     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	rand   *rand.Rand
	script []Reply
	faults []Fault
	slots  slots
	batch  *batch                 // nil without Options.Batcher
	quotas map[string][]allowance // by model
	record []*Request
	stats  Stats

	generated int64
}

// Stats are a Server's counters.
type Stats struct {
	Requests               int           // received, whatever became of them
	InFlight, PeakInFlight int           // with a client waiting or reading
	Queued                 int           // waiting for a slot
	Faults                 int           // hit by a Fault
	Throttled              int           // refused by the Quota
	Overflowed             int           // refused because the queue was full
	Tokens                 int64         // charged against the Quota
	Connections            int           // accepted by the listener
	Busy                   time.Duration // service time of all requests that got a slot, or of a Batcher's steps
	Preempted              int           // times that a Batcher took a request out of its cache
}

// NewServer starts a provider on a loopback port. The caller must Close it.
// Like httptest.NewServer it panics if it cannot listen, and also if an option
// is out of range.
func NewServer(o Options) *Server {
	s := NewInMemory(o)
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Errorf("seawalltest: %w", err))
	}
	s.URL = "http://" + l.Addr().String() + "/v1"
	s.listener = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ConnState: s.trackConn}
	s.running.Go(func() { _ = s.listener.Serve(l) }) // its error only reports Close
	return s
}

// NewInMemory returns a provider that is reached through [Server.Transport],
// or served by the caller as an http.Handler. To run it in virtual time, create
// and Close it inside the synctest bubble. It panics if an option is out of range.
func NewInMemory(o Options) *Server {
	require(o.Delay >= 0 && o.ChunkDelay >= 0, "Options.Delay and ChunkDelay must not be negative")
	require(o.Sigma >= 0 && o.ChunkSigma >= 0, "Options.Sigma and ChunkSigma must not be negative")
	o.Quota.check()
	require(o.Keep >= -1, "Options.Keep must be -1 or more")
	o.Keep = cmp.Or(o.Keep, 1000)
	o.Quota.Window = cmp.Or(o.Quota.Window, time.Minute)
	o.Models = slices.Clone(o.Models)
	s := &Server{
		// Nothing can listen on port 0, so a client that was not given the
		// transport fails without leaving the machine.
		URL:    "http://127.0.0.1:0/v1",
		opts:   o,
		rand:   rand.New(rand.NewPCG(o.Seed, 0)),
		quotas: map[string][]allowance{},
		slots:  slots{serving: map[*job]*time.Timer{}},
	}
	s.closed, s.shut = context.WithCancel(context.Background())
	if o.Batcher != nil {
		o.Batcher.check()
		s.batch = &batch{Batcher: *o.Batcher, server: s}
	}
	s.SetCapacity(o.Capacity)
	s.SetFaults(o.Faults...)
	return s
}

func require(ok bool, rule string) {
	if !ok {
		panic("seawalltest: " + rule)
	}
}

// Script adds replies for the next requests, one each, in order of arrival.
// A request that is refused or hit by a Fault does not use one up.
func (s *Server) Script(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, replies...)
}

// Requests returns the latest requests, oldest first. Their headers, bodies
// and slices are shared and must not be changed.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	reqs := make([]Request, len(s.record))
	for i, r := range s.record {
		reqs[i] = *r
	}
	return reqs
}

// Stats returns the counters as they stand.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Queued = len(s.slots.queue)
	if s.batch != nil {
		stats.Queued = len(s.batch.waiting)
	}
	return stats
}

// Generated returns how many tokens of answers the model has made, whether or
// not a client read them.
func (s *Server) Generated() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.generated
}

// Close breaks off every request, refuses new ones and waits for the server's
// goroutines to end. Requests and Stats still work afterwards.
func (s *Server) Close() {
	s.mu.Lock()
	s.shut()
	s.slots.stop()
	if s.batch != nil {
		s.batch.stop()
	}
	s.mu.Unlock()
	if s.listener != nil {
		_ = s.listener.Close() // nothing is left to do about a port that will not close
	}
	s.running.Wait()
}

// trackConn lets Close wait for connections, which http.Server.Close does not.
func (s *Server) trackConn(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
		s.mu.Lock()
		s.stats.Connections++
		s.mu.Unlock()
	case http.StateHijacked, http.StateClosed:
		s.running.Done()
	default:
	}
}

// enter counts a request in, unless the server is closed. The caller owes
// s.running a Done. leave, which may be called many times, counts it out.
func (s *Server) enter() (leave func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Err() != nil {
		return nil, false
	}
	s.running.Add(1)
	s.stats.InFlight++
	s.stats.PeakInFlight = max(s.stats.PeakInFlight, s.stats.InFlight)
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stats.InFlight--
	}), true
}
