package latency

import "time"

// A line gives an answer's time from its length. Times are in nanoseconds.
type line struct {
	tokens, took float64 // the means, through which it passes
	perToken     float64
}

// fit returns the least-squares line through the answers of known length.
func fit(answers []answer) line {
	var l line
	var n float64
	for _, a := range answers {
		if a.tokens > 0 {
			n++
			l.tokens += (float64(a.tokens) - l.tokens) / n
			l.took += (float64(a.took) - l.took) / n
		}
	}
	if n == 0 {
		return l
	}
	var variance, covariance float64
	for _, a := range answers {
		if a.tokens > 0 {
			longer := float64(a.tokens) - l.tokens
			variance += longer * longer
			covariance += longer * (float64(a.took) - l.took)
		}
	}
	// Answers of nearly one length say nothing of the slope. One imagined answer,
	// half as long again and slower in proportion, decides it then.
	proportional := l.took / l.tokens
	imagined := l.tokens * l.tokens / 4
	slope := (covariance + imagined*proportional) / (variance + imagined)
	// Tokens take no less than none of the time, and no more than all of it.
	l.perToken = min(max(slope, 0), proportional)
	return l
}

func (l line) at(tokens int) time.Duration {
	const longest = float64(365 * 24 * time.Hour) // far from overflow
	return time.Duration(min(l.took+l.perToken*(float64(tokens)-l.tokens), longest))
}
