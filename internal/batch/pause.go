package batch

import (
	"cmp"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/internal/moment"
)

const (
	// pauseAfter is the run of failures, with no reply between, that starts a pause.
	pauseAfter = 5
	// outageProbes is how many failed probes show that a pause is a real outage.
	outageProbes = 2
	// fewRows is how many rows may plausibly all be bad at once.
	fewRows = 5
)

// pause is a time in which the batch sends one probe at a time.
type pause struct {
	cause        error // the latest from the provider
	since        time.Time
	callsBefore  int // calls up to this one began before the pause
	delays       *backoff.ExponentialBackOff
	nextProbe    time.Time
	probe        int // the call in flight, or zero
	failedProbes int // of those that were sent
}

// probeDelays returns delays of up to 1s, doubling to 10s. Each is drawn from the
// upper half of that range.
func probeDelays() *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(750*time.Millisecond),
		backoff.WithMaxInterval(7500*time.Millisecond),
		backoff.WithRandomizationFactor(1.0/3),
		backoff.WithMultiplier(2),
		backoff.WithMaxElapsedTime(0),
	)
}

// considerPause starts or extends a pause after the failure of r, if the provider
// has asked for one, many calls have failed, or there is nothing else to run.
func (s *scheduler[Req, Resp]) considerPause(r *row[Req, Resp], class Class, now time.Time) {
	retryAt := now.Add(class.RetryAfter)
	asked := class.RetryAfter > 0 && class.HoldsAll
	if asked {
		s.hold = moment.Latest(s.hold, retryAt)
	}
	s.streak++
	idle := s.running == 0 && s.fresh == nil && (s.input == nil || s.full())
	if s.pause == nil && (asked || idle || s.streak >= pauseAfter) {
		s.pause = &pause{cause: r.Err, since: now, callsBefore: s.provider.calls, delays: probeDelays()}
		s.notify(r.Err)
	}
	p := s.pause
	if p == nil {
		return
	}

	wasProbe := r.call > p.callsBefore
	if !class.Unsent {
		p.cause = r.Err
		if wasProbe {
			p.failedProbes++
		}
	}
	if wasProbe || p.nextProbe.IsZero() {
		delay := p.delays.NextBackOff()
		if left := s.MaxPause - now.Sub(p.since); left > 0 {
			delay = min(delay, left)
		}
		p.nextProbe = now.Add(delay)
	}
	p.nextProbe = moment.Latest(p.nextProbe, retryAt)
	if asked && class.RetryAfter > s.MaxPause {
		s.giveUp()
	}
}

// providerReplied ends a pause, unless the provider has asked for more of it.
func (s *scheduler[Req, Resp]) providerReplied() {
	if !time.Now().Before(s.hold) {
		s.resume()
	}
}

func (s *scheduler[Req, Resp]) resume() {
	s.streak = 0
	if s.pause == nil {
		return
	}
	if s.pause.failedProbes >= outageProbes {
		for _, r := range s.waiting {
			r.firstUnjudged = 0 // the provider was at fault
		}
	}
	s.pause = nil
	s.notify(nil)
}

func (s *scheduler[Req, Resp]) notify(cause error) {
	if s.OnPause != nil {
		s.OnPause(cause)
	}
}

// probe is dispatch for a batch that is paused. It may end the pause, or the batch.
func (s *scheduler[Req, Resp]) probe(now time.Time) (wake time.Time) {
	p := s.pause
	if p.probe != 0 || s.running >= s.Workers {
		return time.Time{}
	}
	p.nextProbe = moment.Latest(p.nextProbe, s.hold)
	end := p.since.Add(min(s.MaxPause, forever))
	due := !now.Before(p.nextProbe)
	over := !now.Before(end) || s.hold.After(end)
	probedEnough := due && p.failedProbes >= outageProbes
	switch {
	case (over || probedEnough) && s.rowsToBlame(now, over):
		for _, r := range s.waiting {
			r.lastChance = true
			r.due = now
		}
		s.resume()
	case due:
		if r := s.takeLikeliest(); r != nil {
			s.start(r)
			p.probe = r.call
		}
	case over:
		s.giveUp()
	case end.Before(p.nextProbe):
		return end
	default:
		return p.nextProbe
	}
	return time.Time{}
}

func (s *scheduler[Req, Resp]) giveUp() {
	s.stop(&PauseError{Limit: s.MaxPause, Err: s.pause.cause})
}

// takeLikeliest removes and returns the row with the best chance of an answer, or nil.
func (s *scheduler[Req, Resp]) takeLikeliest() *row[Req, Resp] {
	var best *row[Req, Resp]
	if len(s.waiting) > 0 {
		best = slices.MinFunc(s.waiting, func(x, y *row[Req, Resp]) int { return cmp.Compare(x.failures, y.failures) })
	}
	if s.fresh != nil && (best == nil || best.failures > 0) {
		best = s.fresh
		s.fresh = nil
		return best
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(r *row[Req, Resp]) bool { return r == best })
	return best
}

// rowsToBlame reports whether to fail the last rows rather than keep waiting. With
// no other request left to succeed, bad rows look like an outage. So it waits 5s,
// doubled for each row that has no strike, and longer if the provider is flaky.
func (s *scheduler[Req, Resp]) rowsToBlame(now time.Time, over bool) bool {
	if s.running > 0 || s.fresh != nil {
		return false
	}
	withoutStrike := 0
	for _, r := range s.waiting {
		if r.failures == 0 || r.class.Unreachable {
			return false
		}
		if r.strikes > 0 || s.provider.answeredSince(&r.history) {
			continue
		}
		if r.class.Unavailable {
			return false
		}
		withoutStrike++
	}
	if over && withoutStrike <= fewRows {
		return true
	}
	const maxDoublings = 20
	wait := 5 * time.Second << min(withoutStrike, maxDoublings)
	wait += time.Duration(s.provider.mostRecovered) * 10 * time.Second
	return now.Sub(s.pause.since) >= wait
}
