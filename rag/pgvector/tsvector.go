package pgvector

import (
	"strconv"
	"strings"
)

var escapes = strings.NewReplacer(`'`, `''`, `\`, `\\`)

// quote writes a term as tsvector and tsquery literals want it. These bypass the
// server's own parser, to which a Chinese sentence is one word.
func quote(term string) string { return "'" + escapes.Replace(term) + "'" }

// tsvector stores each count as that many positions, of which a term can have 255.
func tsvector(counts map[string]int) string {
	var b strings.Builder
	for term, count := range counts {
		b.WriteString(" " + quote(term) + ":1")
		for i := 2; i <= min(count, 255); i++ {
			b.WriteString("," + strconv.Itoa(i))
		}
	}
	return b.String()
}
