package adaptive

import "github.com/seawall-go/seawall/internal/latency"

// shortest is the time, in seconds, below which latency is the noise of our own
// process. It is added to every sample.
const shortest = 1e-3

// A timing tells a long answer from a slow one, for one class of request. It
// expects an answer to take start + perToken × tokens seconds at a pace of 1.
type timing struct {
	start, perToken float64
	tokens          float64 // the mean length of the samples
	learned         float64 // how many samples that rests on

	length, lengths float64 // the mean tokens of a stream, and of how many
}

// maxClasses bounds the timings, since callers may take a model's name from their own users.
const maxClasses = 1024

type timings map[Class]*timing

func (all timings) of(class Class) *timing {
	if t := all[class]; t != nil {
		return t
	}
	if len(all) == maxClasses {
		for other := range all {
			delete(all, other)
			break
		}
	}
	all[class] = new(timing)
	return all[class]
}

// memory is about how many samples a timing's averages cover.
const memory = 128

// fewestToFit is how many samples give a slope of their own.
const fewestToFit = 6

func (t *timing) known() bool { return t.learned > 0 }

// ended notes the length of a stream that is over.
func (t *timing) ended(s Sample) {
	if s.Class.Stream && (s.Outcome == Served || s.Tokens > 0) {
		t.lengths = min(t.lengths+1, memory)
		t.length += (float64(s.Tokens) - t.length) / t.lengths
	}
}

// whole returns the samples as whole answers, and their mean. Streams were timed
// only in part, so they are extended at the same pace to the usual length.
func (t *timing) whole(samples []Sample) (answers []latency.Answer, mean latency.Answer) {
	n := float64(len(samples))
	var timed float64
	for _, s := range samples {
		timed += float64(s.Tokens) / n
	}
	extend := 1.0
	if samples[0].Class.Stream && timed > 0 {
		length := t.length
		if t.lengths == 0 {
			length = 256 // none has ended yet, so they are long
		}
		extend = max(length/timed, 1)
	}
	for _, s := range samples {
		a := latency.Answer{
			Seconds: shortest + s.First.Seconds() + extend*s.Rest.Seconds(),
			Tokens:  extend * float64(s.Tokens),
		}
		answers = append(answers, a)
		mean.Seconds += a.Seconds / n
		mean.Tokens += a.Tokens / n
	}
	return answers, mean
}

// timedShare returns how much of their whole answers' time the samples cover.
func (t *timing) timedShare(samples []Sample) float64 {
	var timed float64
	for _, s := range samples {
		timed += (shortest + s.seconds()) / float64(len(samples))
	}
	_, mean := t.whole(samples)
	return timed / mean.Seconds
}

func (t *timing) expected(tokens float64) float64 { return max(t.start+t.perToken*tokens, shortest) }

// compare returns the pace of the samples, and the variance of one of them that
// its length does not explain.
func (t *timing) compare(samples []Sample) (pace, variance float64) {
	answers, mean := t.whole(samples)
	pace = mean.Seconds / t.expected(mean.Tokens)
	perToken := pace * t.perToken
	if !samples[0].Class.Stream && len(samples) >= fewestToFit {
		// A queue adds the same wait to answers of any length, and batching slows each
		// token. The samples' own slope is right for both.
		perToken = latency.Fit(answers).PerToken
		usual := mean.Seconds + perToken*(t.tokens-mean.Tokens)
		pace = max(usual, shortest) / t.expected(t.tokens)
	}
	for _, a := range answers {
		residual := (a.Seconds - mean.Seconds - perToken*(a.Tokens-mean.Tokens)) / mean.Seconds
		variance += residual * residual
	}
	return pace, variance / float64(max(len(answers)-1, 1))
}

// learn moves the timing toward the samples, which were taken at that pace.
func (t *timing) learn(samples []Sample, pace float64) {
	answers, mean := t.whole(samples)
	var perToken float64
	switch {
	case mean.Tokens == 0:
	case samples[0].Class.Stream:
		var first float64
		for _, s := range samples {
			first += s.First.Seconds() / float64(len(samples))
		}
		perToken = (mean.Seconds - first) / mean.Tokens
	default:
		perToken = latency.Fit(answers).PerToken
	}
	start := mean.Seconds - perToken*mean.Tokens

	n := float64(len(samples))
	t.learned = min(t.learned+n, max(memory, n))
	t.tokens += (mean.Tokens - t.tokens) * n / t.learned
	t.start += (start/pace - t.start) * n / t.learned
	t.perToken += (perToken/pace - t.perToken) * n / t.learned
}
