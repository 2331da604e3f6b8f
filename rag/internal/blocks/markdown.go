package blocks

import (
	"cmp"
	"regexp"
	"sort"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// Markdown returns the blocks of source, whose lines end in "\n". Text stays as it
// is written, but for images, comments and blocks of HTML.
func Markdown(source string) []Block { return readMarkdown(source, markdownParser) }

// MDX is Markdown, less imports, exports and the tags of components.
func MDX(source string) []Block { return readMarkdown(source, mdxParser) }

// A markdownReader lets goldmark say which lines are headings, code, tables and
// HTML. All other lines are prose, so no text depends on being understood.
type markdownReader struct {
	source string
	starts []int // the offset of each line, and then the end
	mdx    bool
	next   int // the first line that is not yet in a block, from 0
	slugs  slugs
	blocks []Block
}

func readMarkdown(source string, p parser.Parser) []Block {
	r := &markdownReader{source: source, starts: []int{0}, mdx: p == mdxParser, slugs: slugs{}}
	for line := range strings.Lines(source) {
		r.starts = append(r.starts, r.starts[len(r.starts)-1]+len(line))
	}
	// Front matter would pass for a heading that is underlined. It stays prose.
	parsed := []byte(source)
	_, end := FrontMatter(source)
	copy(parsed, strings.Repeat("\n", end))

	_ = ast.Walk(p.Parse(text.NewReader(parsed)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			r.visit(node)
		}
		return ast.WalkContinue, nil
	})
	r.proseUntil(len(r.starts) - 1)
	return r.blocks
}

var frontMatter = regexp.MustCompile(`\A\s*---[ \t]*\n((?:[ \t]*(?:#.*)?\n)*["']?[\pL\pN_$-][\pL\pN_.$-]*["']?[ \t]*:(?s:.*?)\n)(?:---|\.\.\.)[ \t]*(?:\n|\z)`)

// FrontMatter returns the YAML between the two lines of dashes that source starts
// with, and the offset at which the rest begins. Without any it returns "" and 0.
func FrontMatter(source string) (yaml string, end int) {
	m := frontMatter.FindStringSubmatch(source)
	if m == nil {
		return "", 0
	}
	return m[1], len(m[0])
}

func (r *markdownReader) visit(node ast.Node) {
	switch node := node.(type) {
	case *ast.Heading:
		r.heading(node)
	case *ast.FencedCodeBlock:
		r.fencedCode(node)
	case *ast.CodeBlock:
		if first, end := r.span(node); !r.mdx && first < end {
			r.add(Block{Kind: Code, Body: withoutData(r.lines(first, end))}, first, first, end)
		}
	case *ast.HTMLBlock:
		r.html(node)
	case *ast.Paragraph, *ast.TextBlock:
		r.paragraph(node)
	}
}

func (r *markdownReader) lineOf(offset int) int { return sort.SearchInts(r.starts, offset+1) - 1 }

// lines returns the lines from first up to end, without the last line break.
func (r *markdownReader) lines(first, end int) string {
	last := len(r.starts) - 1
	return strings.TrimSuffix(r.source[r.starts[min(first, last)]:r.starts[min(end, last)]], "\n")
}

// span returns the lines of node's content.
func (r *markdownReader) span(node ast.Node) (first, end int) {
	lines := node.Lines()
	if lines.Len() == 0 {
		return 0, 0
	}
	first = r.lineOf(lines.At(0).Start)
	return first, first + lines.Len()
}

// add appends b, which takes the lines from first up to end, with its Body from
// the line body on.
func (r *markdownReader) add(b Block, first, body, end int) {
	r.proseUntil(first)
	b.Line = first + 1
	b.Tight = first > 0 && !blank(r.lines(first-1, first))
	b.marks = markLines(b.Body, body+1)
	r.blocks = append(r.blocks, b)
	r.next = end
}

// proseUntil makes paragraphs of the lines before end that no block has taken.
func (r *markdownReader) proseUntil(end int) {
	for r.next < end {
		first := r.next
		for r.next < end && !blank(r.lines(r.next, r.next+1)) {
			r.next++
		}
		if r.next == first {
			r.next++
			continue
		}
		r.prose(first, r.clean(r.lines(first, r.next)))
	}
}

// prose appends a paragraph, less the lines that cleaning has emptied.
func (r *markdownReader) prose(first int, paragraph string) {
	b := Block{Tight: first > 0 && !blank(r.lines(first-1, first))}
	var body strings.Builder
	number := first
	for line := range strings.Lines(paragraph) {
		number++
		if !blank(line) {
			b.marks = append(b.marks, mark{body.Len(), number})
			body.WriteString(line)
		}
	}
	if len(b.marks) > 0 {
		b.Line = b.marks[0].line
		b.Body = strings.TrimSuffix(body.String(), "\n")
		r.blocks = append(r.blocks, b)
	}
}

func (r *markdownReader) clean(prose string) string {
	if r.mdx {
		prose = withoutComponents(prose)
	}
	return withoutMarkup(prose)
}

