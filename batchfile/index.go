package batchfile

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sort"
)

// maxRows keeps the index, at 24 bytes a row, within what any machine has.
const maxRows = 20_000_000

type state uint8

const (
	pending state = iota
	failedBefore
	failed // in this run
	answered
	otherShard
)

// entry is all that is remembered of a row.
type entry struct {
	key, sum uint64
	line     uint32
	state    state
}

// index finds rows by id, in a fraction of the memory of a map. It keeps hashes
// only. Two of a million ids collide once in 37 million runs; they are then refused
// as duplicates, and the next run has another seed.
type index struct {
	seed    maphash.Seed
	entries []entry
}

func (x *index) key(id string) uint64 { return maphash.String(x.seed, id) }

// sort prepares for find, and returns the earliest pair of rows that share an id.
func (x *index) sort() (first, again entry, duplicates int) {
	slices.SortFunc(x.entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.line, b.line)) })
	for i := 1; i < len(x.entries); i++ {
		if a, b := x.entries[i-1], x.entries[i]; a.key == b.key {
			if duplicates++; duplicates == 1 || b.line < again.line {
				first, again = a, b
			}
		}
	}
	return first, again, duplicates
}

// find reads only keys, so other goroutines may change states meanwhile.
func (x *index) find(id string) *entry {
	key := x.key(id)
	i, ok := sort.Find(len(x.entries), func(i int) int { return cmp.Compare(key, x.entries[i].key) })
	if !ok {
		return nil
	}
	return &x.entries[i]
}

func (x *index) count(s state) (n int) {
	for _, e := range x.entries {
		if e.state == s {
			n++
		}
	}
	return n
}
