// Package storetest is the conformance suite that every store of package rag passes.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seawall-go/seawall/rag"
)

// A Store is what rag.Index and pgvector.Store have in common.
type Store interface {
	rag.Retriever
	Add(context.Context, ...rag.Document) error
	Delete(context.Context, ...string) error
	IDs(context.Context) ([]string, error)
}

// An Opener opens one store. Each call finds what the one before left in it.
type Opener func(rag.IndexOptions) (Store, error)

// Run runs the suite. Fresh makes a new, empty store for each test.
func Run(t *testing.T, fresh func(*testing.T) Opener) {
	for name, test := range map[string]func(*suite){
		"keywords": keywords, "ranking": ranking, "passages": passages, "replace and delete": replaceAndDelete,
		"filter": filter, "odd text": oddText, "invalid input": invalidInput, "ownership": ownership,
		"ended context": endedContext, "concurrent use": concurrentUse,
		"vectors": vectors, "selective filter": selectiveFilter, "embedding is paid once": paidOnce,
		"embedding is late": lateEmbedding, "failed add": failedAdd, "mismatch": mismatch,
		"headings": headings, "both scripts": bothScripts, "match": match, "conditions": conditions, "bad conditions": badConditions,
		"refused passage": refusedPassage, "hybrid search during updates": hybridDuringUpdates,
	} {
		t.Run(name, func(t *testing.T) { test(&suite{T: t, opener: fresh(t), fresh: fresh}) })
	}
}

type suite struct {
	*testing.T
	Store
	opener Opener
	fresh  func(*testing.T) Opener
}

type tags = map[string]string

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) wantError(err error, kinds ...error) {
	s.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			s.Errorf("got error %v, want it to match %q", err, kind)
		}
	}
}

func (s *suite) open(o rag.IndexOptions, docs ...rag.Document) {
	s.Helper()
	var err error
	s.Store, err = s.opener(o)
	s.must(err)
	s.must(s.Add(s.Context(), docs...))
}

func (s *suite) search(q rag.Query) []rag.Hit {
	s.Helper()
	hits, err := s.Retrieve(s.Context(), q)
	s.must(err)
	return hits
}

// finds checks that the hits are of exactly these documents, in this order.
func (s *suite) finds(q rag.Query, want ...string) {
	s.Helper()
	if got := IDs(s.search(q)); !slices.Equal(got, want) {
		s.Errorf("%q with filter %v found %q, want %q", q.Text, q.Filter, got, want)
	}
}

func (s *suite) holds(want ...string) {
	s.Helper()
	if got, err := s.IDs(s.Context()); err != nil || !slices.Equal(got, want) {
		s.Errorf("the store holds %q (%v), want %q", got, err, want)
	}
}

// IDs returns the ID of each hit.
func IDs(hits []rag.Hit) (ids []string) {
	for _, h := range hits {
		ids = append(ids, h.ID)
	}
	return ids
}

func text(q string) rag.Query { return rag.Query{Text: q} }

func doc(id, text string) rag.Document { return rag.Document{ID: id, Text: text} }

func keywords(s *suite) {
	s.open(rag.IndexOptions{})
	s.finds(text("anything"))
	s.open(rag.IndexOptions{},
		rag.Document{ID: "returns", Title: "Refunds", Text: "Unused items can be returned within 30 days."},
		doc("cafe", "The Café on Hauptstraße serves the customer’s lunch."),
		doc("delivery", "订单满九十九元免运费，我们的快递一般三天送达。"),
		doc("phone", "ｉＰｈｏｎｅ１５支持USB充电。"),
		doc("network", "Wi-Fi works on the Pixel 9, 7-8 metres away."),
		doc("cat", "店里有一只猫。"),
		rag.Document{ID: "title", Title: "Warranty"})
	for question, want := range map[string]string{
		"How do I return an item?": "returns", "REFUND": "returns", "ｒｅｆｕｎｄｓ": "returns", "３０": "returns",
		"cafe": "cafe", "HAUPTSTRASSE": "cafe", "customers": "cafe", "warranties": "title",
		"运费是多少？": "delivery", "猫": "cat", "IPHONE15怎么样": "phone", "usb": "phone", "如何充电": "phone",
		"iPhone 15": "phone", "wifi": "network", "pixel9": "network",
	} {
		s.finds(text(question), want)
	}
	for _, unrelated := range []string{"What is the capital of Peru?", "the", "78", "今天的天气怎么样？", "我们的是什么", "?!", " ", ""} {
		s.finds(text(unrelated))
	}
}