var (
	idSuffix = regexp.MustCompile(`\s*\\?\{(?::\s*|/\*\s*)?#([^\s{}]+?)\s*(?:\*/)?\\?\}\s*$`) // Heading {#id}
	idTag    = regexp.MustCompile(`<(?:a|span)\s(?:[^<>]*\s)?(?:id|name)=["']([^"']+)["']`)
)

func (r *markdownReader) heading(node *ast.Heading) {
	if node.Lines().Len() != 1 { // empty, or a paragraph that has a rule under it
		return
	}
	segment := node.Lines().At(0)
	content := r.source[segment.Start:segment.Stop]
	if len(content) > maxHeading {
		content = withoutData(content)
	}
	if len(content) > maxHeading {
		return
	}
	anchor := ""
	if m := idTag.FindStringSubmatch(content); m != nil {
		anchor = m[1]
	}
	if m := idSuffix.FindStringSubmatch(content); m != nil {
		anchor = m[1]
		content = strings.TrimSuffix(content, m[0])
	}
	name := plainText(content)
	anchor = cmp.Or(anchor, r.slugs.next(strings.TrimSpace(name)))
	if node.Parent().Kind() != ast.KindDocument { // one in a quote or a list starts no section
		return
	}
	first := r.lineOf(segment.Start)
	end := r.lineOf(opensAt(node)) + 1
	b := Block{Kind: Heading, Body: withoutMarkup(r.lines(first, end)), Level: node.Level, Name: oneLine(name), Anchor: anchor}
	r.add(b, first, first, end)
}

var openingFence = regexp.MustCompile("^(.*?)(`{3,}|~{3,})")

func (r *markdownReader) fencedCode(node *ast.FencedCodeBlock) {
	first := r.lineOf(opensAt(node))
	end := first + 1 + node.Lines().Len()
	opening := r.lines(first, first+1)
	m := openingFence.FindStringSubmatch(opening)
	if m == nil || end == first+1 {
		return
	}
	// The closing fence stands in the same quote or list item, without its bullet.
	margin := strings.Map(func(c rune) rune {
		if c == '>' || c == '\t' {
			return c
		}
		return ' '
	}, m[1])
	b := Block{Kind: Code, Head: opening + "\n", Body: withoutData(r.lines(first+1, end)), Tail: "\n" + margin + m[2]}
	closing := strings.Trim(r.lines(end, end+1), "> \t")
	if strings.HasPrefix(closing, m[2]) && strings.Trim(closing, m[2]) == "" && !r.opensCode(node, end) {
		end++
	}
	r.add(b, first, first+1, end)
}

// opensCode reports whether the block after node opens on that line. A fence there
// belongs to it: node was ended by the end of its list item or quote.
func (r *markdownReader) opensCode(node ast.Node, line int) bool {
	for node.NextSibling() == nil && node.Parent() != nil {
		node = node.Parent()
	}
	for node = node.NextSibling(); node != nil; node = node.FirstChild() {
		if node.Kind() == ast.KindFencedCodeBlock {
			return r.lineOf(opensAt(node)) == line
		}
	}
	return false
}

var (
	delimiterRow = regexp.MustCompile(`^[> \t]*\|?(?:[ \t]*:?-+:?[ \t]*\|)+(?:[ \t]*:?-+:?)?[ \t]*$`)
	moduleLine   = regexp.MustCompile(`^(?:import\s+(?:["'{*]|[\w$]+(?:,|\s+from\s))|export\s+(?:const|let|var|function|default|async|class|\{|\*))`)
)

// paragraph looks for a table, which runs from its header to the paragraph's end.
// goldmark's own would fill out every row, at the cost of rows times columns.
func (r *markdownReader) paragraph(node ast.Node) {
	first, end := r.span(node)
	if r.mdx && moduleLine.MatchString(r.lines(first, end)) {
		r.proseUntil(first)
		r.next = end
		return
	}
	for row := first + 1; row < end-1; row++ {
		if line := r.lines(row, row+1); strings.Contains(line, "|") && delimiterRow.MatchString(line) {
			b := Block{Kind: Table, Head: r.clean(r.lines(row-1, row+1)) + "\n", Body: r.clean(r.lines(row+1, end))}
			r.add(b, row-1, row+1, end)
			return
		}
	}
}

// pageMarkup starts HTML that is there to be displayed. Other tags may be the XML
// that a plain text is about, so they stay. So does a comment or a script that is
// never closed, which would take the rest of the document with it.
var pageMarkup = regexp.MustCompile(`(?is)^[\s>]*(?:<!--.*-->|<script\b.*</script|<style\b.*</style|<pre\b.*</pre|` +
	`</?(?:h[1-6]|p|div|center|section|article|main|aside|nav|header|footer|details|summary|figure|picture|svg|blockquote|` +
	`[uod]l|li|table|thead|tbody|tr|td|th)[\s/>])`)

func (r *markdownReader) html(node *ast.HTMLBlock) {
	first, end := r.span(node)
	if node.HasClosure() {
		end++
	}
	fragment := r.lines(first, end)
	if !pageMarkup.MatchString(fragment) {
		return
	}
	page, err := readHTML(fragment, first+1, r.slugs)
	if err != nil { // it stays as it is written
		return
	}
	r.proseUntil(first)
	r.blocks = append(r.blocks, page.Blocks...)
	r.next = end
}
