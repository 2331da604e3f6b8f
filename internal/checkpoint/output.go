// Package checkpoint keeps a job's results in two append-only files of JSON Lines:
// the output, with a line for each answered row, and the errors file. A run that
// finds them resumes from them. Each line carries a fingerprint of its request, so
// that an answer is never taken for that of a changed one.
//
// docs/batches.md describes the format.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
)

// ErrLocked means that another run is writing the output.
var ErrLocked = errors.New("another run is writing the output")

// Job describes the job whose results an output must hold.
type Job struct {
	Index *Index
	Form  Form
	// Version is the one to write, and that of the fingerprints in Index.
	Version int
	// Version1Sums yields each row's id and fingerprint in version 1. It is read
	// only if a job of a later version meets a line of version 1.
	Version1Sums iter.Seq2[string, uint64]
	// Unit is what Entry.Line counts, such as "line".
	Unit string
}

// Output is the file of answers, whose lock also guards the errors file. Sync may
// overlap with Add.
type Output struct {
	*matcher
	answers  *journal
	failures *failures
	syncErr  error // kept, since a second sync would report success for lost data
}

// Open locks the output and marks in the job's Index what earlier runs did. It
// changes nothing until all is found to be in order.
func Open(ctx context.Context, path string, job Job) (_ *Output, err error) {
	answers, err := openJournal(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = answers.file.Close() // err says more
		}
	}()
	locked, err := lock(answers.file)
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w; put the output on a file system that has locks", path, err)
	}
	if !locked {
		return nil, fmt.Errorf("%w %s; wait for it to end, or choose another output", ErrLocked, path)
	}

	o := &Output{matcher: newMatcher(job), answers: answers}
	end, err := o.scan(ctx, answers.file, o.markAnswered)
	if err != nil {
		return nil, err
	}
	o.failures, err = readFailures(ctx, ErrorsPath(path), o.matcher)
	if err != nil {
		return nil, err
	}
	return o, answers.resume(end)
}

// Peek checks the output, if there is one, and marks its rows as answered in the
// job's Index. It takes no lock and writes nothing.
func Peek(ctx context.Context, path string, job Job) error {
	m := newMatcher(job)
	_, err := m.scanPath(ctx, path, m.markAnswered)
	return err
}

// Add records the result of a row of the Index, in the job's version.
func (o *Output) Add(rec Record) error {
	entry := o.Index.Find(rec.ID)
	rec.Version = o.version
	rec.Sum = entry.Sum
	line, err := o.line(rec)
	if err != nil {
		return fmt.Errorf("encoding the result of %.80q: %w", rec.ID, err)
	}
	write := o.answers.write
	state := Answered
	if rec.Error != nil {
		write = o.failures.write
		state = Failed
	}
	if err := write(line); err != nil {
		return err
	}
	entry.State = state
	return nil
}

// SeenBefore reports whether a row that is FailedBefore failed in this way. It is
// safe for concurrent use.
func (o *Output) SeenBefore(s Symptom) bool { return o.failures.seen[s] }

// Sync writes both files through to the disk, and checks that the output is still
// in its place. It must not overlap with itself or with Close.
func (o *Output) Sync() error {
	if o.syncErr == nil {
		o.syncErr = cmp.Or(o.answers.sync(), o.failures.sync(), o.answers.intact())
	}
	return o.syncErr
}

// Close syncs the files, drops the stale lines of the errors file, and unlocks.
func (o *Output) Close() error {
	return cmp.Or(o.Sync(), o.failures.close(), o.answers.file.Close()) // the lock goes last
}