func ranking(s *suite) {
	s.open(rag.IndexOptions{},
		doc("long", "red apple tree garden fence gate path"), doc("short", "red apple"), doc("twice", "red red"),
		doc("rare", "green quince"), doc("tie b", "red wall"), doc("tie a", "red door"))
	s.finds(text("apple"), "short", "long")
	s.finds(rag.Query{Text: "red quince", K: 2}, "rare", "twice")
	s.finds(text("red"), "twice", "short", "tie a", "tie b", "long")
	// BM25 by hand: 1 of 6 passages has it, and has 2 terms where the mean is 17/6.
	if got := s.search(text("quince"))[0].Score; got < 1.750 || got > 1.752 {
		s.Errorf("score = %v, want 1.751", got)
	}
	if got := len(s.search(rag.Query{Text: "red green", K: 1 << 30})); got != 6 {
		s.Errorf("a huge K gave %d hits, want all 6", got)
	}
}

func passages(s *suite) {
	filler := strings.Repeat("This sentence says little. ", 200)
	s.open(rag.IndexOptions{}, rag.Document{ID: "manual", Title: "Manual", Metadata: tags{"v": "2"},
		Text: filler + "\r\n\r\n# Fuses\r\nThe fuse is behind the flap.\r\n\r\n# More\r\n" + filler})
	hits := s.search(text("fuse"))
	if len(hits) != 1 || hits[0].Text != "# Fuses\nThe fuse is behind the flap." || hits[0].Title != "Manual" || hits[0].Metadata["v"] != "2" {
		s.Errorf("got %+v, want the one section, with its document's fields", hits)
	}
	s.finds(text("manual"), slices.Repeat([]string{"manual"}, 5)...)
}

func replaceAndDelete(s *suite) {
	s.open(rag.IndexOptions{PassageTokens: 8}, doc("a", strings.Repeat("Old apples. ", 20)), doc("b", "pears"), doc("c", "plums"))
	s.must(s.Add(s.Context(), doc("a", "figs"), doc("c", " "), doc("a", "cherries")))
	s.finds(text("apples figs plums"))
	s.finds(text("cherries"), "a")
	s.holds("a", "b")
	s.must(s.Delete(s.Context(), "a", "a", "missing", "\xff\x00"))
	s.must(s.Delete(s.Context()))
	s.open(rag.IndexOptions{})
	s.finds(text("cherries pears"), "b")
	s.must(s.Add(s.Context(), doc("a", "cherries")))
	s.holds("a", "b")
}

