package seawall

import (
	"math"
	"time"
)

const (
	// outageStreak is the shortest run of failures that is taken for an outage.
	outageStreak = 10
	// A run must also be less likely than outageChance at the recent share of misses.
	// That share is a moving average with missGain, and counts as at most maxMissShare.
	outageChance = 1e-4
	missGain     = 1.0 / 32
	maxMissShare = 0.9
	// A request is probably being answered once it has lasted twice as long as the
	// failures did, and this much more.
	answeringMargin = 500 * time.Millisecond
	// answersAveraged is roughly how many answers make up their usual time.
	answersAveraged = 8
	// recentRequests is how many of the latest requests are remembered one by one.
	recentRequests = 256
)

// A streak follows a target's requests in the order in which they were sent, and
// tells when nearly all of them fail. The order matters, since failures come back
// much sooner than answers do. It is guarded by the lock of its breaker.
type streak struct {
	sent   int
	recent [recentRequests]sentRequest // by number

	// The highest numbers to have succeeded, and to have begun a stream.
	latestGood, latestBegun int
	answeredAt              time.Time // when either last rose
	awaitingSince           time.Time // when the first request after that was sent

	missShare  float64
	answerTime time.Duration // a moving average of the time to an answer or a first output

	length          int // the failures sent after latestGood
	from            int // the lowest number among them
	began           time.Time
	missShareBefore float64       // as it was when this run began
	failTime        time.Duration // the longest that one of them took
	timingOut       bool          // the latest was a timeout
	midStream       bool          // the latest was a stream that had begun

	downSince time.Time // zero unless the run is an outage
}

type sentRequest struct {
	at    time.Time
	state requestState
}

type requestState uint8

const (
	requestSettled requestState = iota // it succeeded, or showed nothing
	requestPending
	requestFailed
)

// send returns the number of a new request.
func (s *streak) send(now time.Time) int {
	s.sent++
	s.recent[s.sent%recentRequests] = sentRequest{now, requestPending}
	if s.awaitingSince.IsZero() {
		s.awaitingSince = now
	}
	return s.sent
}

func (s *streak) mark(number int, state requestState) {
	if s.sent-number < recentRequests {
		s.recent[number%recentRequests].state = state
	}
}

// begin notes a stream's first output. That ends a run of failures to begin, but not
// one of streams that broke later.
func (s *streak) begin(t ticket) {
	s.latestBegun = max(s.latestBegun, t.number)
	s.noteAnswer(t)
	if !s.midStream && t.number > s.from {
		s.reset()
	}
}

func (s *streak) succeed(t ticket) {
	s.mark(t.number, requestSettled)
	s.missShare -= s.missShare * missGain
	s.latestGood = max(s.latestGood, t.number)
	s.noteAnswer(t)
	if t.number > s.from {
		s.reset()
	}
}

func (s *streak) noteAnswer(t ticket) {
	s.answeredAt = time.Now()
	s.awaitingSince = time.Time{}
	if !t.flowing {
		s.answerTime += (s.answeredAt.Sub(t.sent) - s.answerTime) / answersAveraged
	}
}

// overtook reports whether a request sent after the one with that number has been answered.
func (s *streak) overtook(number int) bool { return max(s.latestGood, s.latestBegun) > number }

// longestWait returns the age of the oldest request in flight that no later one has overtaken.
func (s *streak) longestWait() time.Duration {
	for n := max(s.latestGood, s.latestBegun, s.sent-recentRequests) + 1; n <= s.sent; n++ {
		if r := s.recent[n%recentRequests]; r.state == requestPending {
			return time.Since(r.at)
		}
	}
	return 0
}

// miss notes a request that got no answer, whoever was at fault.
func (s *streak) miss() { s.missShare += (1 - s.missShare) * missGain }

func (s *streak) fail(t ticket, timeout bool) {
	s.mark(t.number, requestFailed)
	defer s.miss()
	if t.number < s.latestGood || (!t.flowing && t.number < s.latestBegun) {
		return
	}
	if t.repeat {
		return // the fault may be its own, and such retries can gather in a queue
	}
	if s.length == 0 {
		s.from = t.number
		s.began = time.Now()
		s.missShareBefore = s.missShare
	}
	s.length++
	s.from = min(s.from, t.number)
	s.failTime = max(s.failTime, time.Since(t.sent))
	s.timingOut = timeout
	s.midStream = t.flowing
}

// needed returns the length at which this run is an outage, since chance no longer
// explains it. Where one caller's requests are most of the traffic and all fail, ten in
// a row are nothing unusual.
func (s *streak) needed() int {
	return max(int(math.Ceil(runLength(s.missShareBefore, outageChance))), outageStreak)
}

// runLength returns how many misses in a row have the given chance, when that share of
// requests miss.
func runLength(missShare, chance float64) float64 {
	share := min(max(missShare, outageChance), maxMissShare)
	return math.Log(chance) / math.Log(share)
}

func (s *streak) reset() {
	s.length = 0
	s.failTime = 0
	s.timingOut = false
	s.downSince = time.Time{}
}

// answeringAfter is how long a request lasts before it is probably being answered.
func (s *streak) answeringAfter() time.Duration { return 2*s.failTime + answeringMargin }

// recovering reports whether one of the newest requests has lasted so much longer than
// the failures that it is probably being answered. A plain answer takes seconds, and
// other calls need not be refused meanwhile.
func (s *streak) recovering(now time.Time) bool {
	needed := s.needed()
	failures := 0
	for n := s.sent; n > max(s.sent-recentRequests, s.latestGood) && failures < needed; n-- {
		r := s.recent[n%recentRequests]
		if r.state == requestFailed {
			failures++
		}
		if r.state == requestPending && now.Sub(r.at) > s.answeringAfter() {
			return true
		}
	}
	return false
}
