package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
)

func vectors(s *suite) {
	s.open(rag.IndexOptions{Embedder: new(Embedder)})
	s.finds(text("bike"))
	s.must(s.Add(s.Context(), doc("meaning", "bicycle"), doc("both", "bike shed"), doc("neither", "kettle"),
		doc("words", "bike's one of many words in this rather long and rambling line")))
	s.finds(text("bike"), "both", "meaning", "words")
	s.finds(text("volcano"))
	s.must(s.Delete(s.Context(), "meaning"))
	s.finds(text("bicycle"), "both")
}

func selectiveFilter(s *suite) {
	docs := make([]rag.Document, 1300)
	for i := range docs {
		docs[i] = rag.Document{ID: fmt.Sprint(i), Text: fmt.Sprintf("bicycle w%d", i), Metadata: tags{"tenant": "big"}}
		if i%200 == 0 { // far from the question, behind all the others
			docs[i].Text, docs[i].Metadata["tenant"] = fmt.Sprintf("kettle w%d", i), "small"
		}
	}
	s.open(rag.IndexOptions{Embedder: &Embedder{Dimensions: 33}, MinSimilarity: seawall.Off}, docs...)
	for _, c := range []struct {
		tenant  string
		k, want int
	}{{"small", 5, 5}, {"small", 50, 7}, {"big", 300, 300}, {"nobody", 5, 0}} {
		hits := s.search(rag.Query{Text: "bike", K: c.k, Filter: tags{"tenant": c.tenant}})
		if len(hits) != c.want || slices.ContainsFunc(hits, func(h rag.Hit) bool { return h.Metadata["tenant"] != c.tenant }) {
			s.Errorf("%+v: got %q", c, IDs(hits))
		}
	}
}

func paidOnce(s *suite) {
	e := new(Embedder)
	o := rag.IndexOptions{Embedder: e}
	s.open(o, doc("a", "# One\nbicycle\n# Two\nkettle"), doc("b", "toaster"))
	s.open(o, doc("a", "# One\nbicycle\n# Two\nteapot"), rag.Document{ID: "b", Text: "toaster", Metadata: tags{"new": "tag"}})
	if got := e.Inputs.Load(); got != 4 {
		s.Errorf("%d passages were embedded, want 3 and then the 1 that changed", got)
	}
	s.finds(text("bike"), "a")
}

func lateEmbedding(s *suite) {
	e := new(Embedder)
	s.open(rag.IndexOptions{Embedder: e}, doc("a", "kettle"))
	e.Fault = func(context.Context) error { return seawall.ErrServer }
	hits, err := s.Retrieve(s.Context(), text("kettle"))
	s.wantError(err, rag.ErrPartial, seawall.ErrServer)

	release := make(chan struct{})
	defer close(release)
	e.Fault = func(context.Context) error { <-release; return nil }
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
	defer cancel()
	more, err := s.Retrieve(ctx, text("kettle"))
	s.wantError(err, rag.ErrPartial, context.DeadlineExceeded)
	if got := IDs(append(hits, more...)); !slices.Equal(got, []string{"a", "a"}) {
		s.Errorf("got %q, want the keyword hit both times", got)
	}
}

func failedAdd(s *suite) {
	e := new(Embedder)
	s.open(rag.IndexOptions{Embedder: e}, doc("a", "kettle"))
	e.Fault = func(context.Context) error { return seawall.ErrAuth }
	s.wantError(s.Add(s.Context(), doc("a", "toaster"), doc("b", "teapot")), seawall.ErrAuth)
	e.Fault = func(context.Context) error { panic("boom") }
	s.wantError(s.Add(s.Context(), doc("a", "toaster")), rag.ErrPanic)
	e.Fault = nil
	s.finds(text("kettle"), "a")
	s.holds("a")
}

func mismatch(s *suite) {
	s.open(rag.IndexOptions{Embedder: &Embedder{Model: "one"}}, doc("a", "kettle"))
	for _, o := range []rag.IndexOptions{{}, {Embedder: new(Embedder), EmbedModel: "two"}, {Embedder: new(Embedder), Dimensions: 8}} {
		_, err := s.opener(o)
		s.wantError(err, rag.ErrMismatch)
	}
	// These differ in ways that only a reply shows.
	for _, e := range []*Embedder{{Model: "two"}, {Model: "one", Dimensions: 8}} {
		s.open(rag.IndexOptions{Embedder: e})
		s.wantError(s.Add(s.Context(), doc("b", "teapot")), rag.ErrMismatch)
		_, err := s.Retrieve(s.Context(), text("kettle"))
		s.wantError(err, rag.ErrMismatch)
	}
	s.holds("a")
}

func refusedPassage(s *suite) {
	e := &Embedder{Refuse: "poison"}
	s.open(rag.IndexOptions{Embedder: e})
	docs := []rag.Document{doc("bad", "bicycle\n# Two\npoison")}
	for i := range 40 {
		docs = append(docs, doc(fmt.Sprint("good", i), fmt.Sprint("w", i)))
	}
	for range 2 { // the second time, nothing else has changed
		err := s.Add(s.Context(), docs...)
		s.wantError(err, rag.ErrPartial, seawall.ErrContextLength)
		if text := fmt.Sprint(err); !strings.Contains(text, `"bad" (line 2)`) || strings.Contains(text, "good") {
			s.Errorf("the error does not name just that document: %v", err)
		}
	}
	s.finds(text("w39"), "good39")
	s.finds(text("bike"), "bad")
	e.Refuse = ""
	s.finds(text("poison"), "bad")
	e.Inputs.Store(0)
	if s.must(s.Add(s.Context(), docs...)); e.Inputs.Load() != 1 {
		s.Errorf("%d passages were embedded, want the one that had been refused", e.Inputs.Load())
	}

	// An embedder that refuses everything is not asked about each passage.
	var calls atomic.Int64
	e.Fault = func(context.Context) error {
		calls.Add(1)
		return seawall.ErrBadRequest
	}
	err := s.Add(s.Context(), doc("x", "# A\none\n# B\ntwo\n# C\nthree"))
	if !errors.Is(err, seawall.ErrBadRequest) || errors.Is(err, rag.ErrPartial) || calls.Load() != 2 {
		s.Errorf("got %v after %d calls", err, calls.Load())
	}
}

func hybridDuringUpdates(s *suite) {
	version := func(n int) rag.Document {
		return rag.Document{ID: "a", Title: fmt.Sprint("v", n), Text: fmt.Sprintf("# One\nkettle w%d\n# Two\nkettle w%[1]d", n)}
	}
	e := new(Embedder)
	s.open(rag.IndexOptions{Embedder: e, MinSimilarity: seawall.Off}, version(0))
	type question struct{}
	for n := 1; n <= 5; n++ {
		// The document changes while the question is embedded, after the keywords were searched.
		update := sync.OnceValue(func() error {
			time.Sleep(30 * time.Millisecond)
			return s.Add(s.Context(), version(n))
		})
		e.Fault = func(ctx context.Context) error {
			if ctx.Value(question{}) != nil {
				return update()
			}
			return nil
		}
		hits, err := s.Retrieve(context.WithValue(s.Context(), question{}, true), text("kettle"))
		if s.must(err); len(hits) != 2 || hits[0].Title != hits[1].Title || hits[0].Metadata != nil {
			s.Errorf("got %+v, want both passages of one version", hits)
		}
	}
}
