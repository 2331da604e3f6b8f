package storetest

import (
	"slices"

	"github.com/seawall-go/seawall/rag"
)

func headings(s *suite) {
	const plans = "# Basic\nCheap.\n## Refunds\nAsk us.\n# Premium\nDear.\n## Refunds\nAsk us."
	for _, o := range []rag.IndexOptions{{}, {Embedder: new(Embedder)}} {
		if o.Embedder != nil {
			s.opener = s.fresh(s.T)
		}
		s.open(o, doc("plans", plans))
		hits := s.search(text("premium refunds"))
		if h := hits[0]; !slices.Equal(h.Headings, []string{"Premium", "Refunds"}) || h.Anchor != "refunds-1" || h.Line != 7 {
			s.Errorf("got %+v, want the second plan's section", h)
		}
		hits[0].Headings[0] = "the caller's"
		s.wantHeadings("premium refunds", "Premium", "Refunds")
		if hits := s.search(rag.Query{Text: "ask us", K: 2}); len(hits) != 2 || hits[0].Text != hits[1].Text {
			s.Errorf("got %+v, want the same text under both plans", hits)
		}
		// A line that moves is a change too.
		s.must(s.Add(s.Context(), doc("plans", "\n\n"+plans)))
		if got := s.search(text("premium refunds"))[0].Line; got != 9 {
			s.Errorf("the section is on line %d, want 9", got)
		}
	}
}

func bothScripts(s *suite) {
	s.open(rag.IndexOptions{}, doc("traditional", "電子發票"), doc("simplified", "运费说明"))
	s.finds(text("发票"), "traditional")
	s.finds(text("運費"), "simplified")
	if got := s.search(text("发票"))[0].Text; got != "電子發票" {
		s.Errorf("the text became %q", got)
	}
}

func match(s *suite) {
	s.open(rag.IndexOptions{Embedder: new(Embedder)}, doc("a", "Return items within thirty days of a purchase made in France or elsewhere."),
		doc("b", "bicycle"), doc("c", "订单满九十九元免运费，快递一般三天送达。"))
	for question, want := range map[string][2]float64{
		"How long do I get to return an item?": {0.99, 1},
		"What is the capital city of France?":  {0.1, 0.3},
		"bike":                                 {0.99, 1}, // its cosine
		"运费是多少？":                               {0.99, 1},
		"一般相对论是谁提出的理论":                         {0.01, 0.3},
	} {
		if got := s.search(text(question))[0].Match; got < want[0] || got > want[1] {
			s.Errorf("%s: the match is %.2f, want %v", question, got, want)
		}
	}
}

func conditions(s *suite) {
	values := tags{
		"int": "2024", "float": "2024.0", "exp": "2.024e3", "nine": "9", "negative": "-0.5", "padded": "02024", "word": "red", "blank": "",
		"id1": "12345678901234567890", "id2": "12345678901234567891", "huge": "1e999999", "nan": "NaN", "odd": `a'"}; --\`,
		"list": `["red", 2024.0, true, null, "\u4e2d\ud83d\ude00"]`, "texts": `["9","2024-03-15"]`, "empty": "[ ]",
		"broken": `["red"`, "two": `["red"] ["red"]`, "nested": `["red", {"a": 1}]`, "nul": `["red", "\u0000"]`, "half": `["red", "\ud83d"]`,
		"day": "2024-03-01", "noon": "2024-03-31T12:00:00.5Z", "east": "2024-04-01T07:30+08:00", "local": "2024-04-01 00:00:00", "never": "2024-02-30",
		"spaced": "2023-06-01 09:30:00 +0800", "hours": "2023-05-31 20:30:00-05", "basic": "2023-06-01T07:00+0530", "ambiguous": "01/06/2023",
	}
	docs := []rag.Document{doc("none", "kettle")}
	for id, value := range values {
		docs = append(docs, rag.Document{ID: id, Text: "kettle", Metadata: tags{"v": value, "id": id}})
	}
	s.open(rag.IndexOptions{Embedder: new(Embedder)}, docs...)
	check := func(filter tags, where []rag.Condition, want ...string) {
		s.Helper()
		got := IDs(s.search(rag.Query{Text: "kettle", K: 100, Filter: filter, Where: where}))
		if slices.Sort(got); !slices.Equal(got, want) {
			s.Errorf("%v and %q found %q, want %q", filter, where, got, want)
		}
	}
	anyOf := func(values ...string) []rag.Condition { return []rag.Condition{{Key: "v", AnyOf: values}} }
	between := func(least, most string) []rag.Condition { return []rag.Condition{{Key: "v", Min: least, Max: most}} }
	check(nil, anyOf("2024"), "exp", "float", "int", "list")
	check(nil, anyOf("red", "9.0", "\xff"), "list", "nine", "texts", "word")
	check(nil, anyOf("中😀"), "list")
	check(nil, anyOf("true", ""), "blank", "list")
	check(nil, anyOf("null"))
	check(nil, anyOf(values["id1"], values["odd"], values["nested"], "02024"), "id1", "nested", "odd", "padded")
	check(nil, anyOf([]string{}...))
	check(nil, between("9", "100"), "nine", "texts")
	check(nil, between("", "0"), "negative")
	check(nil, between(values["id2"], ""), "id2")
	check(nil, between("2024-02-01", "2024-03-31"), "day", "east", "noon", "texts")
	check(nil, between("2024-03-31T12:00:01Z", ""), "east", "local")
	check(nil, between("", "2024-03-01T00:00"), "basic", "day", "hours", "spaced")
	check(nil, between("2023-06-01T01:30Z", "2023-06-01 01:30 Z"), "basic", "hours", "spaced")
	check(nil, []rag.Condition{{Key: "v", AnyOf: []string{"9", "2024", "red"}, Max: "10"}}, "nine", "texts")
	check(nil, append(anyOf("2024"), rag.Condition{Key: "id", AnyOf: []string{"int", "nine"}}), "int")
	check(tags{"id": "list"}, anyOf("red"), "list")
	// A filter stays exact.
	check(tags{"v": "2024"}, nil, "int")
	check(tags{"v": "red"}, nil, "word")
}

func badConditions(s *suite) {
	s.open(rag.IndexOptions{}, doc("a", "kettle"))
	for _, bad := range []rag.Condition{
		{AnyOf: []string{"a"}}, {Key: "k"}, {Key: "k", Min: "apple"}, {Key: "k", Min: "1", Max: "2024-01-01"},
		{Key: "k", Max: "2024-02-30"}, {Key: "k", Max: "01/02/2024"}, {Key: "k", Min: "2", Max: "1"}, {Key: "k", Min: "2024-01-02", Max: "2024-01-01"},
	} {
		_, err := s.Retrieve(s.Context(), rag.Query{Text: "kettle", Where: []rag.Condition{bad}})
		s.wantError(err, rag.ErrInvalid)
	}
}
