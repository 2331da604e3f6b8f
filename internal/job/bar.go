package job

import (
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// bar is a progress bar with a text after it. A nil one draws nothing.
type bar struct {
	file *os.File
	*progressbar.ProgressBar
}

const barWidth = 10

// newBar returns nil unless w is a terminal.
func newBar(w io.Writer, rows int) *bar {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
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
	_ = b.Set(n) // no reason to stop a job
	b.Describe(text)
}

func (b *bar) clear() {
	if b != nil {
		_ = b.Clear() // no reason to stop a job
	}
}
