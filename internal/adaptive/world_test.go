package adaptive

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A world is a discrete-event simulation of clients and one provider. Its times
// are seconds.
type world struct {
	now    float64
	events events
	rand   *rand.Rand

	provider interface{ serve(*request) }
	stream   bool
	tokens   func() int
	deadline float64

	requests []*request // one for each call
}

type event struct {
	at float64
	do func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func newWorld(seed uint64, stream bool, deadline float64) *world {
	return &world{rand: rand.New(rand.NewPCG(seed, 1)), stream: stream, deadline: deadline}
}

func (w *world) after(d float64, do func()) { heap.Push(&w.events, event{w.now + d, do}) }

func (w *world) run(until float64) {
	for len(w.events) > 0 && w.events[0].at <= until {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.do()
	}
	w.now = until
}

func (w *world) uniform(least, most int) func() int {
	return func() int { return least + w.rand.IntN(most-least+1) }
}

// logNormal returns a factor whose mean is 1.
func (w *world) logNormal(sigma float64) float64 {
	return math.Exp(sigma*w.rand.NormFloat64() - sigma*sigma/2)
}

// A client queues calls for its slots. Like the real one, it serves the newest
// first while calls run out of time in the queue.
type client struct {
	*world
	controller *Controller
	inFlight   int
	queue      []*request
	shedUntil  float64
}

// join adds a client whose limit is fixed, or adaptive if that is zero.
func (w *world) join(fixed int) *client {
	c := &client{world: w, controller: New(50, 2, 2000)}
	if fixed > 0 {
		c.controller = New(fixed, fixed, fixed)
	}
	return c
}

// arrive makes calls at random, at so many a second between two times.
func (c *client) arrive(rate, from, to float64) {
	for at := from + c.rand.ExpFloat64()/rate; at < to; at += c.rand.ExpFloat64() / rate {
		c.after(at-c.now, c.call)
	}
}

func (c *client) call() {
	r := &request{client: c, called: c.now, length: c.tokens()}
	c.requests = append(c.requests, r)
	c.queue = append(c.queue, r)
	c.dispatch()
}

func (c *client) dispatch() {
	for len(c.queue) > 0 && c.now-c.queue[0].called > c.deadline/2 {
		c.shedUntil = c.now + c.deadline/4
		c.queue = c.queue[1:]
	}
	for len(c.queue) > 0 && c.inFlight < c.controller.Limit() {
		i := 0
		if c.now < c.shedUntil {
			i = len(c.queue) - 1
		}
		r := c.queue[i]
		c.queue = slices.Delete(c.queue, i, i+1)
		c.inFlight++
		r.sent = c.now
		r.ticket = c.controller.Begin(c.inFlight, len(c.queue) > 0)
		c.after(r.called+c.deadline-c.now, func() { r.end(TimedOut) })
		c.provider.serve(r)
	}
}

type request struct {
	*client
	ticket                     Ticket
	called, sent, first, ended float64
	length, made               int
	over, served               bool
}

// progress notes that the provider has made so many of the tokens.
func (r *request) progress(made int) {
	if r.over {
		return
	}
	if r.made == 0 {
		r.first = r.now
	}
	sampled := r.made > SampleTokens
	r.made = made
	if made >= r.length {
		r.served = true
		r.end(Served)
	} else if r.stream && !sampled && made > SampleTokens {
		r.report(Flowing)
	}
}

func (r *request) end(o Outcome) {
	if !r.over {
		r.over = true
		r.ended = r.now
		r.inFlight--
		r.report(o)
	}
}

func (r *request) report(o Outcome) {
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	s := Sample{Outcome: o, Class: Class{Stream: r.stream}, First: seconds(r.now - r.sent)}
	if r.stream && r.made > 0 {
		s.First = seconds(r.first - r.sent)
		s.Rest = seconds(r.now - r.first)
		s.Tokens = r.made - 1
	} else if o == Served {
		s.Tokens = r.length
	}
	r.controller.Report(&r.ticket, s)
	r.dispatch()
}

// play makes r's tokens at a steady pace.
func (r *request) play(first, gap float64) {
	for _, made := range slices.Compact([]int{1, min(SampleTokens+1, r.length), r.length}) {
		r.after(first+gap*float64(made-1), func() { r.progress(made) })
	}
}

// hosted is a provider with no limit, whose pace does not depend on its load.
type hosted struct{ slowed float64 }

func (h *hosted) serve(r *request) {
	r.play(h.slowed*0.5*r.logNormal(0.4), h.slowed*0.015*r.logNormal(0.25))
}

// batcher is a server like vLLM, with the costs of seawalltest.Batching.
type batcher struct {
	*world
	cache            int
	running, waiting []*sequence
	stepping         bool
}

type sequence struct {
	*request
	prompt, unread int
}

func (b *batcher) serve(r *request) {
	b.waiting = append(b.waiting, &sequence{request: r, prompt: 200 + b.rand.IntN(2801)})
	if !b.stepping {
		b.step()
	}
}

func (b *batcher) step() {
	over := func(q *sequence) bool { return q.over }
	b.running = slices.DeleteFunc(b.running, over)
	b.waiting = slices.DeleteFunc(b.waiting, over)
	var cached, unread int
	for _, q := range b.running {
		cached += q.prompt + q.made
		unread += q.unread
	}
	for cached+len(b.running) > b.cache {
		newest := b.running[len(b.running)-1]
		b.running = b.running[:len(b.running)-1]
		b.waiting = slices.Insert(b.waiting, 0, newest)
		cached -= newest.prompt + newest.made
	}
	for len(b.waiting) > 0 && len(b.running) < 256 && unread < 2048 {
		q := b.waiting[0]
		q.unread = q.prompt + q.made
		if cached+q.unread+len(b.running) >= b.cache {
			break
		}
		b.waiting = b.waiting[1:]
		b.running = append(b.running, q)
		cached += q.unread
		unread += q.unread
	}
	b.stepping = len(b.running) > 0
	if !b.stepping {
		return
	}
	budget := min(unread, 2048)
	length := 12e-3 + 1e-4*float64(len(b.running)) + 85e-9*float64(cached) + 9e-5*float64(budget)
	steps := 1
	if unread == 0 && cached+4*len(b.running) < b.cache {
		steps = 4 // at once, to save time
	}
	b.after(length*float64(steps), func() {
		for _, q := range b.running {
			read := min(q.unread, budget)
			q.unread -= read
			budget -= read
			if q.unread == 0 {
				q.progress(q.made + steps)
			}
		}
		b.step()
	})
}

// goodput returns the tokens a second of the whole answers between two times.
func (w *world) goodput(from, to float64) float64 {
	var tokens int
	for _, r := range w.requests {
		if r.served && from <= r.ended && r.ended < to {
			tokens += r.length
		}
	}
	return float64(tokens) / (to - from)
}

// success returns the share answered of the calls made between two times.
func (w *world) success(from, to float64) float64 {
	var all, served float64
	for _, r := range w.requests {
		if from <= r.called && r.called < to {
			all++
			if r.served {
				served++
			}
		}
	}
	return served / all
}
