package rag

import (
	"iter"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// A snapshot is an index at one moment. Nothing in it ever changes, so searches
// take no lock. A write makes a new one, which shares most of the old.
type snapshot struct {
	parts []part // oldest and largest first
	space ingest.Space
}

// A segment is an inverted index over some documents.
type segment struct {
	docs     map[string]*entry
	passages []passage
	postings map[string][]posting // each in passage order
	length   int                  // of all passages, in terms
}

type entry struct {
	ingest.Document
	first int // its passages are numbered from here
}

type passage struct {
	*ingest.Passage
	doc    *entry
	length int // in terms
}

type posting struct {
	passage int32
	count   float32
}

// A part is a segment less the passages deleted since it was built.
type part struct {
	*segment
	deleted          []uint64 // a bit for each passage; nil if there are none
	live, liveLength int
}

func (p *part) has(n int) bool { return p.deleted == nil || p.deleted[n/64]&(1<<(n%64)) == 0 }

func emptySegment() *segment {
	return &segment{docs: make(map[string]*entry), postings: make(map[string][]posting)}
}

func (s *segment) whole() part { return part{segment: s, live: len(s.passages), liveLength: s.length} }

// newSegment indexes docs, which have distinct IDs.
func newSegment(docs []ingest.Document, a *terms.Analyzer) *segment {
	s := emptySegment()
	for _, d := range docs {
		if len(d.Passages) == 0 {
			continue
		}
		e := &entry{d, len(s.passages)}
		s.docs[d.ID] = e
		for i := range d.Passages {
			counts, length := a.Passage(ingest.Path(d.Title, d.Passages[i].Headings), d.Passages[i].Text)
			for term, count := range counts {
				s.postings[term] = append(s.postings[term], posting{int32(len(s.passages)), float32(count)})
			}
			s.passages = append(s.passages, passage{&d.Passages[i], e, length})
			s.length += length
		}
	}
	return s
}

// compact builds one segment from what is live in parts, keeping the order.
func compact(parts ...part) *segment {
	s := emptySegment()
	for _, p := range parts {
		renumbered := make([]int32, len(p.passages))
		var e *entry
		for n, old := range p.passages {
			if !p.has(n) {
				continue
			}
			if n == old.doc.first {
				e = &entry{old.doc.Document, len(s.passages)}
				s.docs[e.ID] = e
			}
			renumbered[n] = int32(len(s.passages))
			s.passages = append(s.passages, passage{old.Passage, e, old.length})
		}
		s.length += p.liveLength
		for term, old := range p.postings {
			list := slices.Grow(s.postings[term], len(old))
			for _, at := range old {
				if p.has(int(at.passage)) {
					list = append(list, posting{renumbered[at.passage], at.count})
				}
			}
			if len(list) > 0 {
				s.postings[strings.Clone(term)] = list // a term may be a slice of a deleted text
			}
		}
	}
	return s
}

// find returns the live document with that ID, or nil, and its part's position.
func (s *snapshot) find(id string) (int, *entry) {
	for i := range s.parts {
		if e := s.parts[i].docs[id]; e != nil && s.parts[i].has(e.first) {
			return i, e
		}
	}
	return 0, nil
}

// documents yields the live documents in the order they were added.
func (s *snapshot) documents() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, p := range s.parts {
			for n, at := range p.passages {
				if n == at.doc.first && p.has(n) && !yield(at.doc) {
					return
				}
			}
		}
	}
}

// next returns s without the documents ids and with added.
func (s *snapshot) next(space ingest.Space, ids []string, added *segment) *snapshot {
	t := &snapshot{parts: slices.Clone(s.parts)}
	for _, id := range ids {
		i, e := t.find(id)
		if e == nil {
			continue
		}
		p := &t.parts[i]
		if p.live == s.parts[i].live { // still shares its bits with s
			p.deleted = make([]uint64, (len(p.passages)+63)/64)
			copy(p.deleted, s.parts[i].deleted)
		}
		for n := e.first; n < e.first+len(e.Passages); n++ {
			p.deleted[n/64] |= 1 << (n % 64)
			p.live--
			p.liveLength -= p.passages[n].length
		}
	}

	// Each part stays more than twice the size of the next and at least half
	// live. So there are few parts, a passage is copied a logarithmic number of
	// times, and deleted ones never take most of the memory.
	var parts []part
	for _, p := range append(t.parts, added.whole()) {
		if p.live == 0 {
			continue
		}
		parts = append(parts, p)
		from := len(parts) - 1
		live := p.live
		for from > 0 && parts[from-1].live <= 2*live {
			from--
			live += parts[from].live
		}
		if from < len(parts)-1 || 2*p.live < len(p.passages) {
			parts = slices.Replace(parts, from, len(parts), compact(parts[from:]...).whole())
		}
	}
	return &snapshot{parts, space}
}
