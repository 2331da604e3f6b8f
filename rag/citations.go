package rag

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall/rag/internal/blocks"
)

var (
	// A citation is [1], [1, 2], [1-3] or 【1】, with the word before it. A code span
	// is matched so as to be passed over. Four digits are a year.
	citation = regexp.MustCompile("`[^`]*`" + `|(\w*)[\[【［]\^?(\d{1,3}(?:\s*[-–,，、;]\s*\d{1,3})*)[\]】］]`)
	digits   = regexp.MustCompile(`\d+`)
)

// badCitations returns the numbers that text cites and that no source has.
func badCitations(text string, sources []Hit) []int {
	if !strings.ContainsAny(text, "[【［") {
		return nil
	}
	var bad []int
	for _, b := range blocks.Markdown(text) {
		if b.Kind == blocks.Code {
			continue
		}
		for _, m := range citation.FindAllStringSubmatch(b.Text(), -1) {
			for _, number := range digits.FindAllString(m[2], -1) {
				n, _ := strconv.Atoi(number)
				if (n < 1 || n > len(sources)) && !slices.Contains(bad, n) && !isSubscript(m[0], m[1], sources) {
					bad = append(bad, n)
				}
			}
		}
	}
	slices.Sort(bad)
	return bad
}

// isSubscript reports whether match, which starts with word, is code that the model
// has quoted from a source without marking it, such as argv[0].
func isSubscript(match, word string, sources []Hit) bool {
	return word != "" && slices.ContainsFunc(sources, func(h Hit) bool { return strings.Contains(h.Text, match) })
}
