package storetest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
)

// Fixture is what the stored fixtures hold, embedded by an [Embedder] as "model-1".
var Fixture = []rag.Document{
	{ID: "repairs", Title: "Repairs", Text: "Bicycle tyres mended.", Metadata: tags{"tenant": "a"}},
	{ID: "运费", Text: "# 运费\n满九十九元免运费。\n# Abroad\nParcels travel by air.", Metadata: tags{"tenant": "b"}},
}

// CheckFixture checks a store that an earlier release filled with [Fixture].
func CheckFixture(t *testing.T, open Opener) {
	s, e := &suite{T: t, opener: open}, new(Embedder)
	s.open(rag.IndexOptions{Embedder: e, EmbedModel: "model-1"})
	s.holds("repairs", "运费")
	s.finds(rag.Query{Text: "bike", Filter: tags{"tenant": "a"}}, "repairs") // by its vector alone
	s.finds(text("免运费吗"), "运费")
	s.finds(text("travelling"), "运费")
	e.Inputs.Store(0)
	if s.must(s.Add(s.Context(), Fixture...)); e.Inputs.Load() != 0 {
		s.Errorf("%d stored passages were embedded again", e.Inputs.Load())
	}
}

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
