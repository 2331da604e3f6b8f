package checkpoint

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sort"
)

// MaxRows keeps an Index, at 24 bytes a row, within what any machine has.
const MaxRows = 20_000_000

// State is how far a row has come.
type State uint8

// The states of a row.
const (
	Pending      State = iota
	FailedBefore       // in an earlier run
	Failed             // in this run
	Answered
	OtherShard
)

// Entry is all that is remembered of a row.
type Entry struct {
	key uint64
	// Sum is the fingerprint of the row's request.
	Sum uint64
	// Line is the row's place in the input.
	Line  uint32
	State State
}

// Index finds rows by id, by binary search in a fraction of the memory of a map.
// It keeps hashes only. Two of a million ids collide once in 37 million runs; they
// are then refused as duplicates, and the next run has another seed.
type Index struct {
	seed    maphash.Seed
	entries []Entry
}

// NewIndex returns an empty Index. Add every row, then call Sort.
func NewIndex() *Index { return &Index{seed: maphash.MakeSeed()} }

// Add adds the row with that id.
func (x *Index) Add(id string, e Entry) {
	e.key = maphash.String(x.seed, id)
	x.entries = append(x.entries, e)
}

// Len returns the number of rows.
func (x *Index) Len() int { return len(x.entries) }

// Sort prepares for Find. It returns how many rows repeat an id, and the earliest
// pair of rows that share one.
func (x *Index) Sort() (duplicates int, first, again Entry) {
	slices.SortFunc(x.entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.Line, b.Line))
	})
	for i := 1; i < len(x.entries); i++ {
		if x.entries[i-1].key != x.entries[i].key {
			continue
		}
		duplicates++
		if duplicates == 1 || x.entries[i].Line < again.Line {
			first = x.entries[i-1]
			again = x.entries[i]
		}
	}
	return duplicates, first, again
}

// Find returns the row with that id, or nil. It reads only keys, so other
// goroutines may change states meanwhile.
func (x *Index) Find(id string) *Entry {
	i, ok := x.position(id)
	if !ok {
		return nil
	}
	return &x.entries[i]
}

func (x *Index) position(id string) (int, bool) {
	key := maphash.String(x.seed, id)
	return sort.Find(len(x.entries), func(i int) int { return cmp.Compare(key, x.entries[i].key) })
}

// Count returns the number of rows in state s.
func (x *Index) Count(s State) int { return x.CountThrough(s, ^uint32(0)) }

// CountThrough is Count for the rows up to and including a line.
func (x *Index) CountThrough(s State, line uint32) (n int) {
	for _, e := range x.entries {
		if e.State == s && e.Line <= line {
			n++
		}
	}
	return n
}
