package seawalltest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// serve answers one request. It calls leave before the last write, so that a
// client's next request is never counted in flight beside this one.
func (s *Server) serve(ctx context.Context, c *call, w wire, leave func()) error {
	defer leave()
	header := http.Header{}
	c.served = s.opts.Models
	c.countTokens(s.opts.CountTokens)
	reply := s.choose(c, header)
	if reply.Break == Reset {
		return errReset
	}
	body := render(c, reply)
	var work generation = pause{time.Now().Add(reply.Delay)}
	if !reply.failed() && reply.Break != Stall {
		started, refused := s.generate(c, reply, body.tokens)
		if refused.failed() {
			reply = refused
			body = render(c, reply)
			started = pause{}
		}
		work = started
	}
	defer work.abandon()

	out := sender{wire: w, status: cmp.Or(reply.Status, http.StatusOK), header: header, keepAlive: reply.KeepAlive, leave: leave}
	out.stream = c.Stream && !reply.failed()
	out.call = c
	out.setHeaders(reply)
	return out.send(ctx, body, work, reply.Break)
}

// generate sets the model to work on an answer of so many tokens, or returns the
// refusal to send in its place.
func (s *Server) generate(c *call, r Reply, tokens int) (generation, Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.batch != nil {
		if q := s.batch.add(c, tokens); q != nil {
			return q, Reply{}
		}
		return nil, c.refusal(http.StatusBadRequest, promptTooLong,
			fmt.Sprintf("This model's maximum context length is %d tokens.", s.batch.CacheTokens))
	}
	if j := s.enqueue(c, r, tokens); j != nil {
		return j, Reply{}
	}
	return nil, c.refusal(c.vendor.overloaded.status, "", "The server is overloaded: its queue is full.")
}

// choose picks the reply to a request, adding the quota's headers to header.
func (s *Server) choose(c *call, header http.Header) Reply {
	s.mu.Lock()
	s.note(c)
	header.Set("X-Request-Id", c.ID)
	if c.vendor == anthropic {
		header.Set("Request-Id", c.ID)
	}
	reply, final := s.refuse(c, header)
	var fault Fault
	var faulty bool
	if !final {
		fault, faulty = s.drawFault(c.Model)
		if !faulty && len(s.script) > 0 {
			reply = s.script[0]
			s.script = s.script[1:]
			final = true
		}
	}
	s.mu.Unlock()

	unanswered := Reply{Status: fault.Status}.failed() || fault.Break == Reset || fault.Break == Stall
	if !final && !unanswered && s.opts.Answer != nil {
		reply = s.opts.Answer(c.Request)
	}
	if faulty {
		reply = fault.spoil(reply)
	}
	return reply
}

// note numbers and records a request. s.mu is held.
func (s *Server) note(c *call) {
	s.stats.Requests++
	c.ID = "req-" + strconv.Itoa(s.stats.Requests)
	c.Arrived = time.Now()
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
	case key != "" && !c.hasKey(key):
		return c.refusal(c.vendor.keyStatus, invalidKey, "Incorrect API key provided."), true
	case c.api == nil:
		return c.refusal(http.StatusNotFound, "unknown_url", fmt.Sprintf("Invalid URL (%s %s).", c.Method, c.Path)), true
	case c.malformed != nil:
		return c.refusal(http.StatusBadRequest, "", "Invalid request body: "+c.malformed.Error()), true
	case c.api == modelsAPI:
		return Reply{}, false
	case len(models) > 0 && !slices.Contains(models, c.Model):
		return c.refusal(http.StatusNotFound, "model_not_found", fmt.Sprintf("The model %q does not exist.", c.Model)), true
	}
	return s.charge(c, header)
}

func (c *call) hasKey(key string) bool {
	for _, name := range []string{"Api-Key", "X-Api-Key", "X-Goog-Api-Key"} {
		if c.Header.Get(name) == key {
			return true
		}
	}
	return c.Header.Get("Authorization") == "Bearer "+key
}
