package wire

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// escapes has the JSON for each byte that a string cannot hold as it is, and "" for
// the others.
var escapes = func() (all [256]string) {
	for c := range byte(utf8.RuneSelf) {
		quoted, _ := jsontext.AppendQuote(nil, []byte{c}) // ASCII cannot fail
		if len(quoted) > len(`"c"`) {
			all[c] = string(quoted[1 : len(quoted)-1])
		}
	}
	return all
}()

// appendQuoted appends what [jsontext.AppendQuote] would. That reads a byte at a time,
// which for a long prompt or an image is the largest cost of a call.
func appendQuoted(buf []byte, s string) []byte {
	if !utf8.ValidString(s) {
		s = string([]rune(s)) // each bad byte becomes U+FFFD
	}
	buf = append(buf, '"')
	for {
		n := plainLength([]byte(s))
		buf = append(buf, s[:n]...)
		if n == len(s) {
			return append(buf, '"')
		}
		buf = append(buf, escapes[s[n]]...)
		s = s[n+1:]
	}
}

// plainLength returns how many bytes at the start of text need no escape.
func plainLength(text []byte) int {
	n := 0
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		if hasByteBelow(word, ' ') || hasByte(word, '"') || hasByte(word, '\\') {
			break
		}
	}
	for n < len(text) && escapes[text[n]] == "" {
		n++
	}
	return n
}

// These have one bit set in each byte of a word.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// hasByteBelow reports whether any byte of word is less than c, which is ASCII. Only
// such a byte gains its high bit when c is subtracted from it.
func hasByteBelow(word, c uint64) bool { return (word-lowBits*c)&^word&highBits != 0 }

func hasByte(word, c uint64) bool { return hasByteBelow(word^(lowBits*c), 1) }
