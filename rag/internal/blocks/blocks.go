// Package blocks reads Markdown and HTML as one flat list of headings, paragraphs,
// code and tables, each of which knows its line in the source. It leaves out what
// a reader of the page would not take for its content.
package blocks

import (
	"sort"
	"strconv"
	"strings"
	"unicode"
)

// A Kind is a sort of block.
type Kind int

// The kinds of block.
const (
	Prose Kind = iota
	Heading
	Code
	Table
)

// A Block is one piece of a document, written as Markdown.
type Block struct {
	Kind Kind

	// The whole block is Head, Body and Tail. If Body has to be cut, each piece
	// needs the same Head and Tail: a table's header, or the fences of code.
	Head, Body, Tail string

	Line  int  // where the block starts in the source, from 1
	Tight bool // no blank line comes before it

	// Only a heading has these. Name is its plain text.
	Level        int
	Name, Anchor string

	marks []mark // in order of offset
}

// A mark says that Body, from offset on, is on that line of the source.
type mark struct{ offset, line int }

// Text returns the whole block.
func (b *Block) Text() string { return b.Head + b.Body + b.Tail }

// Separator returns what goes between the block before and b.
func (b *Block) Separator() string {
	if b.Tight {
		return "\n"
	}
	return "\n\n"
}

// LineAt returns the line of the source that holds this offset of Body.
func (b *Block) LineAt(offset int) int {
	next := sort.Search(len(b.marks), func(i int) bool { return b.marks[i].offset > offset })
	if next == 0 {
		return b.Line
	}
	return b.marks[next-1].line
}

// Join returns the blocks as one Markdown text.
func Join(list []Block) string {
	var text strings.Builder
	for i := range list {
		if i > 0 {
			text.WriteString(list[i].Separator())
		}
		text.WriteString(list[i].Text())
	}
	return text.String()
}

// markLines returns the marks of a body whose lines follow each other from first.
func markLines(body string, first int) []mark {
	var marks []mark
	offset := 0
	for line := range strings.Lines(body) {
		marks = append(marks, mark{offset, first + len(marks)})
		offset += len(line)
	}
	return marks
}

// Fence returns a run of backticks that no line of code can close.
func Fence(code string) string {
	longest := 2 // a fence has at least three
	run := 0
	for i := range len(code) {
		run++
		if code[i] != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	return strings.Repeat("`", longest+1)
}

// slugs makes anchors as GitHub does. It counts the repeats of each.
type slugs map[string]int

func (s slugs) next(heading string) string {
	base := strings.Map(func(r rune) rune {
		switch {
		case r == ' ' || r == '-':
			return '-'
		case unicode.In(r, unicode.Letter, unicode.Mark, unicode.Nd, unicode.Nl, unicode.Pc):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
	slug := base
	for {
		if _, taken := s[slug]; !taken {
			s[slug] = 0
			return slug
		}
		s[base]++
		slug = base + "-" + strconv.Itoa(s[base])
	}
}

// oneLine collapses each run of white space into a space.
func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

func blank(s string) bool { return strings.TrimSpace(s) == "" }