func filter(s *suite) {
	tagged := func(id string, m tags) rag.Document { return rag.Document{ID: id, Text: "price list", Metadata: m} }
	const odd = `a'"}; --\`
	s.open(rag.IndexOptions{}, tagged("a1", tags{"tenant": "a", "lang": "en"}), tagged("a2", tags{"tenant": "a", "lang": "zh"}),
		tagged("blank", tags{"tenant": ""}), tagged("none", nil), tagged("odd", tags{odd: odd}))
	where := func(m tags) rag.Query { return rag.Query{Text: "price", Filter: m} }
	s.finds(where(tags{}), "a1", "a2", "blank", "none", "odd")
	s.finds(where(tags{"tenant": "a"}), "a1", "a2")
	s.finds(where(tags{"tenant": "a", "lang": "zh"}), "a2")
	s.finds(where(tags{"tenant": ""}), "blank")
	s.finds(where(tags{odd: odd}), "odd")
	for _, nobody := range []string{"A", "%", "a\x00", "\xff"} {
		s.finds(where(tags{"tenant": nobody}))
	}
	s.must(s.Add(s.Context(), tagged("a1", tags{"tenant": "b"})))
	s.finds(where(tags{"tenant": "a"}), "a2")
}

func oddText(s *suite) {
	const odd = `O'Brien's \ {}_ $1 %s a&b|!c:* "quoted" <-> 😀`
	s.open(rag.IndexOptions{}, rag.Document{ID: odd, Title: odd, Text: odd},
		doc("nul", "before\x00after"), doc("blob", strings.Repeat("x", 5000)), doc("symbols", "?!"))
	if hits := s.search(text(odd)); len(hits) != 1 || hits[0].ID != odd || hits[0].Title != odd || hits[0].Text != odd {
		s.Errorf("got %+v, want the document as it was given", hits)
	}
	s.finds(text("\x00quoted"), odd)
	s.finds(rag.Query{Text: strings.Repeat("x", 60_000), K: 1}, "blob")
	s.holds(odd, "blob", "nul", "symbols")
}

func invalidInput(s *suite) {
	s.open(rag.IndexOptions{})
	long := strings.Repeat("x", 70_000)
	for _, bad := range []rag.Document{
		doc("", "text"), doc("a\x00", "text"), doc(long, "text"), doc("gbk", "\xc4\xe3\xba\xc3"),
		{ID: "a", Title: long}, {ID: "a", Text: "text", Metadata: tags{"k": "\xff"}}, {ID: "a", Text: "text", Metadata: tags{"k": long}},
	} {
		s.wantError(s.Add(s.Context(), doc("good", "text"), bad), rag.ErrInvalid)
	}
	s.holds()
	for _, bad := range []rag.Query{{Text: "a", K: -1}, text("\xff"), text(long)} {
		_, err := s.Retrieve(s.Context(), bad)
		s.wantError(err, rag.ErrInvalid)
	}
	for _, bad := range []rag.IndexOptions{{EmbedModel: "m"}, {PassageTokens: -2}, {MinSimilarity: 2}, {EmbedBatchSize: -1}} {
		if _, err := s.opener(bad); err == nil {
			s.Errorf("%+v was accepted", bad)
		}
	}
}

func ownership(s *suite) {
	given := tags{"tenant": "a"}
	s.open(rag.IndexOptions{}, rag.Document{ID: "a", Text: "secret", Metadata: given})
	given["tenant"] = "b"
	s.search(text("secret"))[0].Metadata["tenant"] = "c"
	if got := s.search(text("secret"))[0].Metadata; !maps.Equal(got, tags{"tenant": "a"}) {
		s.Errorf("the stored metadata became %v", got)
	}
}

func endedContext(s *suite) {
	s.open(rag.IndexOptions{}, doc("a", "apples"))
	late, cancel := context.WithTimeout(s.Context(), -time.Second)
	defer cancel()
	_, err := s.Retrieve(late, text("apples"))
	s.wantError(err, context.DeadlineExceeded)
	s.wantError(s.Add(late, doc("b", "pears")), context.DeadlineExceeded)
	s.wantError(s.Delete(late, "a"), context.DeadlineExceeded)
	s.holds("a")
}

func concurrentUse(s *suite) {
	version := func(id string, n int) rag.Document {
		return rag.Document{ID: id, Title: fmt.Sprint("v", n), Text: "# One\nshared\n# Two\nshared"}
	}
	s.open(rag.IndexOptions{}, version("a", 0), version("b", 0))
	var wg sync.WaitGroup
	for w := range 4 {
		wg.Go(func() {
			for i := range 15 {
				docs := []rag.Document{version("a", 100*w+i), version("b", i), doc("brief", "other")}
				if w%2 == 0 {
					slices.Reverse(docs) // the order that deadlocks a careless store
				}
				hits, err := s.Retrieve(s.Context(), text("shared"))
				if err := errors.Join(err, s.Add(s.Context(), docs...), s.Delete(s.Context(), "brief")); err != nil {
					s.Error(err)
				}
				if !slices.Equal(IDs(hits), []string{"a", "a", "b", "b"}) || hits[0].Title != hits[1].Title || hits[2].Title != hits[3].Title {
					s.Errorf("a search saw a document half replaced: %+v", hits)
				}
			}
		})
	}
	wg.Wait()
	s.holds("a", "b")
}
