package ingest

import (
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// An estimator counts the tokens of a text.
type estimator func(string) int

// firstPiece returns the length of the first piece of s that is within tokens.
// The cut falls after a paragraph or a sentence, and inside a sentence only if
// that alone is too long.
//
// Documents of version 1 are recognised by being cut in the same places again, so
// a change here needs a copy of the old rules in version1.go.
func (count estimator) firstPiece(s string, tokens int) int {
	if size := count.fitting(s, tokens); size < len(s) {
		return cut(s, size)
	}
	return len(s)
}

// fitting returns the length of the longest start of s that is within tokens.
func (count estimator) fitting(s string, tokens int) int {
	const bytesPerToken = 4 // the most that the estimate gives any text
	most := min(bytesPerToken*min(tokens, len(s)), len(s))
	if end := runeStart(s, most); count(s[:end]) <= tokens {
		return end
	}
	return runeStart(s, sort.Search(most, func(n int) bool {
		return count(s[:runeStart(s, n+1)]) > tokens
	}))
}

// runeStart moves i back to the start of its code point.
func runeStart(s string, i int) int {
	for 0 < i && i < len(s) && !utf8.RuneStart(s[i]) {
		i--
	}
	return i
}

// Boundaries, from worst to best.
const (
	noBoundary = iota
	afterWord
	afterClause
	afterLine
	afterSentence
	afterParagraph
)

// cut returns where the first passage of s, which is longer than size, ends.
func cut(s string, size int) int {
	// A boundary that leaves a scrap on either side is a last resort, but an
	// end of sentence there still beats cutting one.
	lo := size / 3
	hi := len(s) - size/3
	best := 0
	bestRank := noBoundary
	for i := 0; i < size; {
		// Most of a text is letters, and spaces that cannot beat the best so far.
		if ('a' <= s[i] && s[i] <= 'z') || (s[i] == ' ' && bestRank > 2*afterWord) {
			i++
			continue
		}
		r, width := utf8.DecodeRuneInString(s[i:])
		kind, end := boundary(s[:min(len(s), 2*size)], i, r, i+width)
		rank := 2 * kind
		if end < lo || end > hi {
			rank = min(rank-1, 2*afterSentence-1)
			if kind < afterSentence {
				rank = min(rank, 1)
			}
		}
		if rank > noBoundary && rank >= bestRank && end <= size {
			best = end
			bestRank = rank
		}
		i = end
	}
	if best == 0 {
		return len(Clip(s, size))
	}
	return best
}

// boundary reports what ends with r, which is s[start:end], and where it does.
func boundary(s string, start int, r rune, end int) (kind, at int) {
	const closers = `"')]”’）】》」』`
	switch r {
	case '\n':
		if strings.HasPrefix(strings.TrimLeft(s[end:], " \t"), "\n") {
			return afterParagraph, end
		}
		return afterLine, end
	case '。', '！', '？', '｡':
		return afterSentence, len(s) - len(strings.TrimLeft(s[end:], closers+"。！？"))
	case '.', '!', '?':
		rest := strings.TrimLeft(s[end:], closers)
		next, _ := utf8.DecodeRuneInString(rest)
		beforeChinese := r != '.' && unicode.Is(unicode.Han, next)
		beforeSpace := unicode.IsSpace(next) && (r != '.' || !abbreviated(s[:start]))
		if beforeChinese || beforeSpace {
			return afterSentence, len(s) - len(rest)
		}
	case '，', '；', '：', '、':
		return afterClause, end
	case ',', ';', ':':
		if strings.HasPrefix(s[end:], " ") {
			return afterClause, end
		}
	case ' ', '\t', '\u00a0', '\u3000':
		return afterWord, end
	}
	return noBoundary, end
}

// abbreviated reports whether a full stop after s would not end a sentence.
func abbreviated(s string) bool {
	word := s[strings.LastIndexAny(s, " \n\t(")+1:]
	switch strings.ToLower(word) {
	case "mr", "mrs", "ms", "dr", "prof", "st", "vs", "fig", "eq", "e.g", "i.e", "u.s", "approx":
		return true
	}
	return len(word) == 1 && 'A' <= word[0] && word[0] <= 'Z' // an initial
}

// Clip returns the longest start of s that fits in n bytes and does not end
// inside a character as a reader sees it, such as a flag or an accented letter.
// If even the first is too long, it ends between code points.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	end := 0
	state := -1
	for rest := s[:min(len(s), n+utf8.UTFMax)]; ; {
		var char string
		char, rest, _, state = uniseg.FirstGraphemeClusterInString(rest, state)
		if end+len(char) > n {
			break
		}
		end += len(char)
	}
	if end == 0 {
		end = runeStart(s, n)
	}
	return s[:end]
}
