// Package terms turns English, Chinese and mixed text into the terms that
// keyword search matches, the same way for every store.
//
// Package pgvector stores these terms, so a change to what [Analyzer.Passage]
// returns needs a new schema version there. Saved indexes hold only text.
package terms

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// K1 and B are BM25's customary parameters.
const (
	K1 = 1.2
	B  = 0.75
)

const (
	maxWord  = 64      // runes; anything longer is a hash or a blob, which its start identifies
	maxStems = 1 << 17 // entries in an Analyzer's cache
)

// apart marks a compound that a passage writes as two words. Only a question that
// writes it as one looks for it, since any other has matched the halves already.
const apart = "-"

// An Analyzer remembers the stems it has computed, which is most of the work.
// The zero value is ready. It is not safe for concurrent use.
type Analyzer struct {
	// KeepScript leaves traditional characters as they are, as version 1 of the
	// PostgreSQL schema does.
	KeepScript bool

	stems  map[string]string
	counts map[string]int
}

// Passage returns how often each term occurs in a passage under its path, the
// title and headings, and the total. The map is valid until the next call.
//
// Words are stemmed and stop words dropped. Scripts written without spaces give
// each character and each adjacent pair, which needs no dictionary.
func (a *Analyzer) Passage(path []string, text string) (counts map[string]int, length int) {
	if a.counts == nil {
		a.counts = make(map[string]int)
	}
	clear(a.counts)
	add := func(term string) {
		a.counts[term]++
		length++
	}
	run := func(run string) {
		prev := -1
		for i, r := range run {
			end := i + utf8.RuneLen(r)
			add(run[i:end])
			if prev >= 0 {
				add(run[prev:end])
			}
			prev = i
		}
	}
	joined := func(stem string) { a.counts[apart+stem]++ } // its halves have counted towards the length
	for _, heading := range path {
		a.scan(heading, add, joined, run)
	}
	a.scan(text, add, joined, run)
	return a.counts, length
}

// scan calls word with each stem in text, joined with that of each compound, and
// run with each run of a script that has no spaces.
func (a *Analyzer) scan(text string, word, joined, run func(string)) {
	text = fold(text)
	if !a.KeepScript {
		text = simplify(text)
	}
	start := 0
	last := gap
	before := "" // the previous word
	beforeEnd := 0
	for i, r := range text + " " {
		c := classify(r)
		if c == last {
			continue
		}
		if r == '\'' && last == spaced {
			if next, _ := utf8.DecodeRuneInString(text[i+1:]); classify(next) == spaced {
				continue // don't, customer's
			}
		}
		switch last {
		case spaced:
			if stem := a.stem(text[start:i]); stem != "" {
				word(stem)
			}
			if before != "" && compound(before, text[beforeEnd:start], text[start:i]) {
				if stem := a.stem(before + text[start:i]); stem != "" {
					joined(stem)
				}
			}
			before = text[start:i]
			beforeEnd = i
		case unspaced:
			run(text[start:i])
		case gap:
		}
		start = i
		last = c
	}
}

// compound reports whether people also write these two words as one, as they do
// Wi-Fi and iPhone 15. Two numbers are a range or a date, and stay apart.
func compound(first, between, second string) bool {
	digit := func(b byte) bool { return '0' <= b && b <= '9' }
	left := digit(first[len(first)-1])
	right := digit(second[0])
	if between == " " { // folding has made a no-break space this too
		return !left && right && !stopWords[first]
	}
	return (between == "-" || between == "\u2010") && (!left || !right)
}

// stem returns "" for a stop word.
func (a *Analyzer) stem(word string) string {
	if stem, ok := a.stems[word]; ok {
		return stem
	}
	if stopWords[word] {
		return ""
	}
	if a.stems == nil || len(a.stems) >= maxStems {
		a.stems = make(map[string]string)
	}
	if len(word) > maxWord {
		runes := []rune(word)
		word = string(runes[:min(len(runes), maxWord)])
	}
	word = strings.Clone(word) // or the cache would pin the whole text
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	a.stems[word] = env.Current()
	return env.Current()
}

// fold removes the differences a reader ignores: case, full-width and other
// compatibility forms, accents, curly apostrophes and invisible characters.
func fold(s string) string {
	if strings.IndexFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) < 0 {
		return strings.ToLower(s)
	}
	s = cases.Fold().String(norm.NFKD.String(strings.ToValidUTF8(s, " ")))
	return norm.NFC.String(strings.Map(func(r rune) rune {
		switch {
		case r < utf8.RuneSelf, isCommonHan(r):
			return r
		case r == '’':
			return '\''
		case r == '\u200b': // a zero-width space still parts words
			return ' '
		case 0x300 <= r && r <= 0x36f, unicode.In(r, unicode.Cf, unicode.Variation_Selector):
			return -1
		}
		return r
	}, s))
}

type class int

const (
	gap class = iota
	spaced
	unspaced
)

func classify(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
		return spaced
	case r < utf8.RuneSelf:
		return gap
	case isCommonHan(r), r == 'ー',
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai):
		return unspaced
	case unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark):
		return spaced
	}
	return gap
}

// isCommonHan spares most Chinese text the table look-ups.
func isCommonHan(r rune) bool { return 0x4e00 <= r && r <= 0x9fff }
