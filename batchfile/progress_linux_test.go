package batchfile_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/seawall-go/seawall/seawalltest"
)

func TestProgressBar(t *testing.T) {
	t.Setenv("TERM", "xterm")
	for _, columns := range []uint16{40, 80} {
		synctest.Test(t, func(t *testing.T) {
			// Few rows, since the terminal is read only after the run.
			j := newJob(t, "in.jsonl", prompts(3), seawalltest.Options{Delay: 400 * time.Millisecond})
			j.Workers = 1
			shown := j.runOnTerminal(columns)
			_, drawn, _ := strings.Cut(shown, "3 to go.\r\n")
			for _, want := range []string{" 33% |█", " 66% |█", "2/3 done, 0 failed"} {
				if !strings.Contains(drawn, want) {
					t.Errorf("no %q in %q", want, shown)
				}
			}
			if strings.Contains(drawn, "\n") || !strings.HasSuffix(drawn, " \r") {
				t.Errorf("the bar must keep to one line and clear it: %q", drawn)
			}
			for frame := range strings.SplitSeq(drawn, "\r") {
				if utf8.RuneCountInString(frame) > int(columns) {
					t.Errorf("%q wraps at %d columns", frame, columns)
				}
			}
			if again := j.runOnTerminal(columns); strings.Contains(again, "%") {
				t.Errorf("a finished job leaves a bar: %q", again)
			}
		})
	}
}

// runOnTerminal returns what a run writes to a new pseudo-terminal.
func (j *job) runOnTerminal(columns uint16) string {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	j.must(err)
	defer screen.Close()
	fd := int(screen.Fd())
	j.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	j.must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	j.must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_WRONLY|unix.O_NOCTTY, 0)
	j.must(err)

	j.Progress = terminal
	j.run()
	j.must(terminal.Close())
	shown, err := io.ReadAll(screen)
	if !errors.Is(err, unix.EIO) { // how a terminal ends
		j.must(err)
	}
	return string(shown)
}
