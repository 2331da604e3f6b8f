package storetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/rag"
)

// Fixture is what the first stored fixtures hold, embedded by an [Embedder] as "model-1".
var Fixture = []rag.Document{
	{ID: "repairs", Title: "Repairs", Text: "Bicycle tyres mended.", Metadata: tags{"tenant": "a"}},
	{ID: "运费", Text: "# 运费\n满九十九元免运费。\n# Abroad\nParcels travel by air.", Metadata: tags{"tenant": "b"}},
}

// CheckFixture checks a store that an earlier release filled with [Fixture].
func CheckFixture(t *testing.T, open Opener) {
	s := &suite{T: t, opener: open}
	e := new(Embedder)
	s.open(rag.IndexOptions{Embedder: e, EmbedModel: "model-1"})
	s.holds("repairs", "运费")
	s.finds(rag.Query{Text: "bike", Filter: tags{"tenant": "a"}}, "repairs") // by its vector alone
	s.finds(text("免运费吗"), "运费")
	s.finds(text("travelling"), "运费")
	s.embeds(e, 0, Fixture...)
}

// embeds checks how many passages are embedded when docs are added.
func (s *suite) embeds(e *Embedder, want int64, docs ...rag.Document) {
	s.Helper()
	e.Inputs.Store(0)
	if s.must(s.Add(s.Context(), docs...)); e.Inputs.Load() != want {
		s.Errorf("%d passages were embedded, want %d", e.Inputs.Load(), want)
	}
}

// ManualOptions are those that the fixtures of the folder testdata/manual were stored with.
func ManualOptions() (rag.IndexOptions, *Embedder) {
	e := &Embedder{Dimensions: 64}
	return rag.IndexOptions{Embedder: e, EmbedModel: "model-1", MinSimilarity: 0.1}, e
}

// CheckManual checks that a store of any version has all of the manual, and takes
// it again for nothing. It returns the manual's documents.
func CheckManual(t *testing.T, open Opener, folder string) []rag.Document {
	s := &suite{T: t, opener: open}
	docs, _, err := rag.ReadDocuments(folder)
	s.must(err)
	o, e := ManualOptions()
	for range 2 {
		s.open(o)
		s.holds("plans.md", "rates.md", "發票.txt")
		for question, want := range map[string]string{"bike": "bicycle", "Z109": "| Z109 |", "price39": "price39 := <-quotes", "郵箱": "郵箱"} {
			if hits := s.search(text(question)); len(hits) == 0 || !strings.Contains(hits[0].Text, want) {
				s.Errorf("%s: got %+v", question, hits)
			}
		}
		s.embeds(e, 0, docs...)
		s.finds(rag.Query{Text: "14", K: 1, Where: []rag.Condition{{Key: "front.tags", AnyOf: []string{"billing"}}}}, "plans.md")
	}
	return docs
}

func (s *suite) wantHeadings(question string, want ...string) {
	s.Helper()
	if hits := s.search(text(question)); len(hits) == 0 || !slices.Equal(hits[0].Headings, want) {
		s.Errorf("%s: got %+v, want the headings %q", question, hits, want)
	}
}

// CheckManualV1 checks a store that can hold headings, but has the manual as version 1
// split it. A document keeps those passages until it changes or the user asks.
func CheckManualV1(t *testing.T, open Opener, folder string) {
	docs := CheckManual(t, open, folder)
	s := &suite{T: t, opener: open}
	o, e := ManualOptions()
	s.open(o)
	s.wantHeadings("90 days")
	s.finds(rag.Query{Text: "电子发票", K: 1}, "發票.txt")

	docs[0].Text += " Or a tandem."
	s.embeds(e, 2, docs...)
	s.wantHeadings("90 days", "Premium", "Refunds")
	s.wantHeadings("price39")

	o.Resplit = true
	s.open(o, docs...)
	s.wantHeadings("price39", "Rates", "Client")
	s.embeds(e, 0, docs...)
}

// CheckManualV2 checks a store that has the manual in version 2.
func CheckManualV2(t *testing.T, open Opener, folder string) {
	s := &suite{T: t, opener: open}
	o, _ := ManualOptions()
	s.open(o)
	s.wantHeadings("90 days", "Premium", "Refunds")
	if h := s.search(text("90 days"))[0]; h.Anchor != "refunds-1" || h.Line != 13 {
		s.Errorf("got %+v, want refunds-1 on line 13", h)
	}
	s.finds(rag.Query{Text: "电子发票", K: 1}, "發票.txt")
	CheckManual(t, open, folder)
}
