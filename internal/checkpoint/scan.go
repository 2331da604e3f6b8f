package checkpoint

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/textfile"
)

const maxRecord = 1 << 30

// span is where a line is in its file.
type span struct {
	offset int64
	length int32
}

// scan calls visit for each record. It returns where the last one ends, which is
// before any that a crash has torn.
func (f format) scan(ctx context.Context, file *os.File, visit func(Record, span) error) (end int64, _ error) {
	// Not textfile: a torn line may end inside a character, and offsets matter.
	lines := bufio.NewScanner(io.NewSectionReader(file, 0, math.MaxInt64))
	lines.Buffer(make([]byte, 64<<10), maxRecord)
	lines.Split(linesWithEndings)
	proven := false // that the file is ours
	for n := 1; lines.Scan() && ctx.Err() == nil; n++ {
		line := lines.Bytes()
		whole := line[len(line)-1] == '\n'
		if !whole && lines.Err() == nil && f.torn(line, proven) {
			break
		}
		if len(bytes.TrimSpace(line)) > 0 {
			rec, err := f.parse(line)
			switch {
			case err == nil:
				err = visit(rec, span{end, int32(len(line))})
			case errors.Is(err, errNotOurs) && proven:
				err = fmt.Errorf("%w; delete the line, and its row will be asked again", err)
			case errors.Is(err, errNotOurs):
				err = fmt.Errorf("%w; move the file away, or choose another output", err)
			}
			if err != nil {
				return 0, &textfile.Error{Path: file.Name(), Line: n, Err: err}
			}
			proven = true
		}
		end += int64(len(line))
	}
	if err := lines.Err(); err != nil {
		return 0, fmt.Errorf("reading %s: %w", file.Name(), err)
	}
	return end, ctx.Err()
}

// scanPath is scan for a file that need not exist.
func (f format) scanPath(ctx context.Context, path string, visit func(Record, span) error) (end int64, _ error) {
	if err := checkRegular(path); err != nil {
		return 0, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return f.scan(ctx, file, visit)
}

func linesWithEndings(data []byte, atEOF bool) (int, []byte, error) {
	n, _, err := bufio.ScanLines(data, atEOF)
	if n == 0 {
		return 0, nil, err
	}
	return n, data[:n], err
}

// torn reports whether a file's unfinished last line is what a crash leaves: the
// start of a record, and after a power cut perhaps zeros.
func (f format) torn(line []byte, proven bool) bool {
	start := bytes.TrimRight(line, "\x00")
	if len(start) == len(line) && jsontext.Value(line).IsValid(Lenient) {
		return false
	}
	if proven {
		return len(start) == 0 || start[0] == '{'
	}
	prefix := f.form.prefix()
	n := min(len(start), len(prefix))
	return n > 0 && string(start[:n]) == prefix[:n]
}

// Holds reports whether the file at path begins with a record in the given form.
func Holds(path string, form Form) bool {
	if checkRegular(path) != nil {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 64)
	n, _ := io.ReadFull(file, start)
	return bytes.HasPrefix(bytes.TrimLeft(start[:n], "\ufeff \r\n"), []byte(form.prefix()))
}
