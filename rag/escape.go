package rag

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Models read look-alikes of "<" as the real thing, so those count too.
const brackets = "<＜﹤"

// maxTag is how many visible characters after a bracket are looked at.
const maxTag = 64

var (
	escapeValue = strings.NewReplacer("<", "&lt;", "＜", "&lt;", "﹤", "&lt;", ">", "&gt;", `"`, "&quot;")

	templateTag = regexp.MustCompile(`</?([\pL_][\pL\pN_-]*)`)

	// What follows the bracket of a special token, such as <|im_start|>.
	specialToken = regexp.MustCompile(`^(?:\|[^\s|]+\|>|(?:start|end)_of_turn>)`)

	// What follows the bracket of a tag: a space, a slash, the name and the rest.
	tagParts = regexp.MustCompile(`^( ?)(\\?/? ?)([\pL\pN_-]+)(.*)`)

	// What follows the name in a tag, and not in a comparison such as "i < source".
	tagEnd = regexp.MustCompile(`^(?: ?/?>| [\w-]+ ?=[^=])`)
)

// attribute returns an attribute of a source element, or "" for a blank value.
func attribute(name, value string) string {
	value = strings.Join(strings.Fields(value), " ")
	if value == "" {
		return ""
	}
	return " " + name + `="` + escapeValue.Replace(value) + `"`
}

// An escaper keeps text from closing or forging the elements of a prompt, which it
// lists in lower case. All other text, code above all, stays as it is written.
type escaper []string

func newEscaper(templates string) escaper {
	names := escaper{"source"}
	for _, m := range templateTag.FindAllStringSubmatch(templates, -1) {
		names = append(names, strings.ToLower(m[1]))
	}
	return names
}

func (e escaper) text(text string) string {
	var out strings.Builder
	for {
		i := strings.IndexAny(text, brackets)
		if i < 0 {
			out.WriteString(text)
			return out.String()
		}
		_, width := utf8.DecodeRuneInString(text[i:])
		bracket := text[i : i+width]
		out.WriteString(text[:i])
		text = text[i+width:]
		if e.opensTag(visible(text)) {
			bracket = "&lt;"
		}
		out.WriteString(bracket)
	}
}

// visible returns the start of text, up to any further bracket, as a model would
// read it: in lower case and plain letters, and with single spaces.
func visible(text string) string {
	var seen []rune
	for _, r := range text {
		if len(seen) == maxTag || strings.ContainsRune(brackets, r) {
			break
		}
		switch {
		case !unicode.IsSpace(r) && unicode.In(r, unicode.Cf, unicode.Cc, unicode.Mn):
		case !unicode.IsSpace(r):
			seen = append(seen, r)
		case len(seen) == 0 || seen[len(seen)-1] != ' ':
			seen = append(seen, ' ')
		}
	}
	return strings.ToLower(norm.NFKC.String(string(seen)))
}

// opensTag reports whether a bracket before this text starts a reserved tag.
func (e escaper) opensTag(after string) bool {
	if specialToken.MatchString(after) {
		return true
	}
	m := tagParts.FindStringSubmatch(after)
	if m == nil || !slices.ContainsFunc(e, func(name string) bool { return looksLike(m[3], name) }) {
		return false
	}
	closing := strings.Contains(m[2], "/")
	attached := m[1] == "" && (m[4] == "" || m[4][0] == ' ')
	return closing || attached || tagEnd.MatchString(m[4])
}

// looksLike reports whether word is name or its plural. Any Cyrillic or Greek letter
// counts as a look-alike, unless the word has no letter of the name at all.
func looksLike(word, name string) bool {
	if word == name {
		return true
	}
	letters := []rune(word)
	want := []rune(name + "s")
	if len(letters) != len(want) && len(letters) != len(want)-1 {
		return false
	}
	shared := false
	for i, r := range letters {
		if r != want[i] && !unicode.In(r, unicode.Cyrillic, unicode.Greek) {
			return false
		}
		shared = shared || r == want[i]
	}
	return shared
}
