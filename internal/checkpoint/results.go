package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
)

// Results reads an Output's records by row, in any order. It keeps only where each
// record is, so its memory does not depend on the size of the answers.
type Results struct {
	output   *Output
	spans    []span   // by position in the index
	failures *os.File // nil if there is none
	buffer   []byte
}

// Results finds each row's latest record. Add must not be called until the Results
// are closed.
func (o *Output) Results(ctx context.Context) (*Results, error) {
	r := &Results{output: o, spans: make([]span, o.Index.Len())}
	locate := func(rec Record, at span) error {
		i, ok := o.Index.position(rec.ID)
		if !ok || !o.matches(rec) {
			return nil
		}
		stale := rec.Error != nil && o.Index.entries[i].State == Answered
		if !stale {
			r.spans[i] = at
		}
		return nil
	}
	if _, err := o.scan(ctx, o.answers.file, locate); err != nil {
		return nil, err
	}
	file, err := os.Open(o.failures.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	r.failures = file
	if _, err := o.scan(ctx, file, locate); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Get returns the row's answer, or else its latest failure, or else nil.
func (r *Results) Get(id string) (*Record, error) {
	i, ok := r.output.Index.position(id)
	if !ok || r.spans[i].length == 0 {
		return nil, nil
	}
	file := r.failures
	if r.output.Index.entries[i].State == Answered {
		file = r.output.answers.file
	}
	at := r.spans[i]
	r.buffer = slices.Grow(r.buffer[:0], int(at.length))[:at.length]
	if _, err := file.ReadAt(r.buffer, at.offset); err != nil {
		return nil, err
	}
	rec, err := r.output.parse(r.buffer)
	return &rec, err
}

// Close releases the errors file. The Output stays open.
func (r *Results) Close() {
	if r.failures != nil {
		_ = r.failures.Close() // nothing was written
	}
}
