// Package table reads and writes rows with named columns, one row at a time: CSV and
// TSV as spreadsheets save them, JSON Lines, JSON arrays and plain lines.
//
// The reader is told which columns the job needs, and takes for the header the
// first row that has them all. That also settles the delimiter and the sheet, with
// no guess from the look of the data. What stays ambiguous is an error that names
// the command's flag for it.
package table

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"
)

const (
	// maxRowBytes bounds a line, a record or an item.
	maxRowBytes = 64 << 20
	// MaxColumns is the most that Excel has.
	MaxColumns = 16_384
)

// Cell is one value of a row.
type Cell struct {
	// Text is the value as a spreadsheet shows it.
	Text string
	// JSON is the value as it was written, if it came from JSON.
	JSON jsontext.Value
}

// JSONCell returns the cell for a valid JSON value. Its text is empty for null.
func JSONCell(v jsontext.Value) Cell {
	switch v.Kind() {
	case 'n':
		return Cell{JSON: v}
	case '"':
		text, _ := jsontext.AppendUnquote(nil, v) // v is valid
		return Cell{Text: string(text), JSON: v}
	}
	compact := v.Clone()
	_ = compact.Compact() // v is valid
	return Cell{Text: string(compact), JSON: compact}
}

// Clean returns the cell's text without what differs between ways of saving it:
// space around it, the kind of line break, and the Unicode form of accents.
func (c Cell) Clean() string {
	return norm.NFC.String(strings.ReplaceAll(strings.TrimSpace(c.Text), "\r\n", "\n"))
}

// Row is a row that is not empty. The caller owns it.
type Row struct {
	// Line is where the row begins, from 1, counted in its table's Unit.
	Line int
	// Cells has one for each of the table's Columns.
	Cells []Cell
	// Fields are those of a row that came from JSON, or else nil.
	Fields []Field
}

// Table is a file's rows.
type Table struct {
	Path string
	// Unit is what a row's Line counts: "line", "row" or "item".
	Unit string
	// Columns and Len are not set for JSON until [WithColumns]. A name may be empty,
	// or repeat.
	Columns []string
	Len     int
	// Notes are what is no fault but may be a surprise.
	Notes []string
	// Rows reads the file from its start each time. It goes on after a faulty row if
	// it can.
	Rows iter.Seq2[Row, error]
}

// Fault returns err with the file's name and the place in it.
func (t *Table) Fault(line int, err error) error {
	return fmt.Errorf("%s: %s %d: %w", t.Path, t.Unit, line, err)
}

// Has reports whether any column has that name, as Column would find it.
func (t *Table) Has(name string) bool { return len(named(t.Columns, name)) > 0 }

// Column returns the position of the column with that name. Space around a name
// does not count, nor does its case unless that tells two columns apart.
func (t *Table) Column(name string) (int, error) {
	found := named(t.Columns, name)
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("%s: %w", t.Path, noColumn(name, t.Columns))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%s: columns %d and %d are both named %q; rename one", t.Path, found[0]+1, found[1]+1, name)
}

func named(columns []string, name string) []int {
	name = plainName(name)
	var exact, folded []int
	for i, column := range columns {
		column = plainName(column)
		switch {
		case column == name:
			exact = append(exact, i)
		case strings.EqualFold(column, name):
			folded = append(folded, i)
		}
	}
	if exact != nil {
		return exact
	}
	return folded
}

// plainName makes one space of each run of any, since a header may be wrapped or
// hold a no-break space.
func plainName(name string) string {
	return norm.NFC.String(strings.Join(strings.Fields(name), " "))
}

// MissingColumnError says that a table lacks a column that the job needs.
type MissingColumnError struct {
	Name    string
	Columns []string
}

func noColumn(name string, columns []string) error { return &MissingColumnError{name, columns} }

func (e *MissingColumnError) Error() string {
	const maxListed = 100
	var names []string
	for _, column := range e.Columns {
		if name := plainName(column); name != "" {
			names = append(names, strconv.Quote(fmt.Sprintf("%.60s", name)))
		}
	}
	if len(names) > maxListed {
		names = append(names[:maxListed], "and more")
	}
	return fmt.Sprintf("no column is named %q; the columns are %s", e.Name, strings.Join(names, ", "))
}

// firstMissing returns the first of names that no column has.
func firstMissing(columns, names []string) (name string, missing bool) {
	for _, name := range names {
		if len(named(columns, name)) == 0 {
			return name, true
		}
	}
	return "", false
}
