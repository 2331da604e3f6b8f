package ingest_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

func TestSplitAtBoundaries(t *testing.T) {
	for _, c := range []struct {
		tokens    int
		separator string
		want      []string
	}{
		{12, "\r\n\r\n", []string{"The first paragraph.", "The second one. It has two sentences."}},
		{12, " ", []string{"It costs 3.50 at the shop.", "Ask Dr. Lee, e.g. by mail, about it."}},
		{10, " ", []string{`She said "come tomorrow."`, "So we did, early in the day."}},
		{12, " ", []string{"A sentence that is\nwrapped by hand.", "And then\nanother, likewise."}},
		{14, "", []string{"他说：“七天可以退货。”", "运费，由买家承担。"}},
		{8, " ", []string{"words with no end of any kind", "that go on and on"}},
		{8, "", []string{strings.Repeat("字", 8), strings.Repeat("字", 5)}},
		{math.MaxInt, "\n", []string{"# A\n## B\nText.\n```\n# a comment\n```", "# C\nMore."}},
	} {
		if got := ingest.Split(strings.Join(c.want, c.separator), c.tokens); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestSplitLosesNothing(t *testing.T) {
	pieces := []string{"word", " ", " ", ". ", "\n", "\n\n", "\r", "# ", "```", "汉字", "。", "”", "，", "é", "e\u0301", "👩‍👩‍👧", "\u3000", "!"}
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text strings.Builder
		some := pieces[random.IntN(len(pieces)):]
		for range random.IntN(150) {
			text.WriteString(some[random.IntN(len(some))])
		}
		tokens := 8 + random.IntN(30)
		passages := ingest.Split(text.String(), tokens)
		for _, p := range passages {
			if p == "" || !utf8.ValidString(p) || seawall.EstimateTokens(p) > tokens {
				t.Fatalf("%q at %d tokens has the passage %q", text.String(), tokens, p)
			}
		}
		if squeeze(strings.Join(passages, "")) != squeeze(text.String()) {
			t.Fatalf("%q became %q", text.String(), passages)
		}
	}
}
