package seawalltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A wire carries one reply to its client, over a socket or in memory.
type wire interface {
	head(status int, header http.Header)
	write(data string) error
}

// How a reply ends badly.
var (
	errReset = errors.New("seawalltest: reset")
	errCut   = errors.New("seawalltest: cut")
)

// serve answers one request. It calls leave before the last write, so that a
// client's next request is never counted in flight beside this one.
func (s *Server) serve(ctx context.Context, c *call, w wire, leave func()) error {
	defer leave()
	header := http.Header{}
	reply := s.choose(c, header)
	if reply.Break == Reset {
		return errReset
	}
	body := s.render(c, reply)
	if !reply.failed() {
		reply.Delay = cmp.Or(reply.Delay, s.opts.Delay)
		reply.ChunkDelay = cmp.Or(reply.ChunkDelay, s.opts.ChunkDelay)
	}

	var j *job
	if !reply.failed() && reply.Break != Stall {
		if j = s.enqueue(c, reply, body.tokens); j == nil {
			reply = refusal(http.StatusServiceUnavailable, "", "The server is overloaded: its queue is full.")
			body = s.render(c, reply)
		}
	}

	out := sender{wire: w, status: cmp.Or(reply.Status, http.StatusOK), header: header, keepAlive: reply.KeepAlive, leave: leave}
	out.stream = c.Stream && !reply.failed()
	out.setHeaders(reply)
	return out.send(ctx, body, reply, j)
}

// choose picks the reply to a request, adding the quota's headers to header.
func (s *Server) choose(c *call, header http.Header) Reply {
	s.mu.Lock()
	s.note(c)
	header.Set("X-Request-Id", c.ID)
	reply, final := s.refuse(c, header)
	var fault Fault
	var faulty bool
	if !final {
		fault, faulty = s.drawFault(c.Model)
		if !faulty && len(s.script) > 0 {
			reply, s.script, final = s.script[0], s.script[1:], true
		}
	}
	s.mu.Unlock()

	unanswered := Reply{Status: fault.Status}.failed() || fault.Break == Reset || fault.Break == Stall
	if !final && !unanswered && s.opts.Answer != nil {
		reply = s.opts.Answer(c.Request)
	}
	if faulty {
		reply.Status, reply.RetryAfter, reply.KeepAlive, reply.Break = fault.Status, fault.RetryAfter, fault.KeepAlive, fault.Break
	}
	return reply
}

// note numbers and records a request. s.mu is held.
func (s *Server) note(c *call) {
	s.stats.Requests++
	c.ID, c.Arrived = "req-"+strconv.Itoa(s.stats.Requests), time.Now()
	c.recorded = new(c.Request)
	s.record = append(s.record, c.recorded)
	if len(s.record) > s.opts.Keep {
		s.record[0] = nil
		s.record = s.record[1:]
	}
}

// refuse makes the checks that a provider makes at the door. s.mu is held.
func (s *Server) refuse(c *call, header http.Header) (Reply, bool) {
	key, models := s.opts.APIKey, s.opts.Models
	switch {
	case key != "" && c.Header.Get("Authorization") != "Bearer "+key && c.Header.Get("Api-Key") != key:
		return refusal(http.StatusUnauthorized, "invalid_api_key", "Incorrect API key provided."), true
	case c.endpoint == "":
		return refusal(http.StatusNotFound, "unknown_url", fmt.Sprintf("Invalid URL (%s %s).", c.Method, c.Path)), true
	case c.malformed != nil:
		return refusal(http.StatusBadRequest, "", "Invalid request body: "+c.malformed.Error()), true
	case c.endpoint == modelsPath:
		return Reply{}, false
	case len(models) > 0 && !slices.Contains(models, c.Model):
		return refusal(http.StatusNotFound, "model_not_found", fmt.Sprintf("The model %q does not exist.", c.Model)), true
	}
	return s.charge(c, header)
}

