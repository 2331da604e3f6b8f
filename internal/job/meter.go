package job

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
)

const (
	drawInterval = 250 * time.Millisecond
	lineInterval = 10 * time.Second
	// shownFailures is enough to reveal a mistake that every row will meet.
	shownFailures = 3
)

// meter counts a run's results and shows them. Once drawing has begun, only the
// goroutine that draws writes to w.
type meter struct {
	w     io.Writer
	start time.Time

	// These are set before drawing begins.
	goal                         int // the rows that this run should finish
	quota                        Quota
	tokensPerRow, rowsPerRequest float64
	client                       *seawall.Client // may be nil
	cost                         func() float64  // may be nil

	mu     sync.Mutex
	counts Summary
	pause  error
	news   []string // lines yet to be shown

	// These belong to the goroutine that draws.
	rate      rateMeter
	printed   time.Time
	wasPaused bool
}

func newMeter(w io.Writer, quota Quota) *meter {
	return &meter{w: w, quota: quota, start: time.Now()}
}

func (m *meter) begin(goal int, notes []string) {
	m.goal = goal
	m.printed = time.Now()
	m.rate.add(rateSample{at: m.printed})
	for _, note := range notes {
		m.println("Note: " + note + ".")
	}
	m.println(fmt.Sprintf("%d rows, %d done already, %d to go.", m.counts.Rows, m.counts.Done, goal))
}

func (m *meter) addRow(rec checkpoint.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if rec.Error == nil {
		m.counts.Done++
		return
	}
	m.counts.Failed++
	if m.counts.Failed <= shownFailures {
		m.news = append(m.news, fmt.Sprintf("Row %.80q failed: %s", rec.ID, Printable(rec.Error.Message)))
	}
}

func (m *meter) addReply(o Outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.counts
	s.PromptTokens += int64(o.Usage.PromptTokens)
	s.CompletionTokens += int64(o.Usage.CompletionTokens)
	switch {
	case o.Flaws.Truncated:
		s.Truncated++
	case o.Flaws.Refused:
		s.Refused++
	case o.Flaws.Filtered:
		s.Filtered++
	case o.Flaws.OffSchema:
		s.OffSchema++
	}
}

func (m *meter) paused(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pause = cause
}

func (m *meter) summary() Summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.counts
	s.Elapsed = time.Since(m.start)
	return s
}

func (m *meter) println(line string) {
	if m.w != nil {
		_, _ = fmt.Fprintln(m.w, line) // no reason to stop a job
	}
}

// draw shows the progress until stop is called.
func (m *meter) draw() (stop func()) {
	if m.w == nil {
		return func() {}
	}
	bar := newBar(m.w, m.counts.Done+m.goal)
	stopTicking := every(drawInterval, func() { m.show(bar) })
	return func() {
		stopTicking()
		m.show(bar)
		bar.clear()
	}
}

func (m *meter) show(bar *bar) {
	m.mu.Lock()
	s := m.counts
	pause := m.pause
	news := m.news
	m.news = nil
	m.mu.Unlock()

	changed := m.wasPaused != (pause != nil)
	m.wasPaused = pause != nil
	if changed && pause != nil {
		news = append(news, "Paused until the provider recovers: "+Printable(pause.Error()))
	}
	for _, line := range news {
		bar.clear()
		m.println(line)
	}
	line := m.describe(s, pause)
	switch {
	case bar != nil:
		bar.show(s.Done+s.Failed, line)
	case changed || time.Since(m.printed) >= lineInterval:
		m.printed = time.Now()
		m.println(line)
	}
}

func (m *meter) describe(s Summary, pause error) string {
	var stats seawall.Stats
	if m.client != nil {
		stats = m.client.Stats()
	}
	// A call that waits although a slot is free waits for a quota.
	throttled := stats.Queued > 0 && (stats.Limit == seawall.Off || stats.InFlight < stats.Limit)
	finished := s.Done - s.Resumed + s.Failed
	rate := m.rate.add(rateSample{at: time.Now(), finished: finished, throttled: throttled})

	line := fmt.Sprintf("%d/%d done, %d failed, ", s.Done, s.Rows, s.Failed)
	if m.cost != nil {
		line += "cost " + Money(m.cost()) + ", "
	}
	if pause != nil {
		return line + "paused: " + strings.ReplaceAll(seawall.ErrorKind(pause), "_", " ")
	}
	line += fmt.Sprintf("%.1f/s, %s tokens", rate, short(s.PromptTokens+s.CompletionTokens))
	if rate > 0 {
		left := float64(m.goal - finished)
		// A quota is charged the estimate, or what was used if that is more.
		tokens := max(m.tokensPerRow, float64(s.PromptTokens+s.CompletionTokens)/float64(finished))
		line += fmt.Sprintf(", %v left", max(Seconds(left/rate), m.quota.Time(left/m.rowsPerRequest, left*tokens)))
	}
	if throttled && stats.InFlight == 0 {
		line += ", paused: rate limit"
	}
	return line
}

func short(n int64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%dk", n/1e3)
	}
	return fmt.Sprint(n)
}

// Money returns an amount with two decimals, or with as many as show three digits.
func Money(amount float64) string {
	decimals := 2
	if amount > 0 {
		decimals = max(decimals, 2-int(math.Floor(math.Log10(amount))))
	}
	return strconv.FormatFloat(amount, 'f', decimals, 64)
}

// Printable returns the start of a provider's words, on one line, such that they
// cannot act on a terminal.
func Printable(s string) string {
	return strings.Join(strings.FieldsFunc(fmt.Sprintf("%.300s", s), unicode.IsControl), " ")
}
