package seawalltest

import (
	"slices"
	"time"
)

// A Batcher describes a server that batches continuously, as vLLM does. It
// works in steps. A step first reads prompts into the cache, in order of
// arrival, and then gives one token to each request whose prompt is in. So
// under load the first token stays quick while every later one slows.
//
// When the cache is full, arrivals wait and the newest running request is
// preempted: it must read its prompt and its answer so far again. A request
// whose client has left frees its share at once. One that could never fit
// gets a 400 about the context length. [Batching] gives typical values.
type Batcher struct {
	CacheTokens         int // holds the prompts and answers of the running requests
	MaxRunning          int // the most requests in a step
	PromptTokensPerStep int // the most that a step reads

	// A step takes Step, plus PerRequest for each running request, plus
	// PerCachedToken for each token in the cache, plus PerPromptToken for each
	// token that it reads.
	Step, PerRequest, PerCachedToken, PerPromptToken time.Duration
}

func (b Batcher) check() {
	require(b.CacheTokens > 0 && b.MaxRunning > 0 && b.PromptTokensPerStep > 0 && b.Step > 0,
		"Batcher.CacheTokens, MaxRunning, PromptTokensPerStep and Step must be positive")
	require(b.PerRequest >= 0 && b.PerCachedToken >= 0 && b.PerPromptToken >= 0, "a Batcher's costs must not be negative")
}

// A batch is a Batcher at work. It is guarded by its Server's mu.
type batch struct {
	Batcher
	server  *Server
	running []*sequence // oldest first
	waiting []*sequence
	cached  int         // tokens that the running sequences hold
	timer   *time.Timer // ends the step in progress; nil when idle
}

// A sequence is one request in a batch.
type sequence struct {
	batch          *batch
	req            *Request
	prompt, answer int // their lengths in tokens
	made           int // of the answer
	unread         int // tokens to read before the next can be made

	wanted  int           // how many tokens its sender waits for
	reached chan struct{} // closed then; nil if the sender is not waiting
}

func (q *sequence) size() int { return q.prompt + q.made }

// add queues a request. It returns nil if the cache could never hold it.
func (b *batch) add(c *call, tokens int) *sequence {
	q := &sequence{batch: b, req: c.recorded, prompt: c.promptTokens, answer: max(tokens, 1)}
	if q.prompt+q.answer > b.CacheTokens {
		return nil
	}
	b.waiting = append(b.waiting, q)
	if b.timer == nil {
		b.beginStep(time.Now())
	}
	return q
}

// beginStep starts a step at the given time, unless there is no work. Dating it
// from the end of the last one keeps late timers from slowing the server.
func (b *batch) beginStep(now time.Time) {
	b.timer = nil
	if b.server.closed.Err() != nil {
		return
	}
	preempted := b.preempt()
	read := 0
	for _, q := range b.running {
		read += q.read(b.PromptTokensPerStep - read)
	}
	for !preempted && read < b.PromptTokensPerStep && b.canAdmit() {
		read += b.admit(now).read(b.PromptTokensPerStep - read)
	}
	if len(b.running) == 0 {
		return
	}

	length := b.Step +
		b.PerRequest*time.Duration(len(b.running)) +
		b.PerCachedToken*time.Duration(b.cached) +
		b.PerPromptToken*time.Duration(read)
	end := now.Add(length)
	b.timer = time.AfterFunc(time.Until(end), func() {
		b.server.mu.Lock()
		defer b.server.mu.Unlock()
		b.endStep(length)
		b.beginStep(end)
	})
}

// preempt sends the newest sequences back to the head of the queue until each
// of the rest has room for one more token. It reports whether it sent any.
func (b *batch) preempt() bool {
	preempted := false
	for b.cached+len(b.running) > b.CacheTokens {
		newest := b.running[len(b.running)-1]
		b.running = b.running[:len(b.running)-1]
		b.cached -= newest.size()
		b.waiting = slices.Insert(b.waiting, 0, newest)
		b.server.stats.Preempted++
		preempted = true
	}
	return preempted
}

func (b *batch) canAdmit() bool {
	if len(b.waiting) == 0 || len(b.running) >= b.MaxRunning {
		return false
	}
	growth := len(b.running) + 1
	return b.cached+b.waiting[0].size()+growth <= b.CacheTokens
}

// admit moves the head of the queue into the batch.
func (b *batch) admit(now time.Time) *sequence {
	q := b.waiting[0]
	b.waiting[0] = nil
	b.waiting = b.waiting[1:]
	b.running = append(b.running, q)
	b.cached += q.size()
	q.unread = q.size()
	if q.req.Started.IsZero() {
		q.req.Started = now
	}
	return q
}

// read takes in up to budget tokens of the prompt, and returns how many.
func (q *sequence) read(budget int) int {
	n := min(q.unread, budget)
	q.unread -= n
	return n
}

// endStep gives a token to each sequence whose prompt is in.
func (b *batch) endStep(length time.Duration) {
	b.server.stats.Busy += length
	for _, q := range b.running {
		q.req.Service += length
		if q.unread > 0 {
			continue
		}
		q.made++
		b.cached++
		b.server.generated++
		if q.reached != nil && q.made >= q.wanted {
			close(q.reached)
			q.reached = nil
		}
		if q.made == q.answer {
			b.cached -= q.size()
		}
	}
	b.running = slices.DeleteFunc(b.running, func(q *sequence) bool { return q.made == q.answer })
}

func (b *batch) stop() {
	if b.timer != nil {
		b.timer.Stop()
	}
}

func (q *sequence) await(tokens int, wait waitFunc) error {
	s := q.batch.server
	reached := make(chan struct{})
	s.mu.Lock()
	q.wanted = min(max(tokens, 1), q.answer)
	if q.made >= q.wanted {
		close(reached)
	} else {
		q.reached = reached
	}
	s.mu.Unlock()
	return wait(reached)
}

func (q *sequence) abandon() {
	b := q.batch
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	if i := slices.Index(b.running, q); i >= 0 {
		b.running = slices.Delete(b.running, i, i+1)
		b.cached -= q.size()
	}
	if i := slices.Index(b.waiting, q); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
}
