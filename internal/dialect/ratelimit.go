package dialect

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Unit is what a quota counts.
type Unit int

// The units.
const (
	Requests     Unit = iota
	Tokens            // the prompt, and the limit on the answer
	InputTokens       // the prompt, less what was read from a cache
	OutputTokens      // the answer, as it is made
	UnknownUnit
)

// MaxWindows is the most quotas that are read from one reply.
const MaxWindows = 12

// A Window is what rate-limit headers say about one quota.
type Window struct {
	Name string // tells it from the provider's other quotas
	Unit Unit
	// Limit and Remaining are negative if unknown. Remaining may be too high by
	// up to Rounding.
	Limit, Remaining, Rounding int64
	// Reset is the time until the quota is full again, or zero if unknown. If Dated,
	// the header gave a time of day in whole seconds. Reset is then from now, and
	// negative if that time has passed.
	Reset time.Duration
	Dated bool
	// Period is the time in which Limit may be spent, or zero if unknown.
	Period time.Duration
	// Bucket says that the quota is known to refill steadily.
	Bucket bool
}

// Windows reads the quotas in a reply's headers into buf's storage, in no order.
// It knows X-Ratelimit-FIELD-NAME and Anthropic-Ratelimit-NAME-FIELD.
func Windows(h http.Header, buf []Window) []Window {
	windows := buf[:0]
	for header, values := range h {
		name, field, anthropic := splitRateLimit(header)
		if field == "" || len(values) == 0 {
			continue
		}
		i := slices.IndexFunc(windows, func(w Window) bool { return w.Name == name && w.Bucket == anthropic })
		if i < 0 {
			w, ok := newWindow(name, anthropic)
			if !ok || len(windows) == MaxWindows {
				continue
			}
			i = len(windows)
			windows = append(windows, w)
		}
		windows[i].set(field, values[0], h)
	}
	return withoutRepeat(windows)
}

// splitRateLimit takes a header's name apart. field is empty if it is no rate limit.
func splitRateLimit(header string) (name, field string, anthropic bool) {
	if rest, ok := strings.CutPrefix(header, "X-Ratelimit-"); ok {
		field, name, _ = strings.Cut(rest, "-")
		return name, field, false
	}
	if rest, ok := strings.CutPrefix(header, "Anthropic-Ratelimit-"); ok {
		i := strings.LastIndexByte(rest, '-')
		return rest[:max(i, 0)], rest[i+1:], true
	}
	return "", "", false
}

var (
	anthropicUnits = map[string]Unit{
		"Requests": Requests, "Tokens": InputTokens, "Input-Tokens": InputTokens, "Output-Tokens": OutputTokens,
	}
	units   = map[string]Unit{"": UnknownUnit, "Requests": Requests, "Req": Requests, "Tokens": Tokens}
	periods = map[string]time.Duration{
		"": 0, "Second": time.Second, "Minute": time.Minute, "Hour": time.Hour,
		"Day": 24 * time.Hour, "Week": 7 * 24 * time.Hour, "Month": 31 * 24 * time.Hour,
	}
)

// newWindow returns the quota of a name such as Tokens-Minute, if it is understood.
func newWindow(name string, anthropic bool) (Window, bool) {
	w := Window{Name: name, Limit: -1, Remaining: -1, Bucket: anthropic}
	if anthropic {
		unit, ok := anthropicUnits[name]
		w.Unit = unit
		if unit != Requests {
			w.Rounding = 500 // to the nearest thousand
		}
		return w, ok
	}
	unitName, periodName, _ := strings.Cut(strings.TrimPrefix(name, "Project-"), "-")
	unit, unitOK := units[unitName]
	period, periodOK := periodNamed(periodName)
	w.Unit = unit
	w.Period = period
	return w, unitOK && periodOK
}

// periodNamed reads a name such as Minute or 10-Second.
func periodNamed(name string) (time.Duration, bool) {
	digits, unit, counted := strings.Cut(name, "-")
	if !counted {
		digits = "1"
		unit = name
	}
	n, err := strconv.ParseUint(digits, 10, 10)
	period, ok := periods[strings.TrimSuffix(unit, "s")]
	return time.Duration(n) * period, ok && err == nil
}

func (w *Window) set(field, value string, h http.Header) {
	switch field {
	case "Limit":
		w.Limit = count(value)
	case "Remaining":
		w.Remaining = count(value)
	case "Renewalperiod":
		w.Period = number(value, time.Second)
	case "Reset":
		w.setReset(value, h)
	}
}

func (w *Window) setReset(value string, h http.Header) {
	if !strings.Contains(value, ":") {
		w.Reset = duration(value)
		return
	}
	if date, err := time.Parse(time.RFC3339, value); err == nil {
		w.Dated = true
		w.Reset = min(max(date.Sub(serverTime(h)), -longestWait), longestWait)
	}
}

// serverTime returns the time on the clock that the server's dates refer to. The
// Date header has only whole seconds, so our own clock is better unless they differ.
func serverTime(h http.Header) time.Time {
	now := time.Now()
	if values := h["Date"]; len(values) > 0 {
		if date, err := http.ParseTime(values[0]); err == nil && now.Sub(date).Abs() > 2*time.Second {
			return date
		}
	}
	return now
}

// withoutRepeat leaves out Anthropic's plain token quota where it only repeats the
// tighter of those for input and output.
func withoutRepeat(windows []Window) []Window {
	plain := slices.IndexFunc(windows, func(w Window) bool { return w.Bucket && w.Name == "Tokens" })
	if plain < 0 {
		return windows
	}
	for i, w := range windows {
		if i != plain && w.Bucket && w.Unit != Requests && w.Limit == windows[plain].Limit {
			return slices.Delete(windows, plain, plain+1)
		}
	}
	return windows
}

// count returns -1 for what is no number, or so large that sums could overflow.
func count(value string) int64 {
	n, err := strconv.ParseInt(value, 10, 48)
	if err != nil {
		return -1
	}
	return n
}
