package pacer

import (
	"time"

	"github.com/seawall-go/seawall/internal/moment"
)

// A pause is tested after 2^level of its length, and at the latest after 2^highestTest.
// Each level above that doubles the number of pauses from one tested pause to the next.
const (
	firstLevel   = -3
	highestTest  = -1
	highestLevel = 2
	lowestLevel  = -14
	// A refused test raises the level by one, and a passed one lowers it by levelsPerPass.
	// So the level sinks while more than a quarter of the tests pass.
	levelsPerPass = 3
)

const (
	// The share of requests that pass during a pause is a moving average with passGain.
	firstPassShare = 0.2
	leastPassShare = 0.1
	passGain       = 1.0 / 16

	// A test has passed once it has lasted twice as long as the latest 429 did, and this
	// much more.
	verdictMargin = 50 * time.Millisecond
	// A pause that is tested within 1/briefShare of its length is not worth a queue.
	briefShare = 16

	// When a pause ends, firstWave requests go at once. The rest wait until those could
	// have been refused, but at most longestWave. Otherwise each slot that a client has
	// would draw one more 429.
	firstWave   = 50
	longestWave = 500 * time.Millisecond
)

// A pause holds a model's requests back after a 429. That is right for as long as they
// would be refused too, which may be much less than the wait that was asked. Providers round
// that wait up, and one that is short of capacity refuses a share of requests at random.
//
// So from the second pause on, one request goes early as a test, and if it passes the pause
// is over. The time of the test is found by stochastic approximation: a pass brings the next
// one forward, and a refusal puts it back. Under random refusals the pauses shrink to
// nothing. Under a quota that is spent they are kept whole, and seldom tested.
type pause struct {
	until time.Time // as the provider asked
	count int       // the pauses so far

	level    int       // at which this pause began
	untested int       // the pauses still to be kept whole, this one included
	refusals int       // of this pause's tests
	testAt   time.Time // when the next test may go
	brief    bool      // that is so soon after the 429 that nobody is held for it
	passedAt time.Time // when the latest test will have passed; zero if it was refused

	passShare   float64
	refusalTime time.Duration // how long the latest 429 took to come
	wave        int           // the requests sent since the pause ended
}

// A test is a request that goes during a pause. It counts as passed once it has lasted
// for a while, since a plain answer takes long to come.
type test struct {
	pause int  // its count; zero for a request that is no test
	due   bool // it went at the time for a test, and not sooner as a last chance
}

// verdictTime is how long a request must last to have passed.
func (p *pause) verdictTime() time.Duration { return 2*p.refusalTime + verdictMargin }

func (p *pause) tested() bool { return !p.passedAt.IsZero() }

// end returns when the pause is over, unless there is another 429.
func (p *pause) end() time.Time {
	if p.tested() {
		return moment.Earliest(p.until, p.passedAt)
	}
	return p.until
}

// left returns how long the pause still holds requests that are not tests.
func (p *pause) left(now time.Time) time.Duration {
	if p.brief {
		return 0
	}
	return max(p.end().Sub(now), 0)
}

// wait returns how long a request must wait.
func (p *pause) wait(now time.Time, cost Cost) time.Duration {
	if p.wave >= firstWave && !p.brief {
		waveEnd := p.end().Add(min(p.verdictTime(), longestWave))
		return max(waveEnd.Sub(now), 0)
	}
	left := p.left(now)
	if !cost.MayProbe || p.count < 2 || p.tested() {
		return left
	}
	// A request that cannot wait for the test has nothing to lose, and a small one may fit.
	if !cost.By.IsZero() && !p.testAt.Before(cost.By) && p.passShare >= leastPassShare {
		return 0
	}
	return min(left, max(p.testAt.Sub(now), 0))
}

// send notes a request.
func (p *pause) send(now time.Time) test {
	if p.tested() || !now.Before(p.until) {
		p.wave++
		return test{}
	}
	p.passedAt = now.Add(p.verdictTime())
	p.passShare += (1 - p.passShare) * passGain
	return test{pause: p.count, due: p.brief || !now.Before(p.testAt)}
}

// refuse starts or lengthens a pause, after a 429 to a request that was sent at that time.
func (p *pause) refuse(now, sent time.Time, t test, length time.Duration) {
	if !sent.IsZero() {
		p.refusalTime = now.Sub(sent)
	}
	switch {
	case p.count > 0 && t.pause == p.count:
		p.passedAt = time.Time{}
		p.passShare = max(p.passShare-passGain, 0)
		if t.due {
			p.refusals++
		}
	case !now.Before(p.end()):
		p.begin()
	}

	p.testAt = moment.Latest(p.testAt, now.Add(p.timeToTest(length)))
	p.brief = p.testAt.Sub(now) < min(p.verdictTime(), length/briefShare)
	p.until = moment.Latest(p.until, now.Add(length))
	p.wave = 0
}

// timeToTest returns how much of a pause of that length is kept before the next test.
// Each refused test doubles it.
func (p *pause) timeToTest(length time.Duration) time.Duration {
	if p.untested > 0 {
		return length
	}
	level := min(p.level, highestTest) + p.refusals
	return length >> max(-level, 0)
}

// begin starts a pause, at the level that the tests of the last one call for.
func (p *pause) begin() {
	switch {
	case p.count == 0:
		p.level = firstLevel
		p.untested = 1
		p.passShare = firstPassShare
	case p.tested() && p.refusals == 0:
		p.level = max(min(p.level, highestTest)-levelsPerPass, lowestLevel)
		p.untested = 0
	case p.refusals > 0:
		rise := p.refusals
		if p.tested() { // a later test passed
			rise = 1
		}
		p.level = min(p.level+rise, highestLevel)
		p.untested = 1<<max(p.level-highestTest, 0) - 1
	default:
		p.untested = max(p.untested-1, 0)
	}
	p.count++
	p.refusals = 0
	p.testAt = time.Time{}
	p.passedAt = time.Time{}
}

// The kinds of 429. A provider that sends both has two causes for them, such as a quota
// and its capacity, and one may call for a pause where the other does not.
const (
	bare     = iota // it asks for no wait
	withWait        // it does
	kinds
)

// pauses has a pause for each kind of 429. A request waits for all of them.
type pauses [kinds]pause

func (all *pauses) left(now time.Time) time.Duration {
	return max(all[bare].left(now), all[withWait].left(now))
}

func (all *pauses) wait(now time.Time, cost Cost) time.Duration {
	return max(all[bare].wait(now, cost), all[withWait].wait(now, cost))
}

func (all *pauses) send(now time.Time) [kinds]test {
	return [kinds]test{all[bare].send(now), all[withWait].send(now)}
}

// over reports whether every wait that was asked or assumed has passed.
func (all *pauses) over(now time.Time) bool {
	return !now.Before(all[bare].until) && !now.Before(all[withWait].until)
}
