package blocks

import (
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
	"golang.org/x/net/html"
)

const (
	// maxDepth bounds how deep lists and quotes nest. The parser's time grows
	// with the square of the depth.
	maxDepth = 32

	// maxHeading is the length, in bytes, past which a heading is taken for prose.
	maxHeading = 1000

	offsetAttribute = "offset"
)

// The structure parsers find blocks and leave the text in them alone. MDX has
// components where Markdown has HTML, and Markdown goes on inside them.
var (
	markdownParser = structureParser(util.Prioritized(parser.NewHTMLBlockParser(), 900))
	mdxParser      = structureParser()

	inlineParser = parser.NewParser(
		parser.WithBlockParsers(util.Prioritized(parser.NewParagraphParser(), 1000)),
		parser.WithInlineParsers(parser.DefaultInlineParsers()...),
	)
)

func structureParser(parsers ...util.PrioritizedValue) parser.Parser {
	parsers = append(parsers,
		util.Prioritized(parser.NewSetextHeadingParser(), 100),
		util.Prioritized(parser.NewThematicBreakParser(), 200),
		util.Prioritized(parser.NewListParser(), 300),
		util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500),
		util.Prioritized(parser.NewATXHeadingParser(), 600),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
		util.Prioritized(parser.NewBlockquoteParser(), 800),
		util.Prioritized(parser.NewParagraphParser(), 1000),
	)
	for i := range parsers {
		inner, _ := parsers[i].Value.(parser.BlockParser)
		parsers[i].Value = locating{inner}
	}
	return parser.NewParser(parser.WithBlockParsers(parsers...))
}

// locating notes where each block opens, which goldmark does not keep for a fence,
// and enforces maxDepth.
type locating struct{ parser.BlockParser }

func (l locating) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for above := parent; above != nil; above = above.Parent() {
		depth++
	}
	if depth > maxDepth && parent.Kind() != ast.KindList { // a list must get its item
		return nil, parser.NoChildren
	}
	_, position := reader.Position()
	node, state := l.BlockParser.Open(parent, reader, pc)
	if node != nil {
		node.SetAttributeString(offsetAttribute, position.Start)
	}
	return node, state
}

// opensAt returns an offset in the line on which the parser recognised node.
func opensAt(node ast.Node) int {
	value, _ := node.AttributeString(offsetAttribute)
	offset, _ := value.(int)
	return offset
}

// plainText returns a line of Markdown as it is displayed.
func plainText(markdown string) string {
	if !strings.ContainsAny(markdown, "*_`[<&\\") {
		return strings.TrimSpace(markdown)
	}
	source := []byte(markdown)
	var plain strings.Builder
	_ = ast.Walk(inlineParser.Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Image:
			return ast.WalkSkipChildren, nil
		case *ast.AutoLink:
			plain.Write(node.Label(source))
		case *ast.Text:
			value := node.Segment.Value(source)
			if node.IsRaw() {
				plain.Write(value)
			} else {
				plain.WriteString(html.UnescapeString(string(util.UnescapePunctuations(value))))
			}
		}
		return ast.WalkContinue, nil
	})
	return plain.String()
}
