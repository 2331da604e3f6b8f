package blocks

import (
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A merged cell is repeated in each place that it covers. These keep a few cells
// from becoming a great deal of text.
const (
	maxColumns  = 64  // in which cells are repeated
	maxRepeated = 100 // bytes
)

// holdsData tells a table of data from one that lays out a page.
func holdsData(table *html.Node) bool {
	isStructure := func(n *html.Node) bool {
		return n.DataAtom == atom.Table || n.DataAtom == atom.Pre || headingLevel(n) > 0
	}
	return valueOf(table, "role") != "presentation" && find(table, isStructure) == nil
}

// A mergedCell covers its column for some more rows.
type mergedCell struct {
	text string
	rows int
}

// table writes a Markdown table. Its header is the rows of the thead element, or
// else the first row.
func (w *htmlWriter) table(n *html.Node) {
	w.flush()
	var (
		head, body strings.Builder
		merged     [maxColumns]mergedCell
		columns    int
	)
	b := Block{Kind: Table}
	for row := range n.Descendants() {
		if row.DataAtom == atom.Caption {
			w.children(row)
			w.flush()
		}
		if row.DataAtom != atom.Tr || ignored(row) {
			continue
		}
		cells, line := w.cells(row, &merged)
		text := "| " + strings.Join(cells, " | ") + " |\n"
		switch {
		case line == 0: // nothing is written in it
		case head.Len() == 0:
			b.Line = line
			columns = len(cells)
			head.WriteString(text)
		case row.Parent.DataAtom == atom.Thead && body.Len() == 0:
			head.WriteString(text)
		default:
			b.marks = append(b.marks, mark{body.Len(), line})
			body.WriteString(text)
		}
	}
	b.Head = head.String() + "|" + strings.Repeat("---|", columns) + "\n"
	b.Body = strings.TrimSuffix(body.String(), "\n")
	if b.Body == "" {
		b = Block{Body: strings.TrimSuffix(head.String(), "\n"), Line: b.Line}
	}
	if b.Body != "" {
		w.blocks = append(w.blocks, b)
	}
}

// cells returns the text in each column of row, and the line of the first text.
func (w *htmlWriter) cells(row *html.Node, merged *[maxColumns]mergedCell) (cells []string, line int) {
	fillFromAbove := func() {
		for len(cells) < maxColumns && merged[len(cells)].rows > 0 {
			above := &merged[len(cells)]
			above.rows--
			cells = append(cells, above.text)
		}
	}
	for cell := range row.ChildNodes() {
		if (cell.DataAtom != atom.Td && cell.DataAtom != atom.Th) || ignored(cell) {
			continue
		}
		fillFromAbove()
		content := w.inline(cell)
		if line == 0 && content.Body != "" {
			line = content.Line
		}
		text := strings.ReplaceAll(content.Body, "|", `\|`)
		repeated := text
		if len(text) > maxRepeated {
			repeated = strings.ToValidUTF8(text[:maxRepeated], "") + "..."
		}
		first := len(cells)
		cells = append(cells, text)
		for column := first; column < min(first+spanOf(cell, "colspan"), maxColumns); column++ {
			merged[column] = mergedCell{repeated, spanOf(cell, "rowspan") - 1}
			if column > first {
				cells = append(cells, repeated)
			}
		}
	}
	fillFromAbove()
	return cells, line
}

func spanOf(cell *html.Node, name string) int {
	const most = 1 << 16
	n, _ := strconv.Atoi(valueOf(cell, name))
	return min(max(n, 1), most)
}
