package blocks

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A Page is the content of an HTML document.
type Page struct {
	Title  string // of its title element
	Blocks []Block
}

// HTML reads a page without its scripts, styles, navigation and hidden parts. If it
// has a main element, it reads only that. Elements nested over 512 deep are an error.
func HTML(source string) (Page, error) { return readHTML(source, 1, slugs{}) }

func readHTML(source string, firstLine int, s slugs) (Page, error) {
	root, err := html.Parse(numbered(source, firstLine))
	if err != nil {
		return Page{}, err
	}
	var page Page
	if title := find(root, func(n *html.Node) bool { return n.DataAtom == atom.Title }); title != nil {
		page.Title = oneLine(rawText(title))
	}
	w := &htmlWriter{line: firstLine, slugs: s}
	w.node(cmp.Or(find(root, isMain), root))
	w.flush()
	page.Blocks = w.blocks
	return page, nil
}

// numbered returns source with a comment before each piece of text, which holds
// that text's line. The parser keeps comments where they are, but no positions.
func numbered(source string, line int) *bytes.Buffer {
	out := new(bytes.Buffer)
	tokens := html.NewTokenizer(strings.NewReader(source))
	literal := false // inside an element in which a comment would be text
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		raw := tokens.Raw()
		if kind == html.TextToken && !literal {
			fmt.Fprintf(out, "<!--%d-->", line)
		}
		if kind != html.CommentToken {
			out.Write(raw)
		}
		line += bytes.Count(raw, []byte("\n"))

		name, _ := tokens.TagName()
		literal = false
		switch atom.Lookup(name) {
		case atom.Title, atom.Textarea, atom.Xmp, atom.Plaintext:
			literal = kind == html.StartTagToken
		case atom.Td, atom.Th: // outside a table these tags vanish, and the cells would run together
			out.WriteByte(' ')
		}
	}
	return out
}

// find returns the first displayed element under n that is wanted, or nil.
func find(n *html.Node, wanted func(*html.Node) bool) *html.Node {
	for child := range n.ChildNodes() {
		if child.Type != html.ElementNode {
			continue
		}
		if wanted(child) && !hidden(child) {
			return child
		}
		if child.DataAtom != atom.Head && ignored(child) {
			continue
		}
		if found := find(child, wanted); found != nil {
			return found
		}
	}
	return nil
}

func attribute(n *html.Node, name string) (value string, found bool) {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

func valueOf(n *html.Node, name string) string {
	value, _ := attribute(n, name)
	return value
}

func isMain(n *html.Node) bool { return n.DataAtom == atom.Main || valueOf(n, "role") == "main" }

func hidden(n *html.Node) bool {
	if valueOf(n, "role") == "tabpanel" { // one click away
		return false
	}
	value, found := attribute(n, "hidden")
	style := strings.ReplaceAll(valueOf(n, "style"), " ", "")
	return (found && value != "until-found") || valueOf(n, "aria-hidden") == "true" || strings.Contains(style, "display:none")
}

// ignored reports whether the element n is no part of the content.
func ignored(n *html.Node) bool {
	switch n.DataAtom {
	case atom.Head, atom.Title, atom.Script, atom.Style, atom.Noscript, atom.Template, atom.Nav,
		atom.Svg, atom.Iframe, atom.Noembed, atom.Noframes, atom.Select:
		return true
	case atom.A: // the "#" or "¶" that links to a heading
		isWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }
		if strings.HasPrefix(valueOf(n, "href"), "#") && !strings.ContainsFunc(rawText(n), isWord) {
			return true
		}
	}
	switch valueOf(n, "role") {
	case "navigation", "search", "menu", "menubar":
		return true
	}
	return hidden(n)
}

// rawText returns all the text under n.
func rawText(n *html.Node) string {
	var text strings.Builder
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			text.WriteString(d.Data)
		}
	}
	return text.String()
}

func headingLevel(n *html.Node) int {
	switch n.DataAtom {
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		return int(n.Data[1] - '0')
	}
	return 0
}
