package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

// conditions are one random point in the space of loads and providers.
type conditions struct {
	draw     uint64
	rate     float64 // calls a second
	length   time.Duration
	answers  span
	perToken time.Duration
	streamed float64 // share of the calls
	deadline time.Duration

	poisoned float64             // share of the calls
	faults   []seawalltest.Fault // in force throughout
	quota    seawalltest.Quota

	// episode hits every request that arrives from episodeStart, for episodeLength.
	episode                     seawalltest.Fault
	episodeStart, episodeLength time.Duration
}

const (
	mostErrors   = 0.35
	longestBlip  = 5 * time.Second  // anything longer is an outage
	recovery     = 15 * time.Second // after an outage, in which calls are left out too
	leastCalls   = 400
	firstToken   = 500 * time.Millisecond
	defaultLimit = 50
	defaultRead  = 30 * time.Second
)

// drawnPrompts are short, since their length matters only to the CPU.
var drawnPrompts = span{20, 300}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func logUniform(r *rand.Rand, least, most float64) float64 {
	return least * math.Pow(most/least, r.Float64())
}

func inSeconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(100 * time.Millisecond)
}

func drawConditions(draw uint64) conditions {
	r := rand.New(rand.NewPCG(draw, 0))
	c := conditions{
		draw:     draw,
		rate:     logUniform(r, 0.1, 50),
		answers:  pick(r, span{5, 30}, shortAnswers, usualAnswers, usualAnswers, span{20, 2000}, span{500, 2000}),
		perToken: pick(r, 5*time.Millisecond, 15*time.Millisecond, 15*time.Millisecond, 25*time.Millisecond),
		streamed: pick(r, 0, 0, 0.5, 1),
	}
	longest := c.timeFor(float64(c.answers.most))
	c.deadline = pick(r, noDeadline, usualDeadline, usualDeadline, inSeconds(0.8*longest), inSeconds(1.5*longest+1), inSeconds(4*longest+3))
	c.length = inSeconds(max(leastCalls/c.rate, 60, 3*longest))
	if r.Float64() < 0.75 {
		c.drawErrors(r)
	}
	if r.Float64() < 0.5 {
		c.drawEpisode(r)
	}
	if r.Float64() < 0.25 {
		c.drawQuota(r)
	}
	return c
}

// timeFor is the mean time, in seconds, of an answer of so many tokens.
func (c *conditions) timeFor(tokens float64) float64 {
	return firstToken.Seconds() + tokens*c.perToken.Seconds()
}

// drawErrors splits a rate of errors among up to three kinds.
func (c *conditions) drawErrors(r *rand.Rand) {
	kinds := 1 + r.IntN(3)
	share := mostErrors * r.Float64() / float64(kinds)
	for range kinds {
		if r.Float64() < 0.2 {
			c.poisoned += share
			continue
		}
		f := pick(r,
			failing(share, 500), failing(share, 500), failing(share, 503), failing(share, 429),
			seawalltest.Fault{Rate: share, Status: 429, RetryAfter: 2 * time.Second},
			seawalltest.Fault{Rate: share, Status: 504, Delay: 5 * time.Second},
			seawalltest.Fault{Rate: share, Break: seawalltest.Reset},
			seawalltest.Fault{Rate: share, Break: seawalltest.Cut},
			hanging(share))
		c.faults = append(c.faults, f)
	}
}

func (c *conditions) drawEpisode(r *rand.Rand) {
	c.episode = pick(r, failing(1, 503), failing(1, 500), seawalltest.Fault{Rate: 1, Break: seawalltest.Reset}, hanging(1))
	c.episodeStart = inSeconds(c.length.Seconds() * r.Float64() / 2)
	c.episodeLength = inSeconds(logUniform(r, 0.5, 120))
	if c.episodeLength > longestBlip {
		c.length += c.episodeLength + recovery
	}
}

// drawQuota sets a quota that the calls would use from half of to one and a half times.
func (c *conditions) drawQuota(r *rand.Rand) {
	q := &c.quota
	q.Refill = pick(r, seawalltest.SlidingWindow, seawalltest.FixedWindow, seawalltest.TokenBucket)
	q.Headers = pick(r, seawalltest.VendorHeaders, seawalltest.AnthropicHeaders, seawalltest.AzureHeaders, seawalltest.RetryAfterOnly, seawalltest.NoHeaders)
	q.Window = pick(r, time.Second, 10*time.Second, time.Minute)
	switch perWindow := c.rate * q.Window.Seconds(); {
	case perWindow < 5:
		q.Window = time.Minute
	case perWindow > 1000: // four windows would take too long to run
		q.Window = 10 * time.Second
	}
	c.length = max(c.length, 4*q.Window)
	calls := c.rate * q.Window.Seconds() / (0.5 + r.Float64())
	if r.Float64() < 0.5 {
		q.Requests = int(math.Ceil(calls))
	} else {
		q.Tokens = int(calls * drawnPrompts.mean())
	}
}

