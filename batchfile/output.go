package batchfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/textfile"
)

const maxRecord = 1 << 30

// output is the file of answers, whose lock also guards the errors file. sync may
// overlap with add.
type output struct {
	index    *index
	answers  *journal
	failures *failures
	syncErr  error // kept, since a second sync would report success for lost data
}

// openOutput locks the output and marks in x what earlier runs did. It changes
// nothing until all is found to be in order.
func openOutput(ctx context.Context, path string, x *index) (_ *output, err error) {
	answers, err := openJournal(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = answers.file.Close() // err says more
		}
	}()
	switch locked, err := lock(answers.file); {
	case err != nil:
		return nil, fmt.Errorf("locking %s: %w; put the output on a file system that has locks", path, err)
	case !locked:
		return nil, fmt.Errorf("%w %s; wait for it to end, or choose another output", ErrLocked, path)
	}

	o := &output{index: x, answers: answers}
	end, err := readRecords(ctx, answers.file, func(rec record, sum uint64) error { return markAnswered(x, rec, sum) })
	if err != nil {
		return nil, err
	}
	if o.failures, err = readFailures(ctx, errorsPath(path), x); err != nil {
		return nil, err
	}
	return o, answers.resume(end)
}

func markAnswered(x *index, rec record, sum uint64) error {
	switch e := x.find(rec.CustomID); {
	case rec.Error != nil:
		return errors.New("this is an errors file, not an output; choose another output")
	case e == nil:
		return fmt.Errorf("it answers %.80q, which is not in the input; give the input that it was made from, or choose another output", rec.CustomID)
	case e.sum != sum:
		return fmt.Errorf("the prompt, model, provider tag or settings of %.80q (line %d of the input) have changed since it was answered; "+
			"change them back, choose another output, or delete this line to ask again", rec.CustomID, e.line)
	case e.state == otherShard:
		return fmt.Errorf("it answers %.80q, which is in another shard; resume with the same shard as before, or choose another output", rec.CustomID)
	case e.state == answered:
		return fmt.Errorf("it answers %.80q a second time; delete one of the two lines", rec.CustomID)
	default:
		e.state = answered
		return nil
	}
}

// readRecords calls visit for each record. It returns where the last one ends, which
// is before any that a crash has torn.
func readRecords(ctx context.Context, f *os.File, visit func(record, uint64) error) (end int64, _ error) {
	// Not textfile: a torn line may end inside a character, and offsets matter.
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 64<<10), maxRecord)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, _, err := bufio.ScanLines(data, atEOF)
		if n == 0 {
			return 0, nil, err
		}
		return n, data[:n], err
	})
	proven := false // that the file is ours
	for n := 1; lines.Scan() && ctx.Err() == nil; n++ {
		line := lines.Bytes()
		whole := line[len(line)-1] == '\n'
		if !whole && lines.Err() == nil && torn(line, proven) {
			break
		}
		if len(bytes.TrimSpace(line)) > 0 {
			rec, sum, err := parseRecord(line)
			switch {
			case err == nil:
				err = visit(rec, sum)
			case errors.Is(err, errNotOurs) && proven:
				err = fmt.Errorf("%w; delete the line, and its row will be asked again", err)
			case errors.Is(err, errNotOurs):
				err = fmt.Errorf("%w; move the file away, or choose another output", err)
			}
			if proven = true; err != nil {
				return 0, &textfile.Error{Path: f.Name(), Line: n, Err: err}
			}
		}
		end += int64(len(line))
	}
	if err := lines.Err(); err != nil {
		return 0, fmt.Errorf("reading %s: %w", f.Name(), err)
	}
	return end, ctx.Err()
}

// torn reports whether a file's unfinished last line is what a crash leaves: the
// start of a record, and after a power cut perhaps zeros.
func torn(line []byte, proven bool) bool {
	start := bytes.TrimRight(line, "\x00")
	if len(start) == len(line) && jsontext.Value(line).IsValid(lenient) {
		return false
	}
	if proven {
		return len(start) == 0 || start[0] == '{'
	}
	n := min(len(start), len(linePrefix))
	return n > 0 && string(start[:n]) == linePrefix[:n]
}

func (o *output) add(rec record) error {
	line, err := rec.line()
	if err != nil {
		return fmt.Errorf("encoding the result of %.80q: %w", rec.CustomID, err)
	}
	write, now := o.answers.write, answered
	if rec.Error != nil {
		write, now = o.failures.write, failed
	}
	if err := write(line); err != nil {
		return err
	}
	o.index.find(rec.CustomID).state = now
	return nil
}

// sync must not overlap with itself or with close.
func (o *output) sync() error {
	if o.syncErr == nil {
		o.syncErr = cmp.Or(o.answers.sync(), o.failures.sync(), o.answers.intact())
	}
	return o.syncErr
}

func (o *output) close() error {
	return cmp.Or(o.sync(), o.failures.close(o.index), o.answers.file.Close()) // the lock goes last
}
