package ingest

import (
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/seawall-go/seawall"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", " ")

// Split divides text into passages of at most that many tokens. A Markdown heading
// starts a new one. Otherwise the cut falls after a paragraph or a sentence,
// and inside a sentence only if that alone is too long. Line ends become "\n",
// and only the white space between passages is lost.
func Split(text string, tokens int) []string {
	var passages []string
	for _, rest := range sections(lineEnds.Replace(text)) {
		for rest = strings.TrimSpace(rest); rest != ""; {
			n := len(rest)
			if size := fitting(rest, tokens); size < n {
				n = cut(rest, size)
			}
			passages = append(passages, strings.TrimSpace(rest[:n]))
			rest = strings.TrimLeftFunc(rest[n:], unicode.IsSpace)
		}
	}
	return passages
}

// fitting returns the length of the longest start of s that is within tokens.
func fitting(s string, tokens int) int {
	const bytesPerToken = 4 // the most that the estimate gives any text
	most := bytesPerToken * min(tokens, len(s))
	if len(s) <= most && seawall.EstimateTokens(s) <= tokens {
		return len(s)
	}
	return runeStart(s, sort.Search(min(most, len(s)), func(n int) bool {
		return seawall.EstimateTokens(s[:runeStart(s, n+1)]) > tokens
	}))
}

// runeStart moves i back to the start of its code point.
func runeStart(s string, i int) int {
	for 0 < i && i < len(s) && !utf8.RuneStart(s[i]) {
		i--
	}
	return i
}

// sections divides text before each Markdown heading that follows body text.
func sections(text string) []string {
	var (
		list         []string
		start, at    int
		body, fenced bool
	)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") {
			fenced = !fenced
		}
		marks := len(line) - len(strings.TrimLeft(line, "#"))
		switch heading := !fenced && 1 <= marks && marks <= 6 && strings.HasPrefix(line[marks:], " "); {
		case heading && body:
			list = append(list, text[start:at])
			start, body = at, false
		case !heading && strings.TrimSpace(line) != "":
			body = true
		}
		at += len(line)
	}
	return append(list, text[start:])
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
	lo, hi := size/3, len(s)-size/3
	best, bestRank := 0, noBoundary
	for i := 0; i < size; {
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
			best, bestRank = end, rank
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
		if unicode.Is(unicode.Han, next) && r != '.' || unicode.IsSpace(next) && (r != '.' || !abbreviated(s[:start])) {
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
	end, state := 0, -1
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
