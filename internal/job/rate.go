package job

import (
	"math"
	"time"
)

// rateWindow spans several of a quota's minutes, whose answers come in bursts.
const rateWindow = 5 * time.Minute

// Quota is a limit for each minute. Zero is no limit.
type Quota struct{ Requests, Tokens float64 }

// Time returns how long the quota takes to let that much through.
func (q Quota) Time(requests, tokens float64) time.Duration {
	var minutes float64
	if q.Requests > 0 {
		minutes = requests / q.Requests
	}
	if q.Tokens > 0 {
		minutes = max(minutes, tokens/q.Tokens)
	}
	return Seconds(60 * minutes)
}

// Seconds returns s in whole seconds, and at most ten years, so that it cannot overflow.
func Seconds(s float64) time.Duration {
	const most = 10 * 365 * 24 * 60 * 60
	return time.Duration(min(s, most)) * time.Second
}

// rateMeter measures rows a second over a sliding window of samples.
type rateMeter struct{ samples []rateSample }

type rateSample struct {
	at        time.Time
	finished  int
	throttled bool // calls were waiting for a quota
}

// add takes a sample and returns the rate.
//
// A quota lets a minute's rows through at the minute's start, and then holds the
// rest. Measured from there the rate looks many times too high. So if calls wait for
// a quota much of the time, the rows are spread over whole minutes.
func (m *rateMeter) add(s rateSample) float64 {
	m.samples = append(m.samples, s)
	for len(m.samples) > 2 && s.at.Sub(m.samples[0].at) > rateWindow {
		m.samples = m.samples[1:]
	}
	throttled := 0
	for _, sample := range m.samples {
		if sample.throttled {
			throttled++
		}
	}
	first := m.samples[0]
	span := max(s.at.Sub(first.at), drawInterval)
	if 4*throttled >= len(m.samples) {
		span = time.Duration(math.Ceil(span.Minutes())) * time.Minute
	}
	return float64(s.finished-first.finished) / span.Seconds()
}
