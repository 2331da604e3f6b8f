package batchfile

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/seawall-go/seawall"
)

const (
	drawInterval = 250 * time.Millisecond
	lineInterval = 10 * time.Second
	// shownFailures is enough to reveal a mistake that every row will meet.
	shownFailures = 3
	// rateWindow spans several of a quota's minutes, whose answers come in bursts.
	rateWindow = 5 * time.Minute
)

// meter counts a run's results and shows them. Once drawing has begun, only the
// goroutine that draws writes to w.
type meter struct {
	w       io.Writer
	chatter seawall.Chatter
	start   time.Time

	mu     sync.Mutex
	counts Summary
	pause  error
	news   []string // lines yet to be shown

	marks []mark // within rateWindow
}

type mark struct {
	at   time.Time
	left int
}

func newMeter(w io.Writer, c seawall.Chatter, errorsPath string) *meter {
	return &meter{w: w, chatter: c, start: time.Now(), counts: Summary{ErrorsPath: errorsPath}}
}

func (m *meter) begin(x *index, notes []string) {
	s := &m.counts
	s.Rows, s.Done = len(x.entries)-x.count(otherShard), x.count(answered)
	s.Resumed = s.Done
	m.marks = []mark{{time.Now(), s.left()}}
	for _, note := range notes {
		m.println("Note: " + note + ".")
	}
	m.println(fmt.Sprintf("%d rows, %d done already, %d to go.", s.Rows, s.Done, s.left()))
}

func (m *meter) add(r *seawall.ChatResponse, rec record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.counts
	if rec.Error != nil {
		if s.Failed++; s.Failed <= shownFailures {
			m.news = append(m.news, fmt.Sprintf("Row %.80q failed: %s", rec.CustomID, printable(rec.Error.Message)))
		}
		return
	}
	s.Done++
	s.PromptTokens += int64(r.Usage.PromptTokens)
	s.CompletionTokens += int64(r.Usage.CompletionTokens)
	if slices.ContainsFunc(r.Choices, func(c seawall.Choice) bool { return c.FinishReason == "length" }) {
		s.Truncated++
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
	var bar *bar
	if f, ok := m.w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		bar = newBar(f, m.counts.Rows)
	}
	printed, wasPaused := time.Now(), false
	show := func() {
		m.mu.Lock()
		s, pause, news := m.counts, m.pause, m.news
		m.news = nil
		m.mu.Unlock()
		if pause != nil && !wasPaused {
			news = append(news, "Paused until the provider recovers: "+printable(pause.Error()))
		}
		for _, line := range news {
			bar.clear()
			m.println(line)
		}
		changed := wasPaused != (pause != nil)
		wasPaused = pause != nil
		switch line := m.describe(s, pause); {
		case bar != nil:
			bar.show(s.Done+s.Failed, line)
		case changed || time.Since(printed) >= lineInterval:
			printed = time.Now()
			m.println(line)
		}
	}
	stopTicking := every(drawInterval, show)
	return func() {
		stopTicking()
		show()
		bar.clear()
	}
}

func (m *meter) describe(s Summary, pause error) string {
	now := time.Now()
	for m.marks = append(m.marks, mark{now, s.left()}); len(m.marks) > 2 && now.Sub(m.marks[0].at) > rateWindow; {
		m.marks = m.marks[1:]
	}
	rate := float64(m.marks[0].left-s.left()) / max(now.Sub(m.marks[0].at), drawInterval).Seconds()
	line := fmt.Sprintf("%d/%d done, %d failed, ", s.Done, s.Rows, s.Failed)
	if pause != nil {
		return line + "paused: " + strings.ReplaceAll(seawall.ErrorKind(pause), "_", " ")
	}
	line += fmt.Sprintf("%.1f/s, %s tokens", rate, short(s.PromptTokens+s.CompletionTokens))
	if rate > 0 {
		line += fmt.Sprintf(", %v left", time.Duration(float64(s.left())/rate)*time.Second)
	}
	if c, ok := m.chatter.(*seawall.Client); ok {
		if stats := c.Stats(); stats.InFlight == 0 && stats.Queued > 0 {
			line += ", paused: rate limit"
		}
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

// printable keeps a provider's words from acting on the terminal.
func printable(s string) string {
	return strings.Join(strings.FieldsFunc(fmt.Sprintf("%.300s", s), unicode.IsControl), " ")
}

// bar is a progress bar with a text after it. A nil one draws nothing.
type bar struct {
	file *os.File
	*progressbar.ProgressBar
}

const barWidth = 10

func newBar(f *os.File, rows int) *bar {
	return &bar{f, progressbar.NewOptions(rows, progressbar.OptionSetWriter(f), progressbar.OptionSetWidth(barWidth),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())}
}

func (b *bar) show(n int, text string) {
	if n >= b.GetMax() {
		return // the library cannot clear a full bar
	}
	// A line that wraps cannot be drawn over.
	if width, _, err := term.GetSize(int(b.file.Fd())); err == nil && width > 0 {
		text = fmt.Sprintf("%.*s", max(width-barWidth-len("100% ||   "), 0), text)
	}
	_ = b.Set(n) // as in println
	b.Describe(text)
}

func (b *bar) clear() {
	if b != nil {
		_ = b.Clear() // as in println
	}
}
