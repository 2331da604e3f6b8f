package ingest

import (
	"cmp"
	"crypto/sha256"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall"
)

// This file is how version 1 of the stored formats read and split a document, and
// must not change. It recognises stored documents that are still current, whose
// vectors would otherwise be paid for again, and writes tables of that version.

// splitV1 returns s as version 1 stores it.
func (o Options) splitV1(s Source) Document {
	doc := s.bare()
	doc.Passages = o.passagesV1(doc.Title, s.Text)
	doc.Digest = DigestV1(doc)
	return doc
}

// keepV1 returns s with the passages and vectors of old, if version 1 made those
// from the same title and text.
func (o Options) keepV1(s Source, old Document) (Document, bool) {
	if len(old.Passages) == 0 || old.Passages[0].Line != 0 {
		return Document{}, false
	}
	doc := s.bare()
	madeFrom := func(title, text string) bool {
		return old.Title == title && slices.EqualFunc(old.Passages, o.passagesV1(title, text), func(a, b Passage) bool {
			return a.Text == b.Text
		})
	}
	unchanged := madeFrom(doc.Title, s.Text)
	if !unchanged && s.fromFile() { // version 1 may have read its front matter differently
		title, text := readV1(s.File.Content)
		unchanged = madeFrom(doc.Title, text) || (s.Title == s.File.Title && madeFrom(cmp.Or(title, s.File.Name), text))
	}
	if !unchanged {
		return Document{}, false
	}
	doc.Passages = slices.Clone(old.Passages)
	doc.Digest = DigestV1(doc)
	return doc, true
}

// DigestV1 identifies a document of version 1 by its passages.
func DigestV1(d Document) string {
	h := sha256.New()
	_, _ = io.WriteString(h, d.Title+"\x00"+Object(d.Metadata))
	for _, p := range d.Passages {
		_, _ = io.WriteString(h, "\x00"+p.Text)
	}
	return string(h.Sum(nil))
}

// Object returns m, which is valid UTF-8 and so cannot fail, as JSON.
func Object(m map[string]string) string {
	if len(m) == 0 {
		return "{}"
	}
	b, _ := json.Marshal(m, json.Deterministic(true))
	return string(b)
}

func (o Options) passagesV1(title, text string) (passages []Passage) {
	text = cmp.Or(strings.TrimSpace(normalize(text)), strings.TrimSpace(title))
	if text != "" && o.PassageTokens == seawall.Off {
		return []Passage{{Text: text}}
	}
	for _, rest := range sectionsV1(text) {
		for rest = strings.TrimSpace(rest); rest != ""; {
			n := estimator(estimateV1).firstPiece(rest, o.PassageTokens)
			passages = append(passages, Passage{Text: strings.TrimSpace(rest[:n])})
			rest = strings.TrimLeftFunc(rest[n:], unicode.IsSpace)
		}
	}
	return passages
}

func estimateV1(text string) int {
	runes := utf8.RuneCountInString(text)
	wide := (len(text) - runes) / 2
	return (max(runes-wide, 0)+3)/4 + wide
}

// sectionsV1 divides text before each Markdown heading that follows body text.
func sectionsV1(text string) []string {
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
		heading := !fenced && 1 <= marks && marks <= 6 && strings.HasPrefix(line[marks:], " ")
		switch {
		case heading && body:
			list = append(list, text[start:at])
			start = at
			body = false
		case !heading && strings.TrimSpace(line) != "":
			body = true
		}
		at += len(line)
	}
	return append(list, text[start:])
}

var (
	frontMatterV1 = regexp.MustCompile(`\A---[ \t]*\n([\w-]+:(?s:.*?)\n)---[ \t]*(?:\n|\z)`)
	titleFieldV1  = regexp.MustCompile(`(?m)^title:[ \t]*(?:"(.*)"|'(.*)'|([^>|\s].*?))[ \t]*$`)
)

// readV1 returns the title, if it has its own, and the text of a file.
func readV1(content string) (title, text string) {
	text = strings.TrimSpace(content)
	if m := frontMatterV1.FindStringSubmatch(text); m != nil {
		text = text[len(m[0]):]
		title = TitleField(m[1])
	}
	return cutTitle(title, text)
}

// TitleField finds the title in front matter, which need not be valid YAML.
func TitleField(frontMatter string) string {
	if field := titleFieldV1.FindStringSubmatch(frontMatter); field != nil {
		return cmp.Or(field[1:]...)
	}
	return ""
}
