package batch

import "time"

const (
	// A row fails at minStrikes, and gets as many more for each strike that another
	// row has recovered from: the flakier the provider, the less a few failures prove.
	minStrikes = 3
	maxStrikes = 20
	// maxRejections is the run of 403s or 404s, with no answer between, that stops a batch.
	maxRejections = 5
	// maxRowDelay bounds the wait before a row is run again.
	maxRowDelay = 10 * time.Second
)

// history is what a batch knows of one row's calls. Calls are numbered from 1 in
// the order in which they start, over all rows.
type history struct {
	call     int // the latest
	failures int // of the calls that were sent
	// err is the latest error of a call that was sent, or else of any call.
	err   error
	class Class // of err

	// A strike is a failure that is held against the row, because a later call was
	// answered. firstUnjudged is the earliest failed call since the last strike, or zero.
	strikes       int
	firstUnjudged int

	throttledSince time.Time // while other rows were answered
	due            time.Time // when it is to be run again
	lastChance     bool      // its next failure is final
}

// failed records an error that may pass, and returns the one to report for the row.
func (h *history) failed(err error, class Class) error {
	if class.Unsent && h.failures > 0 {
		return h.err // the real cause
	}
	if !class.Unsent {
		h.failures++
		// A bad row fails the same way each time, so another kind of error clears its
		// record. The bound makes sure that a row whose errors alternate still ends.
		sameKind := class.Unreachable == h.class.Unreachable && class.Unavailable == h.class.Unavailable
		if !sameKind && h.failures < maxStrikes {
			h.strikes = 0
			h.firstUnjudged = 0
		}
		if h.firstUnjudged == 0 {
			h.firstUnjudged = h.call
		}
	}
	h.err = err
	h.class = class
	return err
}

// delay is the wait before the row is run again: a second for each failure.
func (h *history) delay() time.Duration {
	return min(time.Duration(max(h.failures, 1))*time.Second, maxRowDelay)
}

// evidence is what the calls so far have shown about the provider.
type evidence struct {
	calls        int // started
	lastAnswered int // the highest-numbered call that was answered
	// mostRecovered is the most strikes that a row had before it was answered.
	mostRecovered int

	rejections int   // since the last answer, of a kind that may not be the row's fault
	rejection  error // the latest of them
}

func (e *evidence) answered(h *history) {
	e.lastAnswered = max(e.lastAnswered, h.call)
	e.mostRecovered = max(e.mostRecovered, h.strikes)
	e.rejections = 0
}

// rejected records an error that no retry can mend.
func (e *evidence) rejected(err error, scope Scope) {
	if scope == AllIfRepeated || (scope == AllUnlessAnswered && e.lastAnswered == 0) {
		e.rejections++
		e.rejection = err
	}
}

// rejectsAll reports that the key, the address or the model seems to be wrong.
func (e *evidence) rejectsAll() bool { return e.rejections >= maxRejections }

// answeredSince reports whether a call that began after the row's unjudged
// failure was answered, which shows that the provider was up.
func (e *evidence) answeredSince(h *history) bool {
	return h.firstUnjudged != 0 && e.lastAnswered > h.firstUnjudged
}

// condemns judges a row's failures when it is due, and reports whether it should
// fail rather than be run again.
func (e *evidence) condemns(h *history, now time.Time, maxThrottle time.Duration) bool {
	if !e.answeredSince(h) {
		return false
	}
	h.firstUnjudged = 0
	if h.class.Throttled {
		// Under a tight quota most calls fail while some succeed, so only time tells.
		if h.throttledSince.IsZero() {
			h.throttledSince = now
		}
		return now.Sub(h.throttledSince) > maxThrottle
	}
	h.strikes++
	allowed := min(minStrikes*(1+e.mostRecovered), maxStrikes)
	return h.strikes >= allowed
}
