package rag

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/terms"
	"github.com/seawall-go/seawall/rag/internal/where"
)

// A tally is one passage's result while a keyword search runs.
type tally struct{ score, evidence, match float32 }

var tallies = sync.Pool{New: func() any { return new([]tally) }}

// keywords ranks passages by BM25. Its statistics leave out deleted passages, so
// scores do not depend on the index's history.
func (s *snapshot) keywords(ctx context.Context, q Query, tests where.Tests) ([]Hit, error) {
	var total, length int
	for _, p := range s.parts {
		total += p.live
		length += p.liveLength
	}
	question := new(terms.Analyzer).Query(q.Text)
	matches := make([]int, len(question))
	for i, t := range question {
		matches[i] = s.matches(t.Text)
	}
	shares := terms.Shares(question, matches, total)
	const base = terms.K1 * (1 - terms.B)
	perTerm := float32(terms.K1 * terms.B * float64(total) / float64(max(length, 1)))

	buffer, _ := tallies.Get().(*[]tally)
	defer tallies.Put(buffer)
	admits := admitter(q.Filter, tests)
	best := ranking{k: q.K}
	for i := range s.parts {
		p := &s.parts[i]
		*buffer = append((*buffer)[:0], make([]tally, len(p.passages))...)
		sums := *buffer
		for j, t := range question {
			if ctx.Err() != nil {
				break
			}
			weight := float32(t.Weight(matches[j], total))
			share := float32(shares[j])
			for _, at := range p.postings[t.Text] {
				sum := &sums[at.passage]
				sum.score += weight * at.count / (at.count + base + perTerm*float32(p.passages[at.passage].length))
				sum.evidence += t.Evidence
				sum.match += share
			}
		}
		for n, sum := range sums {
			if best.wants(sum.score) && sum.evidence >= 1 && p.has(n) && admits(p.passages[n].doc) {
				best.add(candidate{&p.passages[n], sum.score, sum.match})
			}
		}
	}
	return best.hits(ctx)
}

// matches counts the live passages that have term.
func (s *snapshot) matches(term string) int {
	count := 0
	for i := range s.parts {
		p := &s.parts[i]
		list := p.postings[term]
		count += len(list)
		if p.deleted == nil {
			continue
		}
		for _, at := range list {
			if !p.has(int(at.passage)) {
				count--
			}
		}
	}
	return count
}

// admitter returns a function that reports whether a document passes filter and
// tests. It is for one goroutine.
func admitter(filter map[string]string, tests where.Tests) func(*entry) bool {
	if len(filter) == 0 && len(tests) == 0 { // spares a look at the document
		return func(*entry) bool { return true }
	}
	meets := tests.Matcher()
	return func(doc *entry) bool {
		for key, want := range filter {
			if got, ok := doc.Metadata[key]; !ok || got != want {
				return false
			}
		}
		return meets(doc.Metadata)
	}
}

// scanBlock is how many vectors a worker compares between looks at the context.
const scanBlock = 2048

// nearest ranks passages by their cosine with vector, comparing every one, on as
// many cores as there is work for.
func (s *snapshot) nearest(ctx context.Context, q Query, tests where.Tests, vector []float32, least float64) ([]Hit, error) {
	type block struct {
		*part
		start int
	}
	var blocks []block
	total := 0
	for i := range s.parts {
		total += s.parts[i].live
		for start := 0; start < len(s.parts[i].passages); start += scanBlock {
			blocks = append(blocks, block{&s.parts[i], start})
		}
	}

	queue := make(chan block, len(blocks))
	for _, b := range blocks {
		queue <- b
	}
	close(queue)

	var wg sync.WaitGroup
	rankings := make([]ranking, min(runtime.GOMAXPROCS(0), 1+total/scanBlock))
	for w := range rankings {
		wg.Go(func() {
			best := ranking{k: q.K}
			admits := admitter(q.Filter, tests)
			var admitted []*passage
			for b := range queue {
				if ctx.Err() != nil {
					break
				}
				admitted = admitted[:0]
				for n := b.start; n < min(b.start+scanBlock, len(b.passages)); n++ {
					if b.has(n) && admits(b.passages[n].doc) {
						admitted = append(admitted, &b.passages[n])
					}
				}
				best.compare(admitted, vector, least)
			}
			rankings[w] = best
		})
	}
	wg.Wait()
	best := ranking{k: q.K}
	for _, r := range rankings {
		best.list = append(best.list, r.list...)
	}
	return best.hits(ctx)
}

// compare ranks passages by their cosine with vector. Waiting for memory is most
// of the work, so it reads four distant vectors at once, which halves the time.
func (r *ranking) compare(passages []*passage, vector []float32, least float64) {
	stride := (len(passages) + 3) / 4
	for i := range stride {
		at := func(lane int) []float32 { return passages[min(i+lane*stride, len(passages)-1)].Vector }
		for lane, cosine := range dots(vector, at(0), at(1), at(2), at(3)) {
			n := i + lane*stride
			if n < len(passages) && r.wants(cosine) && (least == seawall.Off || float64(cosine) >= least) {
				r.add(candidate{passages[n], cosine, cosine})
			}
		}
	}
}

// dots returns the dot product of q with each of the others.
func dots(q, a, b, c, d []float32) [4]float32 {
	// Equal lengths let the compiler drop the bounds checks from the loop.
	a = a[:len(q)]
	b = b[:len(q)]
	c = c[:len(q)]
	d = d[:len(q)]
	var sa, sb, sc, sd float32
	for i := 1; i < len(q); i += 2 {
		x := q[i-1]
		y := q[i]
		sa += x*a[i-1] + y*a[i]
		sb += x*b[i-1] + y*b[i]
		sc += x*c[i-1] + y*c[i]
		sd += x*d[i-1] + y*d[i]
	}
	if len(q)%2 == 1 {
		last := len(q) - 1
		sa += q[last] * a[last]
		sb += q[last] * b[last]
		sc += q[last] * c[last]
		sd += q[last] * d[last]
	}
	return [4]float32{sa, sb, sc, sd}
}

type candidate struct {
	*passage
	score, match float32
}

// A ranking keeps the k best candidates. It collects twice that many before it
// sorts and cuts, after which most are turned away by one comparison.
type ranking struct {
	k     int
	list  []candidate
	full  bool
	floor float32 // the kth best score, once full
}

func (r *ranking) wants(score float32) bool { return !r.full || score >= r.floor }

func (r *ranking) add(c candidate) {
	r.list = append(r.list, c)
	if len(r.list)/2 >= r.k {
		r.trim()
		r.full = true
		r.floor = r.list[r.k-1].score
	}
}

// trim breaks ties by ID, line and text, so that results never depend on the order in
// which documents were added or scanned.
func (r *ranking) trim() {
	slices.SortFunc(r.list, func(a, b candidate) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		if a.doc != b.doc {
			return cmp.Compare(a.doc.ID, b.doc.ID)
		}
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
	})
	r.list = r.list[:min(len(r.list), r.k)]
}

// hits returns the result, unless ctx ended and the search was cut short.
func (r *ranking) hits(ctx context.Context) ([]Hit, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("rag: search: %w", err)
	}
	r.trim()
	var hits []Hit
	for _, c := range r.list {
		hits = append(hits, Hit{
			Document: Document{ID: c.doc.ID, Title: c.doc.Title, Text: c.Text, Metadata: maps.Clone(c.doc.Metadata)},
			Score:    float64(c.score),
			Headings: slices.Clone(c.Headings),
			Anchor:   c.Anchor,
			Line:     c.Line,
			Match:    min(max(float64(c.match), 0), 1),
		})
	}
	return hits, nil
}
