package ingest_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

func split(text string, tokens int) (texts []string) {
	for _, p := range (ingest.Options{PassageTokens: tokens}).Split(ingest.Source{Text: text}) {
		texts = append(texts, p.Text)
	}
	return texts
}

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
		if got := split(strings.Join(c.want, c.separator), c.tokens); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestSplitLosesNoProse(t *testing.T) {
	pieces := []string{"word", " ", " ", ". ", "\n", "\n\n", "\r", "> ", "    ", "汉字", "。", "”", "，", "é", "e\u0301", "👩‍👩‍👧", "\u3000", "!"}
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text strings.Builder
		some := pieces[random.IntN(len(pieces)):]
		for range random.IntN(150) {
			text.WriteString(some[random.IntN(len(some))])
		}
		tokens := 8 + random.IntN(30)
		passages := split(text.String(), tokens)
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

func numbered(format string, n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf(format, i))
	}
	return lines
}

func TestLongBlocksAreFramedAgain(t *testing.T) {
	for _, c := range []struct{ head, row, tail string }{
		{"| Zone | Price |\n|---|---|\n", "| Z%03d | 5 |", ""},
		{"```go\n", "\tx%d := <-ch", "\n```"},
		{"> ~~~\n", "> line %d", "\n> ~~~"},
	} {
		rows := numbered(c.row, 200)
		text := "# Rates\n\n" + c.head + strings.Join(rows, "\n") + c.tail
		var got []string
		for i, p := range (ingest.Options{PassageTokens: 50}).Split(ingest.Source{Text: text}) {
			body, hasHead := strings.CutPrefix(strings.TrimPrefix(p.Text, "# Rates\n\n"), c.head)
			body, hasTail := strings.CutSuffix(body, c.tail)
			line := 3 + strings.Count(c.head, "\n") + len(got)
			if i == 0 {
				line = 1
			}
			if !hasHead || !hasTail || p.Line != line || p.Anchor != "rates" || seawall.EstimateTokens(p.Text) > 50 {
				t.Fatalf("got %+v, want a framed piece on line %d", p, line)
			}
			got = append(got, strings.Split(body, "\n")...)
		}
		if !slices.Equal(got, rows) {
			t.Errorf("the rows became %q", got)
		}
	}
}

func TestCodeThatFitsStaysWhole(t *testing.T) {
	code := "```\n" + strings.Join(numbered("line %d.\n", 16), "\n") + "```"
	tokens := seawall.EstimateTokens(code)
	for before, want := range map[string][]string{"Some words.": {"Some words.", code}, "# A heading": {code}} {
		if got := split(before+"\n\n"+code, tokens); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Fences and headers may be repeated, but each word has to be somewhere.
func TestSplitKeepsEveryWord(t *testing.T) {
	lines := []string{"", "", "# %s", "### %s", "%s\n---", "```", "~~~ %s", "- %s", "  ```", "> %s", "    %s", "| %s | b |\n|-|-|", "| %s |",
		"%s", "%s. And some more words, to fill it.", "\t%s 汉字汉字汉字汉字汉字汉字", "<p>%s</p>", "<!-- note -->"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		var text strings.Builder
		var words []string
		for i := range random.IntN(30) {
			line := lines[random.IntN(len(lines))]
			if strings.Contains(line, "%s") {
				words = append(words, fmt.Sprintf("w%dx", i))
				line = fmt.Sprintf(line, words[len(words)-1])
			}
			text.WriteString(line + "\n")
		}
		tokens := 8 + random.IntN(40)
		all := ""
		previous := 1
		for _, p := range (ingest.Options{PassageTokens: tokens}).Split(ingest.Source{Text: text.String()}) {
			if strings.TrimSpace(p.Text) == "" || seawall.EstimateTokens(p.Text) > tokens || p.Line < previous {
				t.Fatalf("%q at %d tokens has the passage %+v", text.String(), tokens, p)
			}
			previous = p.Line
			all += strings.Join(p.Headings, " ") + p.Text
		}
		for _, word := range words {
			if !strings.Contains(all, word) {
				t.Fatalf("%q at %d tokens lost %s: %q", text.String(), tokens, word, all)
			}
		}
	}
}
