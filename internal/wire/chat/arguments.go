package chat

import (
	"errors"
	"hash/maphash"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
)

// maxUndecided is how many fragments may fit both readings of a call's arguments.
// Arguments that still do after that are taken to be split.
const maxUndecided = 8

var argumentSeed = maphash.MakeSeed()

// arguments follows the JSON of one streamed tool call. Most servers split it, and
// some restate in each event all that there is so far. A fragment that begins with
// everything before it can be either: `{"a":` then `{"a":1}` may go on to
// `{"a":{"a":1}}`. Such fragments are held back until only one reading is JSON.
type arguments struct {
	// The text that has been passed on, of which only a digest is kept.
	nesting
	size int
	sum  maphash.Hash

	placeholder bool // there has been only "{}", which some send before the real text
	restates    bool // the server is known to restate

	// While both readings are possible, the whole text under each.
	undecided        int
	joined, restated string
}

// add takes a fragment, and returns the text to pass on.
func (a *arguments) add(fragment string) string {
	switch {
	case fragment == "":
		return ""
	case fragment == "{}" && !a.begun:
		a.placeholder = true
		return ""
	case a.undecided > 0:
		if !strings.HasPrefix(fragment, a.restated) {
			return a.pass((a.joined + fragment)[a.size:])
		}
		a.joined += fragment
	case !a.repeatedBy(fragment):
		return a.pass(fragment)
	case a.restates:
		return a.pass(fragment[a.size:])
	default:
		a.joined = fragment[:a.size] + fragment
	}
	a.restated = fragment
	a.undecided++
	if !beginsJSON(a.joined) {
		a.restates = true
		return a.pass(a.restated[a.size:])
	}
	if a.undecided == maxUndecided {
		return a.pass(a.joined[a.size:])
	}
	return ""
}

// flush returns what is held back, once no more fragments will come.
func (a *arguments) flush() string {
	switch {
	case a.undecided == 0 && a.placeholder && !a.begun:
		return a.pass("{}")
	case a.undecided == 0:
		return ""
	case isJSON(a.restated):
		return a.pass(a.restated[a.size:])
	}
	return a.pass(a.joined[a.size:])
}

func (a *arguments) pass(text string) string {
	if a.size == 0 {
		a.sum.SetSeed(argumentSeed)
	}
	a.undecided = 0
	a.joined = ""
	a.restated = ""
	a.scan(text)
	a.size += len(text)
	_, _ = a.sum.WriteString(text) // it cannot fail
	return text
}

// repeatedBy reports whether fragment begins with all that has been passed on.
func (a *arguments) repeatedBy(fragment string) bool {
	return a.begun && len(fragment) >= a.size && maphash.String(argumentSeed, fragment[:a.size]) == a.sum.Sum64()
}

// whole reports whether the arguments could end here.
func (a *arguments) whole() bool {
	switch {
	case a.undecided > 0:
		return isJSON(a.restated) || isJSON(a.joined)
	case a.begun:
		return !a.open()
	}
	return a.placeholder
}

func isJSON(text string) bool { return jsontext.Value(text).IsValid(dialect.Lenient) }

// beginsJSON reports whether text is one JSON value, or the start of one.
func beginsJSON(text string) bool {
	_, err := jsontext.NewDecoder(strings.NewReader(text), dialect.Lenient).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF) || isJSON(text)
}
