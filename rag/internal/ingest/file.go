package ingest

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/seawall-go/seawall/rag/internal/blocks"
)

// A Format is a markup language.
type Format string

// The formats. Plain text is read as Markdown.
const (
	Markdown Format = "Markdown"
	MDX      Format = "MDX"
	HTML     Format = "HTML"
)

// A File is where a document came from. Its content has the lines and anchors
// that the document's text has lost.
type File struct {
	Name    string // without folder or extension
	Format  Format
	Content string

	// Title and Text are what was made of Content. Once the caller has changed the
	// document's text, the file no longer describes it.
	Title, Text string
}

// NewFile finds the title and the text in a file's content. The title is the given
// one, or that of the content, or the name. Without a title or any text of its own
// the file is empty, and both stay "".
func NewFile(name string, format Format, content, title string) (File, error) {
	f := File{Name: name, Format: format, Content: content}
	if format == HTML {
		page, err := blocks.HTML(content)
		if err != nil {
			return File{}, err
		}
		f.Title = Clip(page.Title, maxTitle)
		f.Text = blocks.Join(page.Blocks)
		if f.Title == "" && len(page.Blocks) > 0 && page.Blocks[0].Level == 1 {
			f.Title = page.Blocks[0].Name
		}
	} else {
		_, end := blocks.FrontMatter(content)
		f.Title, f.Text = cutTitle(title, content[end:])
	}
	if f.Text != "" {
		f.Title = cmp.Or(f.Title, name)
	}
	return f, nil
}

var titleHeading = regexp.MustCompile(`\A\s*#[\pZ\t]+(\S.{0,200}?)(?:[ \t]+#+)?[ \t]*(?:\n|\z)`)

// cutTitle takes the "# " heading that text starts with for its title, unless it
// already has another.
func cutTitle(title, text string) (string, string) {
	if m := titleHeading.FindStringSubmatch(text); m != nil && (title == "" || title == m[1]) {
		title = m[1]
		text = text[len(m[0]):]
	}
	return title, strings.TrimSpace(text)
}

func (s Source) fromFile() bool { return s.File.Content != "" && s.File.Text == s.Text }

var htmlPage = regexp.MustCompile(`(?i)\A[\s\x{feff}]*(?:<\?xml[^>]*>\s*|<!--[^>]*-->\s*)*<(?:!doctype\s+html|html|body)[\s>]`)

// firstLine returns the line on which the text of s starts.
func (s Source) firstLine() int {
	content := normalize(s.Text)
	if s.fromFile() && s.File.Format != HTML {
		content = s.File.Content
	}
	start := strings.LastIndex(content, strings.TrimSpace(normalize(s.Text)))
	return 1 + strings.Count(content[:max(start, 0)], "\n")
}

// parse returns the blocks of s.
func (s Source) parse() []blocks.Block {
	content := s.File.Content
	if !s.fromFile() {
		content = normalize(s.Text)
	}
	if (s.fromFile() && s.File.Format == HTML) || htmlPage.MatchString(content) {
		if page, err := blocks.HTML(content); err == nil { // else Markdown keeps it as it is written
			return page.Blocks
		}
	}
	read := blocks.Markdown
	if s.File.Format == MDX {
		read = blocks.MDX
	}
	if !s.fromFile() {
		return read(content)
	}

	// The front matter has become metadata, and the first heading may have become
	// the title. That heading is still on the path, but in no passage.
	_, end := blocks.FrontMatter(content)
	list := read(strings.Repeat("\n", strings.Count(content[:end], "\n")) + content[end:])
	if len(list) > 0 && list[0].Kind == blocks.Heading && (s.Text == "" || list[0].Line < s.firstLine()) {
		list[0].Body = ""
	}
	return list
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", " ")

// normalize ends every line with "\n", and drops NUL, which PostgreSQL cannot store.
func normalize(text string) string {
	if !strings.Contains(text, "\r") && !strings.Contains(text, "\x00") {
		return text
	}
	return lineEnds.Replace(text)
}
