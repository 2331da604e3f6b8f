package wire

import (
	"slices"
	"unicode/utf8"
)

// A Layout records the blocks of one turn of Messages or Responses as they are
// decoded, so that the turn can go back in the same order.
type Layout struct {
	// Blocks is for the decoder to fill.
	Blocks []Block
	// Custom has the ids of the calls to custom tools.
	Custom []string
	calls  []string
}

// AddCall returns the start of the next tool call. It replaces an id that is missing
// or that the turn has used.
func (l *Layout) AddCall(id, name string) ToolDelta {
	if id == "" || slices.Contains(l.calls, id) {
		id = NewCallID()
	}
	l.calls = append(l.calls, id)
	return ToolDelta{Index: len(l.calls) - 1, ID: id, Name: name}
}

// HasCalls reports whether the turn has a tool call.
func (l *Layout) HasCalls() bool { return len(l.calls) > 0 }

// Private returns what must be kept of the turn, or nil if its text says it all.
func (l *Layout) Private(protocol string, from Target) *Private {
	special := func(b Block) bool { return b.Native != nil || b.Fields != nil }
	switch {
	case slices.ContainsFunc(l.Blocks, special):
		return &Private{Origin: from.Origin, Model: from.Model, Custom: l.Custom, Protocol: protocol, Blocks: l.Blocks}
	case l.HasCalls():
		return &Private{Origin: from.Origin, Custom: l.Custom}
	}
	return nil
}

// A Piece is one block of an assistant's turn, ready to be sent. It is native, a
// tool call or else text.
type Piece struct {
	Native JSON
	Call   *ToolCall
	Text   string
	// Fields is an object of what else goes with the call or the text, or nil.
	Fields JSON
}

// AppendPieces appends the content and the tool calls of an assistant's turn. If the
// turn came from the same protocol, origin and model, they are in their first order
// among its native blocks. What the caller has changed since is sent as it is now.
func (m *Message) AppendPieces(pieces []Piece, protocol string, to Target) []Piece {
	var blocks []Block
	p := m.Private
	if p != nil && p.Protocol == protocol && p.Origin == to.Origin && p.Model == to.Model && !to.Quirks.Has(NoPrivate) {
		blocks = p.Blocks
	}
	text := m.Content
	unchanged := splits(text, blocks)
	calls := m.ToolCalls // those still to be placed
	for _, b := range blocks {
		switch {
		case b.Native != nil:
			pieces = append(pieces, Piece{Native: b.Native})
		case b.Call != "":
			if len(calls) > 0 && calls[0].ID == b.Call {
				pieces = append(pieces, Piece{Call: &calls[0], Fields: b.Fields})
				calls = calls[1:]
			}
		case unchanged:
			pieces = append(pieces, Piece{Text: text[:b.Text], Fields: b.Fields})
			text = text[b.Text:]
		case text != "":
			pieces = append(pieces, Piece{Text: text})
			text = ""
		}
	}
	if text != "" {
		pieces = append(pieces, Piece{Text: text})
	}
	if m.Content == "" && m.Refusal != "" {
		pieces = append(pieces, Piece{Text: m.Refusal})
	}
	for i := range calls {
		pieces = append(pieces, Piece{Call: &calls[i]})
	}
	return pieces
}

// splits reports whether the text blocks divide all of text, between characters.
func splits(text string, blocks []Block) bool {
	for _, b := range blocks {
		if b.Native != nil || b.Call != "" {
			continue
		}
		if b.Text < 0 || b.Text > len(text) {
			return false
		}
		text = text[b.Text:]
		if text != "" && !utf8.RuneStart(text[0]) {
			return false
		}
	}
	return text == ""
}
