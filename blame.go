package seawall

import (
	"errors"
	"hash/maphash"
	"time"
)

// outcome is what a finished attempt shows about the provider.
type outcome int

const (
	neutral outcome = iota
	succeeded
	failed
	timedOut
	impatient // the caller's deadline passed, which is not the provider's fault
)

const (
	// Before any answer has been timed, a request has had fair time after
	// coldFairTime. It never has before leastFairTime.
	coldFairTime  = 400 * time.Millisecond
	leastFairTime = 100 * time.Millisecond
)

func (a *attempt) outcome() outcome {
	f := a.failed
	switch {
	case f == nil:
		return succeeded
	case f == errFinished && a.answered: // many leave a stream at its finish reason
		return succeeded
	case errors.Is(f, ErrReadTimeout) && !f.broken: // it was cut on a guess, for its slot
		return neutral
	case errors.Is(f, ErrTimeout) && (f.broken || a.deadlineWasFair()):
		return timedOut
	case errors.Is(f, ErrTimeout):
		return impatient
	case f.broken:
		return failed
	}
	return neutral
}

// deadlineWasFair reports whether a deadline that passed on a is the provider's
// fault, and not that of an impatient caller.
func (a *attempt) deadlineWasFair() bool {
	k := a.call
	if a.request == nil {
		return false
	}
	fair := 2 * k.route.answerTimes(k.info.Stream).Quantile(0.95, 1)
	if fair == 0 {
		fair = coldFairTime
	}
	fair = max(fair, leastFairTime)
	for _, limit := range []time.Duration{k.options.Timeouts.answer(k.info.Stream), k.client.cfg.timeouts.Total} {
		if limit > 0 {
			fair = min(fair, limit/2)
		}
	}
	if a.answered {
		// A deadline cuts healthy streams too, but those were talking until it did.
		return a.watchdog.silence() >= max(fair, a.took/2)
	}
	// Its answer may only have been longer than most: the provider is still answering.
	_, overtaken := a.target.breaker.answeredAfter(a.ticket.number)
	return a.took >= fair && !overtaken
}

var hashSeed = maphash.MakeSeed()

// hashContent tells k's request from other requests, and not from its own repeats.
func (k *call) hashContent() uint64 {
	if sum := k.contentHash.Load(); sum != 0 {
		return sum
	}
	var h maphash.Hash
	h.SetSeed(hashSeed)
	_, _ = h.Write(k.content) // a hash cannot fail
	for _, text := range k.texts {
		_, _ = h.WriteString(text)
	}
	if req := k.info.Request; req != nil {
		for i := range req.Messages {
			m := &req.Messages[i]
			_, _ = h.WriteString(m.Content)
			for _, p := range m.Parts {
				_, _ = h.WriteString(p.Text)
				_, _ = h.WriteString(p.ImageURL)
				_, _ = h.Write(p.Raw)
			}
		}
	}
	sum := h.Sum64()
	k.contentHash.Store(sum)
	return sum
}

// suspects remembers who sent the requests that failed last, so that the failures
// of one request, or of one tenant, are not held against everyone.
type suspects struct {
	requests [3]suspect // the latest that differ, newest first
	tenants  [2]suspect
}

type suspect struct {
	hash uint64
	at   time.Time
}

func (s *suspects) add(k *call) {
	addSuspect(s.requests[:], k.hashContent())
	addSuspect(s.tenants[:], maphash.String(hashSeed, k.options.Tenant))
}

// include reports whether the failures since the given time say anything about k.
func (s *suspects) include(k *call, since time.Time) bool {
	return includes(s.requests[:], k.hashContent(), since) &&
		includes(s.tenants[:], maphash.String(hashSeed, k.options.Tenant), since)
}

// addSuspect moves hash to the front of list, and drops the oldest if it is new.
func addSuspect(list []suspect, hash uint64) {
	i := 0
	for i < len(list)-1 && list[i].hash != hash {
		i++
	}
	copy(list[1:i+1], list[:i])
	list[0] = suspect{hash, time.Now()}
}

// includes reports whether hash has failed, or else so many others that anyone would.
func includes(list []suspect, hash uint64, since time.Time) bool {
	for _, s := range list {
		if s.at.Before(since) {
			return false
		}
		if s.hash == hash {
			return true
		}
	}
	return true
}
