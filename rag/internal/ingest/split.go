package ingest

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/blocks"
)

// maxName bounds a heading in a path, and an anchor, in bytes. They are repeated
// for every passage below them.
const maxName = 300

// bare returns s without passages.
func (s Source) bare() Document {
	doc := Document{ID: s.ID, Title: normalize(s.Title)}
	if len(s.Metadata) > 0 {
		doc.Metadata = maps.Clone(s.Metadata)
	}
	return doc
}

// Split returns the passages of s, each of at most PassageTokens. A heading starts
// a new one, and a block is cut only if it is too long by itself. A document with
// no text has its title for a passage.
func (o Options) Split(s Source) []Passage {
	var passages []Passage
	if o.PassageTokens != seawall.Off {
		p := packer{limit: o.PassageTokens}
		for _, b := range s.parse() {
			p.add(&b)
		}
		p.flush()
		passages = p.passages
	} else if text := strings.TrimSpace(normalize(s.Text)); text != "" {
		passages = []Passage{{Text: text, Line: s.firstLine()}}
	}
	if title := strings.TrimSpace(normalize(s.Title)); len(passages) == 0 && title != "" {
		return []Passage{{Text: title, Line: 1}}
	}
	return passages
}

// A packer fills passages with blocks, in order.
type packer struct {
	limit    int
	passages []Passage

	// The path to the current section.
	levels   []int
	headings []string
	anchor   string

	// The passage that is being filled.
	text    strings.Builder
	tokens  int
	line    int
	hasBody bool // it is more than headings
	offPath bool // it has a heading that is no longer on the path
}

func (p *packer) room() int { return p.limit - p.tokens }

// cost returns the tokens that text, of block b, would add to the passage.
func (p *packer) cost(b *blocks.Block, text string) int {
	if p.text.Len() == 0 {
		return seawall.EstimateTokens(text)
	}
	return seawall.EstimateTokens(b.Separator()) + seawall.EstimateTokens(text)
}

func (p *packer) write(b *blocks.Block, text string, line int) {
	p.tokens += p.cost(b, text)
	if p.text.Len() > 0 {
		p.text.WriteString(b.Separator())
	} else {
		p.line = line
		if b.Kind != blocks.Code { // whose indentation means something
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
	}
	p.text.WriteString(text)
	p.hasBody = p.hasBody || b.Kind != blocks.Heading
}

func (p *packer) flush() {
	if text := strings.TrimRightFunc(p.text.String(), unicode.IsSpace); text != "" {
		p.passages = append(p.passages, Passage{Text: text, Headings: p.headings, Anchor: p.anchor, Line: p.line})
	}
	p.reset()
}

func (p *packer) reset() {
	p.text.Reset()
	p.tokens = 0
	p.hasBody = false
	p.offPath = false
}

// makeRoom starts a new passage for more of the same section. Headings alone are
// not worth a passage if the next has them on its path.
func (p *packer) makeRoom() {
	if p.hasBody || p.offPath {
		p.flush()
	}
	p.reset()
}

func (p *packer) add(b *blocks.Block) {
	if b.Kind == blocks.Heading {
		p.heading(b)
		return
	}
	text := b.Text()
	if p.cost(b, text) <= p.room() {
		p.write(b, text, b.Line)
		return
	}
	// Prose is cut rather than leave a scrap before it.
	fitsAlone := seawall.EstimateTokens(text) <= p.limit
	if (fitsAlone && b.Kind != blocks.Prose) || p.tokens > p.limit/3 || (fitsAlone && !p.hasBody) {
		p.makeRoom()
	}
	if p.cost(b, text) <= p.room() {
		p.write(b, text, b.Line)
		return
	}
	p.cut(b)
}

func (p *packer) heading(b *blocks.Block) {
	if p.hasBody || p.cost(b, b.Body) > p.room() {
		p.flush()
	}
	depth, _ := slices.BinarySearch(p.levels, b.Level)
	name := Clip(b.Name, maxName)
	p.offPath = p.offPath || name != b.Name || (p.text.Len() > 0 && depth < len(p.levels))
	p.levels = p.levels[:depth]
	p.headings = slices.Clone(p.headings[:depth]) // earlier passages share the old one
	if name != "" {
		p.levels = append(p.levels, b.Level)
		p.headings = append(p.headings, name)
	}
	if len(p.headings) == 0 {
		p.headings = nil
	}
	p.anchor = Clip(b.Anchor, maxName)
	switch {
	case p.cost(b, b.Body) > p.room():
		p.offPath = true
		p.cut(b)
	case b.Body != "":
		p.write(b, b.Body, b.Line)
	}
}

// cut spreads b over several passages. Each piece of code is fenced again, and
// each piece of a table has its header.
func (p *packer) cut(b *blocks.Block) {
	frame := seawall.EstimateTokens(b.Head) + seawall.EstimateTokens(b.Tail)
	if frame > p.limit-max(p.limit/8, leastPiece) { // repeating it would leave no room
		p.makeRoom()
		p.cut(&blocks.Block{Body: b.Head, Line: b.Line})
		bare := *b
		bare.Head = ""
		bare.Tail = ""
		p.makeRoom()
		p.cut(&bare)
		return
	}
	for offset := 0; offset < len(b.Body); {
		rest := b.Body[offset:]
		room := p.room() - frame - p.cost(b, "")
		n := pieceOf(b, rest, max(room, leastPiece))
		cutsLine := byLines(b) && n < len(rest) && rest[n] != '\n'
		if p.text.Len() > 0 && (room < leastPiece || cutsLine) {
			p.makeRoom()
			continue
		}
		line := b.LineAt(offset)
		if offset == 0 && b.Head != "" {
			line = b.Line
		}
		p.write(b, b.Head+strings.TrimRightFunc(rest[:n], unicode.IsSpace)+b.Tail, line)

		if byLines(b) {
			rest = strings.TrimLeft(rest[n:], "\n")
		} else {
			rest = strings.TrimLeftFunc(rest[n:], unicode.IsSpace)
		}
		offset = len(b.Body) - len(rest)
		if rest != "" {
			p.flush()
		}
	}
}

// leastPiece is the room, in tokens, in which any one character fits.
const leastPiece = 4

func byLines(b *blocks.Block) bool { return b.Kind == blocks.Code || b.Kind == blocks.Table }

// pieceOf returns the length of the next piece of rest, a part of b's body. Code
// and tables are cut between lines unless one line is too long.
func pieceOf(b *blocks.Block, rest string, tokens int) int {
	count := estimator(seawall.EstimateTokens)
	if byLines(b) {
		size := count.fitting(rest, tokens)
		if size == len(rest) {
			return size
		}
		if end := strings.LastIndexByte(rest[:size+1], '\n'); end > 0 {
			return end
		}
	}
	return count.firstPiece(rest, tokens)
}
