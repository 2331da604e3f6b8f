package seawalltest

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// A Reply says how to answer one request. The zero value is a success: an echo
// of the prompt, the inputs' embeddings or the list of models.
type Reply struct {
	// The answer. A stream sends Reasoning, Text and each call's arguments a
	// word or Chinese character at a time. Each such chunk counts as one
	// completion token, and the request's max_tokens cuts the answer short.
	// Reasoning comes with a signature where the protocol has one. Responses
	// sends only the text to a request that has none of the fields tools,
	// reasoning, include and store.
	Text, Reasoning string
	ToolCalls       []ToolCall

	// Tokens adds so many tokens of filler to Text. It is the cheap way to make a
	// long answer.
	Tokens int

	// TokensPerChunk, if above 1, has a stream send that many tokens in each chunk
	// after its first. The answer takes as long, and a load test much less CPU.
	TokensPerChunk int

	// FinishReason is by default "stop", "tool_calls" or "length", as fits.
	// Those and "content_filter" are put in each protocol's words, and any other
	// is sent as it is.
	FinishReason string

	// CachedTokens and CacheWriteTokens are the parts of the prompt that usage
	// reports as read from a cache and written to it. Gemini reports no writes.
	CachedTokens, CacheWriteTokens int

	// Status, unless it is zero or 200, is sent in place of an answer, with
	// the error body of the vendor whose API was called.
	Status int

	// RetryAfter is sent as Retry-After-Ms and, rounded up, as Retry-After.
	RetryAfter time.Duration

	// Header is added to the reply's headers, replacing those of the same name.
	Header http.Header

	// Body, if set, is sent exactly as it is. Its Content-Type, unless Header
	// gives one, is that of a stream if one was asked for and the status is
	// 200, and otherwise JSON. A stream's chunks end at its blank lines.
	Body string

	// Delay and ChunkDelay, if set, replace those in Options. An error is sent
	// at once unless its own Delay is set.
	Delay, ChunkDelay time.Duration

	// KeepAlive, if set, sends the headers at once, and then at this interval
	// fills every wait. Chat streams get SSE comments. Messages and Responses get
	// their opening events at once, and then ping or keepalive events. Gemini and
	// plain calls get blank lines.
	KeepAlive time.Duration

	// Break makes the reply go wrong.
	Break Break
}

// A ToolCall is a function call by the model. If ID is empty, one is made up.
type ToolCall struct{ ID, Name, Arguments string }

// A Break is a way for a reply to go wrong. Midway is after half of a stream's
// chunks, rounded up, or half of a plain body's bytes.
type Break int

// The ways for a reply to go wrong.
const (
	Reset       Break = iota + 1 // reset the connection in place of replying
	Stall                        // say nothing until the client leaves
	StallMidway                  // fall silent midway until the client leaves
	Cut                          // drop the connection midway
	Garble                       // send broken JSON midway, then carry on
	EndEarly                     // end midway, as cleanly as if the reply were whole
	FailEarly                    // send a 200, a stream's opening events, and then an error
	FailMidway                   // send an error midway; on a plain call, the same as FailEarly
)

// A Fault spoils a share of the requests at random. Its other fields mean what
// they do in a Reply.
type Fault struct {
	Rate  float64 // share of the requests: 0 is none, 1 is an outage
	Model string  // if set, only requests for this model

	Status     int
	RetryAfter time.Duration
	KeepAlive  time.Duration
	Break      Break

	// Delay and ChunkDelay, if set, make an answer slow. Delay also holds back an error.
	Delay, ChunkDelay time.Duration
}

func (f Fault) spoil(r Reply) Reply {
	r.Status = f.Status
	r.RetryAfter = f.RetryAfter
	r.KeepAlive = f.KeepAlive
	r.Break = f.Break
	r.Delay = cmp.Or(f.Delay, r.Delay)
	r.ChunkDelay = cmp.Or(f.ChunkDelay, r.ChunkDelay)
	return r
}

// SetFaults replaces the faults for requests that arrive from now on; with no
// arguments it heals the provider. A request meets at most one fault, so rates
// add up, and past 1 the earlier faults win. It panics if a Rate is not
// between 0 and 1.
func (s *Server) SetFaults(faults ...Fault) {
	for _, f := range faults {
		require(f.Rate >= 0 && f.Rate <= 1, "Fault.Rate must be between 0 and 1")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = slices.Clone(faults)
}

// drawFault picks the fault for a request, if any. s.mu is held.
func (s *Server) drawFault(model string) (Fault, bool) {
	x := s.rand.Float64()
	for _, f := range s.faults {
		if f.Model != "" && f.Model != model {
			continue
		}
		if x < f.Rate {
			s.stats.Faults++
			return f, true
		}
		x -= f.Rate
	}
	return Fault{}, false
}

func (r Reply) failed() bool { return r.Status != 0 && r.Status != http.StatusOK }
