package main

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/rag"
)

func TestNDCG(t *testing.T) {
	for ranking, want := range map[string]float64{
		"a b": 1, "a a b": 1, "x x a b": 0.6934, "a": 0.6131, "0 1 2 3 4 5 6 7 8 9 a b": 0, "": 0,
	} {
		if got := ndcg10(strings.Fields(ranking), []string{"a", "b"}); math.Abs(got-want) > 0.0001 {
			t.Errorf("%q scores %.4f, want %v", ranking, got, want)
		}
	}
}

func TestOptionsIn(t *testing.T) {
	const page = "# Page\n## `a.open(path)`\n* `options` {Object}\n  * `mode` Bits.\n* `callback`\n  * `err`\n## Notes\n* `options`\n  * `mode` Bits.\n"
	got := optionsIn("a.md", page)
	if want := []option{{"What does the mode option of a.open do?", "a.md", "* `mode` Bits.", 2, 7}}; !slices.Equal(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for line, want := range map[int]bool{2: true, 7: false} {
		if hit := (rag.Hit{Document: rag.Document{ID: "a.md", Text: "* `mode` Bits."}, Line: line}); got[0].in(hit) != want {
			t.Errorf("a hit on line %d counts: %v", line, !want)
		}
	}
}
