package chat

import (
	"bytes"

	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/dialect"
)

const (
	choicesField = `"choices":`
	maxPreamble  = 1024
)

// A preamble is what a stream's events say before their choices: the id, the model
// and the like. It is half of a typical event and the same in each, so it is
// decoded once.
type preamble struct {
	text           []byte // of the last event, up to and including choicesField
	checked, inert bool
	rest           []byte
}

// strip returns the event without its preamble, if that repeats the last one and
// has nothing to act on. Otherwise it returns nil. The result is valid until the
// next call.
func (p *preamble) strip(event []byte) []byte {
	if len(p.text) == 0 || !bytes.HasPrefix(event, p.text) {
		p.text = p.text[:0]
		p.checked = false
		if i := bytes.Index(event[:min(len(event), maxPreamble)], []byte(choicesField)); i > 1 && event[i-1] != '\\' {
			p.text = append(p.text, event[:i+len(choicesField)]...)
		}
		return nil
	}
	if !p.checked {
		// One brace closes it only if choicesField is at the top level.
		var r replyJSON
		err := json.Unmarshal(append(bytes.Clone(p.text), "null}"...), &r, dialect.Lenient)
		p.checked = true
		p.inert = err == nil && !r.Failed() && !bool(r.Message || r.Msg) && r.Usage == nil && r.XGroq.Usage == nil
	}
	if !p.inert {
		return nil
	}
	p.rest = append(append(p.rest[:0], "{"+choicesField...), event[len(p.text):]...)
	return p.rest
}
