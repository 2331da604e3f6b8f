package wire

import (
	"bytes"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The functions in this file find their way through JSON text without decoding or
// checking it. They allocate nothing, and on invalid text they stop early.

// Members yields the name and the value of each member of a JSON object, as slices
// of it. A name is without its quotes, and its escapes are left as they are.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		i := skipSpace(object, 0)
		if i == len(object) || object[i] != '{' {
			return
		}
		for {
			start := skipSpace(object, i+1)
			if start == len(object) || object[start] != '"' {
				return
			}
			end := stringEnd(object, start)
			colon := skipSpace(object, end)
			if colon == len(object) || object[colon] != ':' {
				return
			}
			from := skipSpace(object, colon+1)
			to := valueEnd(object, from)
			if !yield(object[start+1:end-1], object[from:to]) {
				return
			}
			i = skipSpace(object, to)
			if i == len(object) || object[i] != ',' {
				return
			}
		}
	}
}

// Elements yields each element of a JSON list, as a slice of it.
func Elements(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		i := skipSpace(list, 0)
		if i == len(list) || list[i] != '[' {
			return
		}
		for {
			from := skipSpace(list, i+1)
			to := valueEnd(list, from)
			if to == from || !yield(list[from:to]) {
				return
			}
			i = skipSpace(list, to)
			if i == len(list) || list[i] != ',' {
				return
			}
		}
	}
}

// Member returns the value of the first member of that name, or nil.
func Member(object []byte, name string) []byte {
	for key, value := range Members(object) {
		if string(key) == name {
			return value
		}
	}
	return nil
}

// String returns the text of a JSON string, and "" for any other value.
func String(value []byte) string {
	if len(value) == 0 || value[0] != '"' {
		return ""
	}
	if inner := value[1:max(len(value)-1, 1)]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return string(inner)
	}
	text, _ := jsontext.AppendUnquote(nil, value) // it replaces invalid UTF-8, and says so
	return string(text)
}

// Number returns a JSON number as a count of tokens, and 0 for any other value.
func Number(value []byte) int {
	if len(value) == 0 || value[0] < '0' || value[0] > '9' {
		return 0
	}
	n, _ := strconv.ParseFloat(string(value), 64) // zero or infinity, if it fails
	return Tokens(n).Int()
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' {
		i++
	}
	return i
}

// stringEnd returns the index after the string whose opening quote is at start.
func stringEnd(text []byte, start int) int {
	for i := start + 1; ; i++ {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return len(text)
		}
		i += n
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// valueEnd returns the index after the value that begins at start.
func valueEnd(text []byte, start int) int {
	depth := 0
	for i := start; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i) - 1
			if depth == 0 {
				return i + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
			if depth == 0 {
				return i + 1
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}
