package batchfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/seawall-go/seawall/internal/atomicfile"
)

const maxSymptoms = 1000

func errorsPath(out string) string {
	ext := filepath.Ext(out)
	return strings.TrimSuffix(out, ext) + ".errors" + ext
}

// failures is the errors file. A run appends to it, and at its end drops what has
// become stale; so a crash may leave too many lines, but never too few.
type failures struct {
	path    string
	earlier int   // the records of earlier runs
	end     int64 // of those
	seen    map[symptom]bool
	journal atomic.Pointer[journal] // nil until this run's first failure
}

// readFailures marks in x the rows that earlier runs left failed.
func readFailures(ctx context.Context, path string, x *index) (*failures, error) {
	f := &failures{path: path, seen: map[symptom]bool{}}
	err := checkRegular(path)
	if err != nil {
		return nil, err
	}
	f.end, err = f.read(ctx, func(rec record, sum uint64) error {
		if rec.Error == nil {
			return errors.New("this is an answer, but the file's name is that of the job's errors file; move it, or choose another output")
		}
		f.earlier++
		if e := x.find(rec.CustomID); e != nil && e.sum == sum && e.state == pending {
			if e.state = failedBefore; len(f.seen) < maxSymptoms {
				f.seen[rec.symptom()] = true
			}
		}
		return nil
	})
	return f, err
}

func (f *failures) read(ctx context.Context, visit func(record, uint64) error) (end int64, _ error) {
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	return readRecords(ctx, file, visit)
}

func (f *failures) write(line []byte) error {
	if f.journal.Load() == nil {
		j, err := openJournal(f.path)
		if err != nil {
			return err
		}
		f.journal.Store(j)
		if err := j.resume(f.end); err != nil {
			return err
		}
	}
	return f.journal.Load().write(line)
}

func (f *failures) sync() error {
	if j := f.journal.Load(); j != nil {
		return j.sync()
	}
	return nil
}

// close leaves one line for each row whose latest try failed, or no file.
func (f *failures) close(x *index) error {
	if j := f.journal.Load(); j != nil {
		if err := j.file.Close(); err != nil {
			return err
		}
	}
	if x.count(failed)+x.count(failedBefore) == 0 {
		if err := os.Remove(f.path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if f.earlier == 0 {
		return nil
	}
	err := atomicfile.Replace(f.path, 0o666, func(w io.Writer) error { return f.rewrite(w, x) })
	if err != nil {
		return diskError(err)
	}
	return nil
}

// rewrite copies the file to w, without the earlier runs' lines that are stale.
func (f *failures) rewrite(w io.Writer, x *index) error {
	n := 0
	_, err := f.read(context.Background(), func(rec record, sum uint64) error {
		n++
		if n <= f.earlier {
			e := x.find(rec.CustomID)
			if e == nil || e.sum != sum || e.state != failedBefore {
				return nil
			}
			e.state = failed // so that it is kept once
		}
		line, err := rec.line()
		if err == nil {
			_, err = w.Write(line)
		}
		return err
	})
	return err
}
