package blocks

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// An htmlWriter turns a tree into blocks.
type htmlWriter struct {
	slugs  slugs
	blocks []Block
	line   int // of the text that comes next

	// The block that is being written.
	body     []byte
	marks    []mark
	due      string // the separator or bullet to write before more text
	verbatim bool   // white space counts, as in pre
	oneLine  bool   // blocks only part words, as in a heading or a cell
	lists    int    // how many lists are open
}

// take returns the block that was being written, and starts another.
func (w *htmlWriter) take(kind Kind) Block {
	b := Block{Kind: kind, Body: withoutData(strings.TrimRightFunc(string(w.body), unicode.IsSpace)), Line: w.line, marks: w.marks}
	if len(w.marks) > 0 {
		b.Line = w.marks[0].line
	}
	w.body = w.body[:0]
	w.marks = nil
	w.due = ""
	return b
}

func (w *htmlWriter) flush() {
	if b := w.take(Prose); b.Body != "" {
		w.blocks = append(w.blocks, b)
	}
}

// separate asks for a space or a line break before the next text.
func (w *htmlWriter) separate(separator string) {
	if w.oneLine {
		separator = " "
	}
	if len(w.body) > 0 && (w.due == "" || w.due == " ") {
		w.due = separator
	}
}

func (w *htmlWriter) text(text string) {
	for _, r := range text {
		if w.verbatim || !strings.ContainsRune(" \t\n\f\r", r) {
			w.write(r)
		} else {
			w.separate(" ")
		}
		if r == '\n' {
			w.line++
		}
	}
}

func (w *htmlWriter) write(r rune) {
	if len(w.body) == 0 && r == '\n' {
		return
	}
	if len(w.marks) == 0 || w.marks[len(w.marks)-1].line != w.line {
		w.marks = append(w.marks, mark{len(w.body), w.line})
	}
	w.body = append(w.body, w.due...)
	w.body = utf8.AppendRune(w.body, r)
	w.due = ""
}

func (w *htmlWriter) children(n *html.Node) {
	for child := range n.ChildNodes() {
		w.node(child)
	}
}

func (w *htmlWriter) node(n *html.Node) {
	switch {
	case n.Type == html.CommentNode:
		if line, err := strconv.Atoi(n.Data); err == nil {
			w.line = line
		}
	case n.Type == html.TextNode:
		w.text(n.Data)
	case n.Type == html.ElementNode && ignored(n):
	case n.DataAtom == atom.Img:
		w.text(oneLine(valueOf(n, "alt")))
	case w.verbatim:
		w.verbatimElement(n)
	case n.DataAtom == atom.Br:
		w.separate("\n")
	case !isBlock(n):
		w.children(n)
	case w.oneLine:
		w.separate(" ")
		w.children(n)
		w.separate(" ")
	default:
		w.block(n)
	}
}

func (w *htmlWriter) verbatimElement(n *html.Node) {
	if n.DataAtom == atom.Button { // "Copy"
		return
	}
	w.children(n)
	endsLine := isBlock(n) && !bytes.HasSuffix(w.body, []byte("\n"))
	if n.DataAtom == atom.Br || endsLine {
		w.write('\n')
	}
}

func isBlock(n *html.Node) bool {
	switch n.DataAtom {
	case atom.Address, atom.Article, atom.Aside, atom.Blockquote, atom.Button, atom.Caption, atom.Center, atom.Dd, atom.Details,
		atom.Dialog, atom.Div, atom.Dl, atom.Dt, atom.Fieldset, atom.Figcaption, atom.Figure, atom.Footer, atom.Form, atom.Header,
		atom.Hr, atom.Legend, atom.Li, atom.Main, atom.Ol, atom.P, atom.Pre, atom.Section, atom.Summary, atom.Table,
		atom.Td, atom.Th, atom.Tr, atom.Ul:
		return true
	}
	return headingLevel(n) > 0
}

func (w *htmlWriter) block(n *html.Node) {
	switch {
	case headingLevel(n) > 0:
		w.heading(n)
	case n.DataAtom == atom.Pre:
		w.code(n)
	case n.DataAtom == atom.Table && holdsData(n):
		w.table(n)
	case n.DataAtom == atom.Ul || n.DataAtom == atom.Ol:
		w.list(n)
	case w.lists > 0:
		w.separate("\n")
		w.children(n)
		w.separate("\n")
	default:
		w.flush()
		w.children(n)
		w.flush()
	}
}

func (w *htmlWriter) list(n *html.Node) {
	if w.lists == 0 {
		w.flush()
	}
	indent := strings.Repeat("  ", min(w.lists, 8))
	number, err := strconv.Atoi(valueOf(n, "start"))
	if err != nil {
		number = 1
	}
	w.lists++
	for item := range n.ChildNodes() {
		if item.DataAtom != atom.Li || ignored(item) {
			w.node(item)
			continue
		}
		w.due = indent + "- "
		if n.DataAtom == atom.Ol {
			w.due = indent + strconv.Itoa(number) + ". "
		}
		if len(w.body) > 0 {
			w.due = "\n" + w.due
		}
		w.children(item)
		number++
	}
	w.lists--
	if w.lists == 0 {
		w.flush()
	}
	w.separate("\n")
}

// inline returns what is under n as one line.
func (w *htmlWriter) inline(n *html.Node) Block {
	w.oneLine = true
	w.children(n)
	w.oneLine = false
	return w.take(Prose)
}

func (w *htmlWriter) heading(n *html.Node) {
	w.flush()
	b := w.inline(n)
	if b.Body == "" {
		return
	}
	if len(b.Body) <= maxHeading {
		b = Block{Kind: Heading, Line: b.Line, Level: headingLevel(n), Name: oneLine(b.Body)}
		b.Body = strings.Repeat("#", b.Level) + " " + b.Name
		b.Anchor = cmp.Or(headingID(n), w.slugs.next(b.Name))
	}
	w.blocks = append(w.blocks, b)
}

// headingID returns the id of a heading, of an element in it, of an empty anchor
// just before it, or of the section that it opens. Generators use all four.
func headingID(heading *html.Node) string {
	idOf := func(n *html.Node) string {
		if n.DataAtom == atom.A {
			return cmp.Or(valueOf(n, "id"), valueOf(n, "name"))
		}
		return valueOf(n, "id")
	}
	id := idOf(heading)
	for inner := range heading.Descendants() {
		id = cmp.Or(id, idOf(inner))
	}
	for before := heading.PrevSibling; before != nil && id == ""; before = before.PrevSibling {
		switch {
		case before.Type == html.TextNode && !blank(before.Data), before.FirstChild != nil, isBlock(before):
			return ""
		case before.DataAtom == atom.A:
			id = idOf(before)
		}
	}
	if parent := heading.Parent; parent.DataAtom == atom.Section || valueOf(parent, "class") == "section" {
		return cmp.Or(id, idOf(parent))
	}
	return id
}

func (w *htmlWriter) code(n *html.Node) {
	w.flush()
	w.verbatim = true
	w.children(n)
	w.verbatim = false
	b := w.take(Code)
	if b.Body == "" {
		return
	}
	language := ""
	code := cmp.Or(find(n, func(n *html.Node) bool { return n.DataAtom == atom.Code }), n)
	for class := range strings.FieldsSeq(valueOf(code, "class")) {
		if name, ok := strings.CutPrefix(class, "language-"); ok && !strings.Contains(name, "`") {
			language = name
		}
	}
	fence := Fence(b.Body)
	b.Head = fence + language + "\n"
	b.Tail = "\n" + fence
	w.blocks = append(w.blocks, b)
}
