package terms

import (
	_ "embed"
	"strings"
	"sync"
)

//go:generate go run gen.go
//go:embed simplified.txt
var simplifiedPairs string

// simplifiedForms maps traditional Chinese characters to simplified ones. Stored
// terms depend on it, so a new table needs a new schema version in pgvector.
var simplifiedForms = sync.OnceValue(func() map[rune]rune {
	forms := make(map[rune]rune)
	for line := range strings.Lines(simplifiedPairs) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		for pair := range strings.FieldsSeq(line) {
			runes := []rune(pair)
			forms[runes[0]] = runes[1]
		}
	}
	return forms
})

// simplify writes Chinese in one script, so that either finds the other.
func simplify(text string) string {
	const firstHan = 0x3400
	return strings.Map(func(r rune) rune {
		if r >= firstHan {
			if simple, ok := simplifiedForms()[r]; ok {
				return simple
			}
		}
		return r
	}, text)
}

// HasTraditional reports whether [Analyzer.KeepScript] changes the terms of text.
func HasTraditional(text string) bool {
	folded := fold(text)
	return simplify(folded) != folded
}
