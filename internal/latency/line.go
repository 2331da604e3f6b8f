package latency

// An Answer is a time and a length. Tokens is zero if the length is unknown.
type Answer struct{ Seconds, Tokens float64 }

// A Line gives an answer's time from its length.
type Line struct {
	Mean     Answer  // through which it passes
	PerToken float64 // in seconds
}

// Fit returns the least-squares line through the answers of known length, or the
// zero Line if there are none.
func Fit(answers []Answer) Line {
	var mean Answer
	var n float64
	for _, a := range answers {
		if a.Tokens > 0 {
			n++
			mean.Tokens += (a.Tokens - mean.Tokens) / n
			mean.Seconds += (a.Seconds - mean.Seconds) / n
		}
	}
	if n == 0 {
		return Line{}
	}
	var variance, covariance float64
	for _, a := range answers {
		if a.Tokens > 0 {
			longer := a.Tokens - mean.Tokens
			variance += longer * longer
			covariance += longer * (a.Seconds - mean.Seconds)
		}
	}
	// Answers of nearly one length say nothing of the slope. One imagined answer,
	// half as long again and slower in proportion, decides it then.
	proportional := mean.Seconds / mean.Tokens
	imagined := mean.Tokens * mean.Tokens / 4
	slope := (covariance + imagined*proportional) / (variance + imagined)
	// Tokens take no less than none of the time, and no more than all of it.
	return Line{Mean: mean, PerToken: min(max(slope, 0), proportional)}
}

func (l Line) seconds(tokens float64) float64 {
	return l.Mean.Seconds + l.PerToken*(tokens-l.Mean.Tokens)
}
