package table

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Writer writes a table's rows. Each row has a cell for each column.
type Writer interface {
	Write(cells []Cell) error
	// Close finishes the table. It does not close what the table is written to.
	Close() error
}

var plainNumber = regexp.MustCompile(`^-?[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?%?$`)

type delimitedWriter struct {
	csv    *csv.Writer
	record []string
}

// NewDelimitedWriter writes CSV or TSV for a spreadsheet to open. It begins with a
// byte-order mark, without which Excel does not read UTF-8. Text that a spreadsheet
// would run as a formula gets an apostrophe before it.
func NewDelimitedWriter(w io.Writer, delimiter rune, columns []string) (Writer, error) {
	if _, err := io.WriteString(w, "\ufeff"); err != nil {
		return nil, err
	}
	d := &delimitedWriter{csv: csv.NewWriter(w)}
	d.csv.Comma = delimiter
	return d, d.Write(TextCells(columns))
}

// TextCells returns a cell for each text.
func TextCells(texts []string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

func (d *delimitedWriter) Write(cells []Cell) error {
	d.record = d.record[:0]
	for _, cell := range cells {
		text := cell.Text
		if looksLikeFormula(text) {
			text = "'" + text
		}
		d.record = append(d.record, text)
	}
	return d.csv.Write(d.record)
}

// looksLikeFormula looks past white space, which some spreadsheets drop on import.
func looksLikeFormula(text string) bool {
	text = strings.TrimSpace(text)
	return text != "" && strings.ContainsRune("=+-@", rune(text[0])) && !plainNumber.MatchString(text)
}

func (d *delimitedWriter) Close() error {
	d.csv.Flush()
	return d.csv.Error()
}

type jsonWriter struct {
	w     io.Writer
	names []jsontext.Value
	rows  int
	line  []byte
}

// NewJSONWriter writes an array of objects, one a line. A cell that came from JSON
// keeps its type, and any other is a string.
func NewJSONWriter(w io.Writer, columns []string) (Writer, error) {
	j := &jsonWriter{w: w}
	var taken Names
	for i, name := range columns {
		if name == "" {
			name = fmt.Sprintf("column_%d", i+1)
		}
		quoted, _ := jsontext.AppendQuote(nil, taken.Add(name)) // it replaces what is not UTF-8
		j.names = append(j.names, quoted)
	}
	_, err := io.WriteString(w, "[")
	return j, err
}

func (j *jsonWriter) Write(cells []Cell) error {
	line := j.line[:0]
	if j.rows > 0 {
		line = append(line, ',')
	}
	line = append(line, "\n{"...)
	for i, cell := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(line, j.names[i]...)
		line = append(line, ':')
		if cell.JSON != nil {
			line = append(line, cell.JSON...)
		} else {
			line, _ = jsontext.AppendQuote(line, cell.Text) // it replaces what is not UTF-8
		}
	}
	line = append(line, '}')
	j.line = line
	j.rows++
	_, err := j.w.Write(line)
	return err
}

func (j *jsonWriter) Close() error {
	_, err := io.WriteString(j.w, "\n]\n")
	return err
}

// Names is a set of column names. The zero value is empty.
type Names struct{ taken map[string]bool }

// Add adds name and returns it, with _2, _3 and so on after it if it is taken.
func (n *Names) Add(name string) string {
	if n.taken == nil {
		n.taken = map[string]bool{}
	}
	unique := name
	for i := 2; n.taken[unique]; i++ {
		unique = fmt.Sprintf("%s_%d", name, i)
	}
	n.taken[unique] = true
	return unique
}