// A sender writes a reply at its pace.
type sender struct {
	wire
	status    int
	header    http.Header // nil once sent
	stream    bool
	keepAlive time.Duration
	leave     func()
}

func (o *sender) setHeaders(r Reply) {
	o.header.Set("Content-Type", "application/json")
	if o.stream {
		o.header.Set("Content-Type", "text/event-stream")
	}
	if r.RetryAfter > 0 {
		o.header.Set("Retry-After-Ms", strconv.FormatFloat(math.Ceil(float64(r.RetryAfter)/1e6), 'f', 0, 64))
		o.header.Set("Retry-After", strconv.FormatFloat(math.Ceil(r.RetryAfter.Seconds()), 'f', 0, 64))
	}
	for name, values := range r.Header {
		o.header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
}

// send writes b once j, which is nil for a reply that needs no slot, has one.
func (o *sender) send(ctx context.Context, b body, r Reply, j *job) error {
	if o.keepAlive > 0 {
		o.begin()
	}
	if r.Break == Stall {
		return o.wait(ctx, nil)
	}
	first, gap := time.Now().Add(r.Delay), time.Duration(0)
	if j != nil {
		if err := o.wait(ctx, j.started); err != nil {
			return err
		}
		first, gap = j.start.Add(j.service), j.gap
		if o.stream {
			first = j.start.Add(j.delay)
		}
	}

	chunks, midway := b.chunks, (len(b.chunks)+1)/2
	if !o.stream && r.Break != 0 {
		whole := strings.Join(chunks, "")
		chunks, midway, gap = []string{whole[:len(whole)/2], whole[len(whole)/2:]}, 1, 0
	}
	pending := b.opening
	for i := 0; i <= len(chunks); i++ {
		if i == midway && r.Break != 0 {
			if err := o.fail(ctx, pending, r.Break); err != nil {
				return err
			}
			pending = ""
		}
		if i == len(chunks) {
			break
		}
		// Each chunk is written in the next round, so that the last one
		// goes out with the closing.
		if i > 0 {
			if err := o.put(pending); err != nil {
				return err
			}
			pending = ""
		}
		if err := o.sleep(ctx, first.Add(time.Duration(i)*gap)); err != nil {
			return err
		}
		pending += chunks[i]
	}
	o.leave()
	if o.header != nil && !o.stream {
		o.header.Set("Content-Length", strconv.Itoa(len(pending)))
	}
	return o.put(pending + b.closing)
}

// fail writes pending and then acts out a midway Break.
func (o *sender) fail(ctx context.Context, pending string, b Break) error {
	if err := o.put(pending); err != nil {
		return err
	}
	switch {
	case b == StallMidway:
		return o.wait(ctx, nil)
	case b == Cut:
		return errCut
	case o.stream:
		return o.put("data: {\"choices\":[{\"delta\":{\"cont\n\n")
	}
	return o.put("\x00") // valid nowhere in JSON
}

func (o *sender) begin() {
	if o.header != nil {
		o.head(o.status, o.header)
		o.header = nil
	}
}

func (o *sender) put(data string) error {
	o.begin()
	if data == "" {
		return nil
	}
	return o.write(data)
}

func (o *sender) sleep(ctx context.Context, until time.Time) error {
	d := time.Until(until)
	if d <= 0 {
		return ctx.Err()
	}
	due := make(chan struct{})
	defer time.AfterFunc(d, func() { close(due) }).Stop()
	return o.wait(ctx, due)
}

// wait sends keep-alives until done is closed or the client leaves.
func (o *sender) wait(ctx context.Context, done <-chan struct{}) error {
	var tick <-chan time.Time
	filler := "\n"
	if o.stream {
		filler = ": keep-alive\n\n"
	}
	if o.keepAlive > 0 {
		if err := o.write(""); err != nil { // pushes out the headers
			return err
		}
		t := time.NewTicker(o.keepAlive)
		defer t.Stop()
		tick = t.C
	}
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := o.put(filler); err != nil {
				return err
			}
		}
	}
}
