package answer

import (
	"strings"
	"unicode"
)

// thinkTags are the tags between which models write their reasoning when the
// server does not move it to a field of its own.
var thinkTags = []struct{ open, close string }{
	{"<think>", "</think>"},
	{"<thinking>", "</thinking>"},
	{"<thought>", "</thought>"},
	{"[THINK]", "[/THINK]"},
}

// maxLeadingSpace bounds the white space that a ThinkFilter holds back.
const maxLeadingSpace = 1024

// Empty reports whether a message gives its reader nothing: no tool call, no
// refusal, and no text but white space and a leading <think> block. Reasoning
// in a field of its own does not count either, so it is not asked for.
func Empty(text, refusal string, toolCalls int) bool {
	return toolCalls == 0 && refusal == "" && strings.TrimSpace(StripThink(text)) == ""
}

// StripThink returns text without a leading <think> block and the white space
// around it. A block that is never closed takes all of the text. Text that
// begins in any other way is returned unchanged.
func StripThink(text string) string {
	var f ThinkFilter
	shown := f.Next(text)
	return shown + f.End()
}

// A ThinkFilter does what [StripThink] does to a text that arrives in pieces,
// wherever they are split. The zero value is ready for the first piece.
type ThinkFilter struct {
	state    thinkState
	closeTag string
	held     string // what may yet turn out to be a part of a tag
}

type thinkState int

const (
	beforeBlock thinkState = iota
	inBlock
	afterBlock
	inAnswer
)

// Next takes the next piece and returns the text to show now, which may be empty.
func (f *ThinkFilter) Next(piece string) string {
	text := f.held + piece
	f.held = ""
	if f.state == beforeBlock {
		text = f.findOpenTag(text)
	}
	if f.state == inBlock {
		text = f.findCloseTag(text)
	}
	if f.state == afterBlock {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		if text != "" {
			f.state = inAnswer
		}
	}
	return text
}

// End returns the text that was held back and proved to be no tag, such as an
// answer that is only "<". Call it after the last piece.
func (f *ThinkFilter) End() string {
	held := f.held
	f.held = ""
	if f.state != beforeBlock {
		return ""
	}
	return held
}

// findOpenTag returns what follows the opening tag, all of a text that has none,
// or nothing while it is too early to tell.
func (f *ThinkFilter) findOpenTag(text string) string {
	start := strings.TrimLeftFunc(text, unicode.IsSpace)
	if len(text)-len(start) <= maxLeadingSpace {
		for _, tag := range thinkTags {
			if strings.HasPrefix(start, tag.open) {
				f.state = inBlock
				f.closeTag = tag.close
				return start[len(tag.open):]
			}
			if strings.HasPrefix(tag.open, start) {
				f.held = text
				return ""
			}
		}
	}
	f.state = inAnswer
	return text
}

// findCloseTag returns what follows the closing tag, or nothing before it.
func (f *ThinkFilter) findCloseTag(text string) string {
	_, rest, found := strings.Cut(text, f.closeTag)
	if found {
		f.state = afterBlock
		return rest
	}
	f.held = text[max(len(text)-len(f.closeTag), 0):]
	return ""
}