func (s span) mean() float64 { return float64(s.least+s.most) / 2 }

// limit returns a concurrency limit that the load fits: the default if it will do.
// By Little's law the mean need is the rate of requests times their mean time.
func (c *conditions) limit() int {
	answer := c.timeFor(c.answers.mean())
	hang := max(defaultRead.Seconds(), c.timeFor(float64(c.answers.most)))
	if c.deadline != noDeadline {
		hang = min(hang, c.deadline.Seconds())
	}
	perRequest, answered := 0.0, 1.0
	for _, f := range c.faults {
		answered -= f.Rate
		switch f.Break {
		case seawalltest.Stall:
			perRequest += f.Rate * hang
		case seawalltest.Cut:
			perRequest += f.Rate * answer
		default:
			perRequest += f.Rate * f.Delay.Seconds()
		}
	}
	need := c.rate * (answer + perRequest/answered)
	if c.episode.Break == seawalltest.Stall && c.episodeLength <= longestBlip {
		need += c.rate * c.episodeLength.Seconds()
	}
	return max(defaultLimit, int(need+3*math.Sqrt(need)))
}

func isThrottle(f seawalltest.Fault) bool { return f.Status == http.StatusTooManyRequests }

func (c *conditions) throttles() bool {
	return c.quota.Window > 0 || slices.ContainsFunc(c.faults, isThrottle)
}

// unthrottled returns c without its quota and its 429s. The other faults keep their
// share of the requests that are not throttled.
func (c *conditions) unthrottled() conditions {
	free := *c
	free.quota = seawalltest.Quota{}
	free.faults = slices.DeleteFunc(slices.Clone(c.faults), isThrottle)
	passed := 1.0
	for _, f := range c.faults {
		if isThrottle(f) {
			passed -= f.Rate
		}
	}
	for i := range free.faults {
		free.faults[i].Rate /= passed
	}
	return free
}

// judged reports whether the promise covers a call.
func (c *conditions) judged(x call) bool {
	since := x.at - c.episodeStart
	return c.episodeLength <= longestBlip || since < 0 || since >= c.episodeLength+recovery
}

func (c *conditions) String() string {
	deadline := "no deadline"
	if c.deadline != noDeadline {
		deadline = fmt.Sprint("deadline ", c.deadline)
	}
	parts := []string{fmt.Sprintf("%.3g calls/s for %v, %.0f%% streamed, answers of %d to %d tokens at %v each, %s, Limit %d",
		c.rate, c.length, 100*c.streamed, c.answers.least, c.answers.most, c.perToken, deadline, c.limit())}
	if c.poisoned > 0 {
		parts = append(parts, fmt.Sprintf("%.1f%% of calls poisoned", 100*c.poisoned))
	}
	for _, f := range c.faults {
		parts = append(parts, fmt.Sprintf("%.1f%% %s", 100*f.Rate, describe(f)))
	}
	if c.episodeLength > 0 {
		parts = append(parts, fmt.Sprintf("only %s for %v from %v", describe(c.episode), c.episodeLength, c.episodeStart))
	}
	if q := c.quota; q.Window > 0 {
		refills := []string{"sliding", "fixed", "bucket"}
		headers := []string{"OpenAI's headers", "Anthropic's headers", "Azure's headers", "only Retry-After", "no headers"}
		demand := c.rate * q.Window.Seconds() / (float64(q.Requests) + float64(q.Tokens)/drawnPrompts.mean())
		parts = append(parts, fmt.Sprintf("quota of %d requests, %d tokens per %v (%s, %s), demand %.2f of it",
			q.Requests, q.Tokens, q.Window, refills[q.Refill], headers[q.Headers], demand))
	}
	return strings.Join(parts, "; ")
}

func describe(f seawalltest.Fault) string {
	switch {
	case f.Break == seawalltest.Reset:
		return "resets"
	case f.Break == seawalltest.Cut:
		return "cuts"
	case f.Break == seawalltest.Stall:
		return "hangs"
	case f.RetryAfter > 0:
		return fmt.Sprintf("%ds with Retry-After %v", f.Status, f.RetryAfter)
	}
	return fmt.Sprintf("%ds after %v", f.Status, f.Delay)
}
