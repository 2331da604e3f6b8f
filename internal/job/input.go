package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/table"
)

// maxFaults is how many faulty rows are reported at once.
const maxFaults = 10

// Row is a row of the input, and what to ask for it.
type Row[Req any] struct {
	ID string
	// Sum is the fingerprint of the request.
	Sum     uint64
	Request Req
	// PromptTokens is an estimate. AnswerLimit is the request's limit, or zero.
	PromptTokens, AnswerLimit int
	// Unaskable, unless nil, makes the row fail without being sent.
	Unaskable *checkpoint.Problem

	source table.Row
}

// Input is a table, and how to make requests of its rows.
type Input[Req any] struct {
	Table *table.Table
	// Parse reads the nth row, from 1, with its fingerprint in the given version.
	// Calls do not overlap.
	Parse func(row table.Row, n, version int) (Row[Req], error)
	// Notes, unless nil, returns what Parse found that may be a surprise.
	Notes func() []string
	// DuplicateAdvice is the remedy for two rows with one id.
	DuplicateAdvice string
}

// rows yields the rows from the start. It goes on after a faulty one.
func (in Input[Req]) rows(version int) iter.Seq2[Row[Req], error] {
	return func(yield func(Row[Req], error) bool) {
		n := 0
		for source, err := range in.Table.Rows {
			n++
			var row Row[Req]
			if err == nil {
				row, err = in.Parse(source, n, version)
				if err != nil {
					err = in.Table.Fault(source.Line, err)
				}
			}
			row.source = source
			if !yield(row, err) {
				return
			}
		}
	}
}

// check reads the whole input, and makes the index or returns the faults.
func (j *Job[Req]) check(ctx context.Context) error {
	t := j.input.Table
	var faults []error
	j.lastLine = math.MaxUint32
	for row, err := range j.input.rows(j.options.Version) {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && len(faults) == maxFaults:
			return errors.Join(append(faults, errors.New("and more after these"))...)
		case err != nil:
			faults = append(faults, err)
		case j.index.Len() == checkpoint.MaxRows:
			return t.Fault(row.source.Line, fmt.Errorf("the file has over %d rows; split it", checkpoint.MaxRows))
		default:
			j.add(row)
		}
	}
	if n, first, again := j.index.Sort(); n > 0 {
		advice := cmp.Or(j.input.DuplicateAdvice, "give each row its own id, or leave the ids out")
		faults = append(faults, t.Fault(int(again.Line), fmt.Errorf("duplicate id %.80q, first used on %s %d (%d duplicates in all); %s",
			j.idAt(int(again.Line)), t.Unit, first.Line, n, advice)))
	}
	if len(faults) == 0 && j.index.Len() == 0 {
		return fmt.Errorf("%s is empty; put one prompt on each line", t.Path)
	}
	return errors.Join(faults...)
}

func (j *Job[Req]) add(row Row[Req]) {
	entry := checkpoint.Entry{Sum: row.Sum, Line: uint32(row.source.Line)}
	if !j.inShard(row.ID) {
		entry.State = checkpoint.OtherShard
		j.index.Add(row.ID, entry)
		return
	}
	j.index.Add(row.ID, entry)
	j.rows++
	j.tokens += int64(row.PromptTokens + row.AnswerLimit)
	j.anyUnaskable = j.anyUnaskable || row.Unaskable != nil
	if j.rows == j.options.Limit {
		j.lastLine = entry.Line
	}
}

func (j *Job[Req]) idAt(line int) string {
	for row := range j.input.rows(j.options.Version) {
		if row.source.Line == line {
			return row.ID
		}
	}
	return ""
}

// inShard goes by the id, so that a row keeps its shard when others are removed.
// Outputs depend on this hash: it must never change.
func (j *Job[Req]) inShard(id string) bool {
	o := j.options
	if o.Shards <= 1 {
		return true
	}
	sum := sha256.Sum256([]byte(id))
	return binary.BigEndian.Uint64(sum[:])%uint64(o.Shards) == uint64(o.Shard)
}

// reread calls visit for each row of the input, until it returns false. It fails if
// the rows are no longer those that were checked.
func (j *Job[Req]) reread(ctx context.Context, visit func(Row[Req], *checkpoint.Entry) bool) error {
	n := 0
	for row, err := range j.input.rows(j.options.Version) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		e := j.index.Find(row.ID)
		if e == nil || e.Sum != row.Sum || e.Line != uint32(row.source.Line) {
			break
		}
		n++
		if !visit(row, e) || n == j.index.Len() {
			return nil
		}
	}
	return fmt.Errorf("%s changed during the run; finish editing it first", j.input.Table.Path)
}

// unanswered calls visit for each row that this run should ask, until it returns false.
func (j *Job[Req]) unanswered(ctx context.Context, visit func(Row[Req]) bool) error {
	return j.reread(ctx, func(row Row[Req], e *checkpoint.Entry) bool {
		if e.Line > j.lastLine {
			return false
		}
		if e.State != checkpoint.Pending && e.State != checkpoint.FailedBefore {
			return true
		}
		return visit(row)
	})
}
