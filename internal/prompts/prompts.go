// Package prompts makes a job's requests from the rows of a table: a chat from a
// template or from the row's own fields, or a text to embed. It gives each row its
// id and its fingerprint.
package prompts

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/table"
)

// ID says where rows get their ids. The zero value takes them from a column named
// custom_id or id, and numbers the rows that have none.
type ID struct {
	// Column names the column, in which no cell may be empty.
	Column string
	// Numbered numbers all rows, whatever their columns.
	Numbered bool
}

// idReader is an ID for one table.
type idReader struct {
	column   int // or -1
	required bool
}

func (id ID) reader(t *table.Table) (idReader, error) {
	if id.Numbered {
		return idReader{column: -1}, nil
	}
	if id.Column != "" {
		column, err := t.Column(id.Column)
		return idReader{column: column, required: true}, err
	}
	for _, name := range []string{"custom_id", "id"} {
		if t.Has(name) {
			column, err := t.Column(name)
			return idReader{column: column}, err
		}
	}
	return idReader{column: -1}, nil
}

const duplicateAdvice = `give each row its own id, name another column with -id, or number the rows with -id ""`

// read returns the id of the nth row.
func (r idReader) read(row table.Row, n int, notes *notes) (string, error) {
	if r.column < 0 {
		return numberedID(n), nil
	}
	cell := row.Cells[r.column]
	text := cell.Clean()
	switch {
	case text == "" && r.required:
		return "", errors.New("the id is empty; fill it in, or name another column with -id")
	case text == "":
		notes.addOnce("no id", fmt.Sprintf("rows with an empty id are numbered, the first as %q; delete those that are not data", numberedID(n)))
		return numberedID(n), nil
	case cell.JSON != nil:
		return jsonID(cell.JSON)
	}
	return text, nil
}

func numberedID(n int) string { return "row-" + strconv.Itoa(n) }

func jsonID(value jsontext.Value) (string, error) {
	if value.Kind() == '0' {
		// As written, since a float64 would round a long one; but tables turn 7 into 7.0.
		return strings.TrimSuffix(string(value), ".0"), nil
	}
	if id := unquote(value); id != "" {
		return id, nil
	}
	return "", errors.New("the id is empty, or neither text nor a number; correct it or leave it out")
}

// fingerprint covers all that an answer depends on. It is stored, so it goes by a
// standard form (RFC 8785, but with integers as written), not by how a request
// encodes itself, and must never change. The schema is nil or in that form already.
// It overwrites body.
func fingerprint(tag, id string, body, schema jsontext.Value) (uint64, error) {
	if err := canonicalize(&body); err != nil {
		return 0, err
	}
	h := sha256.New()
	_, _ = fmt.Fprintf(h, "%d:%s%d:%s", len(tag), tag, len(id), id) // a hash takes every write
	h.Write(body)
	h.Write(schema)
	return binary.BigEndian.Uint64(h.Sum(nil)), nil
}

func canonicalize(v *jsontext.Value) error {
	return v.Canonicalize(jsontext.CanonicalizeRawInts(false))
}

// nothingToAsk is the problem of a row whose cells for the prompt are all empty.
// Sending it would buy an answer that is made up.
func nothingToAsk(names []string) *checkpoint.Problem {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return &checkpoint.Problem{Code: "empty_input", Message: "the row is empty in " + strings.Join(quoted, " and ") + ", so it was not sent"}
}

const maxNotes = 10

// notes records what is no fault but may be a surprise. The zero value is empty.
type notes struct{ texts map[string]string }

func (n *notes) add(text string) { n.addOnce(text, text) }

// addOnce keeps only the first text on each subject.
func (n *notes) addOnce(subject, text string) {
	if n.texts == nil {
		n.texts = map[string]string{}
	}
	if len(n.texts) < maxNotes && n.texts[subject] == "" {
		n.texts[subject] = text
	}
}

func (n *notes) list() []string { return slices.Sorted(maps.Values(n.texts)) }
