package checkpoint

import (
	"errors"
	"fmt"
)

// matcher ties stored records to the rows of a job.
type matcher struct {
	Job
	format
	version1Sums []uint64 // by position in the index; nil until they are needed
}

func newMatcher(job Job) *matcher {
	return &matcher{Job: job, format: format{job.Form, job.Version}}
}

// matches reports whether rec was made for the request that its row has now.
func (m *matcher) matches(rec Record) bool {
	i, ok := m.Index.position(rec.ID)
	if !ok {
		return false
	}
	if rec.Version == m.version {
		return rec.Sum == m.Index.entries[i].Sum
	}
	if m.version1Sums == nil && m.Version1Sums != nil {
		m.version1Sums = make([]uint64, m.Index.Len())
		for id, sum := range m.Version1Sums {
			if at, ok := m.Index.position(id); ok {
				m.version1Sums[at] = sum
			}
		}
	}
	return m.version1Sums != nil && rec.Sum == m.version1Sums[i]
}

func (m *matcher) markAnswered(rec Record, _ span) error {
	e := m.Index.Find(rec.ID)
	switch {
	case rec.Error != nil:
		return errors.New("this is an errors file, not an output; choose another output")
	case e == nil:
		return fmt.Errorf("it answers %.80q, which is not in the input; give the input that it was made from, or choose another output", rec.ID)
	case !m.matches(rec):
		return fmt.Errorf("the prompt, model, provider tag or settings of %.80q (%s %d of the input) have changed since it was answered; "+
			"change them back, choose another output, or delete this line to ask again", rec.ID, m.Unit, e.Line)
	case e.State == OtherShard:
		return fmt.Errorf("it answers %.80q, which is in another shard; resume with the same shard as before, or choose another output", rec.ID)
	case e.State == Answered:
		return fmt.Errorf("it answers %.80q a second time; delete one of the two lines", rec.ID)
	}
	e.State = Answered
	return nil
}
