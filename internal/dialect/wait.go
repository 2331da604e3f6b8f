package dialect

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// longestWait stands for any longer one, so that arithmetic cannot overflow.
const longestWait = 365 * 24 * time.Hour

var (
	waitInMessage = re(`(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:millisecond|second|sec|minute|min|hour|ms|h|m|s)s?)+)\b|([\d.]+ ?(?:秒|分钟))后[再重]`)
	unitNames     = strings.NewReplacer(" ", "", "milliseconds", "ms", "millisecond", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h", "秒", "s", "分钟", "m")
)

// Wait returns how long the provider asked a client to stay away, or zero.
// throttled says that f is a rate limit: rate-limit headers come with every
// reply, and only then do they explain the failure.
func Wait(f *Failure, h http.Header, throttled bool) time.Duration {
	asked := cmp.Or(number(h.Get("Retry-After-Ms"), time.Millisecond),
		number(h.Get("X-Ms-Retry-After-Ms"), time.Millisecond), retryAfter(h))
	for _, detail := range list(f.fields["details"]) {
		asked = max(asked, duration(scalar(at(detail, "retryDelay"))))
	}
	relayed, _ := at(f.fields, "metadata", "headers").(map[string]any)
	for name, v := range relayed {
		if strings.EqualFold(name, "X-RateLimit-Reset") || strings.EqualFold(name, "Retry-After") {
			asked = max(asked, duration(scalar(v)))
		}
	}
	if m := waitInMessage.FindStringSubmatch(strings.ToLower(head(f.Message))); asked == 0 && m != nil {
		asked = duration(unitNames.Replace(m[1] + m[2]))
	}
	if asked > 0 || !throttled {
		return asked
	}
	return untilReset(Windows(h, nil))
}

// untilReset returns the time until the quota that ran out is full. That is longer
// than one request needs, so it is the last resort.
func untilReset(windows []Window) time.Duration {
	var wait, distant time.Duration
	for _, w := range windows {
		switch {
		case w.Remaining > 0 || w.Reset <= 0:
		case w.Remaining == 0 || w.Period <= time.Minute:
			wait = max(wait, w.Reset)
		case distant == 0 || w.Reset < distant:
			// Nothing says that this hour's or day's quota is the one that ran out.
			distant = w.Reset
		}
	}
	return cmp.Or(wait, distant)
}

func retryAfter(h http.Header) time.Duration {
	v := h.Get("Retry-After")
	date, err := http.ParseTime(v)
	if err != nil {
		return cmp.Or(duration(v), number(v, time.Second)) // what is no likely Unix time is a long wait
	}
	// The server's own clock is the one that its date refers to.
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(date.Sub(now), 0), longestWait)
}

// duration reads "6m0s", bare seconds, or a Unix time in seconds or
// milliseconds. Anything else, and any time past, is zero.
func duration(s string) time.Duration {
	if d, err := time.ParseDuration(s); err == nil {
		return min(max(d, 0), longestWait)
	}
	switch n, _ := strconv.ParseFloat(s, 64); {
	case n > 9e11 && n < 9e12:
		return until(n)
	case n > 9e8 && n < 9e9:
		return until(n * 1000)
	}
	return number(s, time.Second)
}

// until returns the time to a Unix time in milliseconds. No quota's window is
// longer than a year, so past that it is the clocks that differ.
func until(ms float64) time.Duration {
	if d := time.Until(time.UnixMilli(int64(ms))); d > 0 && d <= longestWait {
		return d
	}
	return 0
}

func number(s string, unit time.Duration) time.Duration {
	if n, _ := strconv.ParseFloat(s, 64); n > 0 {
		return time.Duration(min(n*float64(unit), float64(longestWait)))
	}
	return 0
}
