package checkpoint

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

// ErrorsPath returns the path of an output's errors file.
func ErrorsPath(out string) string {
	ext := filepath.Ext(out)
	return strings.TrimSuffix(out, ext) + ".errors" + ext
}

// failures is the errors file. A run appends to it, and at its end drops what has
// become stale; so a crash may leave too many lines, but never too few.
type failures struct {
	*matcher
	path    string
	end     int64 // of the records of earlier runs
	seen    map[Symptom]bool
	journal atomic.Pointer[journal] // nil until this run's first failure
}

// readFailures marks the rows that earlier runs left failed.
func readFailures(ctx context.Context, path string, m *matcher) (f *failures, err error) {
	f = &failures{matcher: m, path: path, seen: map[Symptom]bool{}}
	f.end, err = m.scanPath(ctx, path, func(rec Record, _ span) error {
		if rec.Error == nil {
			return errors.New("this is an answer, but the file's name is that of the job's errors file; move it, or choose another output")
		}
		e := m.Index.Find(rec.ID)
		if !m.matches(rec) || e.State != Pending {
			return nil
		}
		e.State = FailedBefore
		if len(f.seen) < maxSymptoms {
			f.seen[rec.Symptom()] = true
		}
		return nil
	})
	return f, err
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
func (f *failures) close() error {
	if j := f.journal.Load(); j != nil {
		if err := j.file.Close(); err != nil {
			return err
		}
	}
	atomicfile.RemoveLeftovers(f.path)
	if f.Index.Count(Failed)+f.Index.Count(FailedBefore) == 0 {
		if err := os.Remove(f.path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if f.end == 0 {
		return nil
	}
	if err := atomicfile.Replace(f.path, 0o666, f.copyCurrent); err != nil {
		return diskError(err)
	}
	return nil
}

// copyCurrent copies the file to w, without the earlier runs' lines that are stale.
func (f *failures) copyCurrent(w io.Writer) error {
	_, err := f.scanPath(context.Background(), f.path, func(rec Record, at span) error {
		if at.offset < f.end {
			e := f.Index.Find(rec.ID)
			if !f.matches(rec) || e.State != FailedBefore {
				return nil
			}
			e.State = Failed // so that it is kept once
		}
		line, err := f.line(rec)
		if err != nil {
			return err
		}
		_, err = w.Write(line)
		return err
	})
	return err
}
