package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/textfile"
)

// PromptColumn is the name of the one column of rows that are bare text.
const PromptColumn = "prompt"

// JSONLinesAdvice says how to write JSON Lines, for error messages.
const JSONLinesAdvice = `write one object a line, as {"id": 1, "prompt": "..."}`

// Field is a member of a JSON object.
type Field struct {
	Name  string
	Value jsontext.Value
}

// PlainLines returns a table in which each line that is not blank is a row.
func PlainLines(f *textfile.File) *Table {
	return fromLines(f, func(text []byte) ([]Field, error) {
		quoted, err := jsontext.AppendQuote(nil, text)
		return []Field{{PromptColumn, quoted}}, err
	})
}

// JSONLines returns the table in a file that has an object on each line.
func JSONLines(f *textfile.File) *Table { return fromLines(f, parseLine) }

func fromLines(f *textfile.File, parse func([]byte) ([]Field, error)) *Table {
	t := &Table{Path: f.Path, Unit: "line"}
	t.Rows = func(yield func(Row, error) bool) {
		for line, err := range f.Lines(maxRowBytes) {
			if err != nil {
				yield(Row{}, err)
				return
			}
			text := bytes.TrimSpace(line.Text)
			if len(text) == 0 {
				continue
			}
			fields, err := parse(text)
			if err != nil {
				err = t.Fault(line.Number, err)
			}
			if !yield(Row{Line: line.Number, Fields: fields}, err) {
				return
			}
		}
	}
	return t
}

func parseLine(text []byte) ([]Field, error) {
	if text[0] != '{' {
		return nil, fmt.Errorf("the line is not a JSON object; %s", JSONLinesAdvice)
	}
	fields, err := Fields(text)
	if err == nil {
		return fields, nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("the JSON is broken at byte %d: %w; correct it, with one object on the line", syntax.ByteOffset+1, syntax.Err)
	}
	return nil, errors.New(`the JSON is cut short; keep each row on one line, and write a line break in a text as \n`)
}

// Fields returns the members of a JSON object, in order. The result is not nil.
func Fields(object []byte) ([]Field, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object))
	open, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if open.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	fields := []Field{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		fields = append(fields, Field{name, value.Clone()})
	}
	return fields, readLast(decoder)
}

// readLast reads the bracket that closes the top-level value, and checks that
// nothing follows.
func readLast(decoder *jsontext.Decoder) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	end := decoder.InputOffset()
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return &jsontext.SyntacticError{ByteOffset: end, Err: errors.New("more follows the end of the value")}
	}
	return nil
}

// JSONArray returns the table in a file that is an array of objects, or of texts.
func JSONArray(f *textfile.File) *Table {
	t := &Table{Path: f.Path, Unit: "item"}
	t.Rows = func(yield func(Row, error) bool) {
		text, check := f.Text(maxRowBytes)
		source := &boundedReader{r: text, left: maxRowBytes}
		// check finds invalid UTF-8, and has the better advice.
		decoder := jsontext.NewDecoder(source, jsontext.AllowInvalidUTF8(true))
		_, err := decoder.ReadToken()
		n := 1
		for ; err == nil && decoder.PeekKind() != ']'; n++ {
			source.left = maxRowBytes
			var item jsontext.Value
			item, err = decoder.ReadValue()
			if err != nil {
				break
			}
			if err := check(item); err != nil {
				yield(Row{}, t.Fault(n, err))
				return
			}
			fields, err := parseItem(item)
			if err != nil {
				err = t.Fault(n, err)
			}
			if !yield(Row{Line: n, Fields: fields}, err) {
				return
			}
		}
		if err == nil {
			err = readLast(decoder)
		}
		if err != nil {
			yield(Row{}, t.Fault(n, fmt.Errorf("the JSON is broken or cut short: %w; correct it", err)))
		}
	}
	return t
}

func parseItem(item jsontext.Value) ([]Field, error) {
	switch item.Kind() {
	case '{':
		return Fields(item)
	case '"':
		return []Field{{PromptColumn, item.Clone()}}, nil
	}
	return nil, errors.New(`the item is neither an object nor a text; write each row as {"id": 1, "prompt": "..."}`)
}

// boundedReader keeps one item of an array from taking all memory.
type boundedReader struct {
	r    io.Reader
	left int
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, fmt.Errorf("the item is over the limit of %d bytes", maxRowBytes)
	}
	n, err := b.r.Read(p)
	b.left -= n
	return n, err
}

// WithColumns returns a table of JSON rows with its Columns, Len and Cells. It reads
// the whole file: the columns are the names that any row has, in the order in which
// they first appear. Faulty rows are left for Rows to report, unless a column that
// is needed is missing.
func WithColumns(ctx context.Context, rows *Table, need []string) (*Table, error) {
	t := &Table{Path: rows.Path, Unit: rows.Unit}
	positions := map[string]int{}
	var firstFault error
	for row, err := range rows.Rows {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		firstFault = cmp.Or(firstFault, err)
		t.Len++
		for _, field := range row.Fields {
			if _, known := positions[field.Name]; !known {
				positions[field.Name] = len(t.Columns)
				t.Columns = append(t.Columns, strings.TrimSpace(field.Name))
			}
		}
		if len(t.Columns) > MaxColumns {
			return nil, t.Fault(row.Line, fmt.Errorf("the rows have over %d different fields; remove those that are not needed", MaxColumns))
		}
	}
	if t.Len == 0 {
		return nil, fmt.Errorf("%s is empty; add rows", t.Path)
	}
	if name, missing := firstMissing(t.Columns, need); missing {
		return nil, cmp.Or(firstFault, fmt.Errorf("%s: %w", t.Path, noColumn(name, t.Columns)))
	}

	t.Rows = func(yield func(Row, error) bool) {
		for row, err := range rows.Rows {
			row.Cells = make([]Cell, len(t.Columns))
			for _, field := range row.Fields {
				if i, known := positions[field.Name]; known {
					row.Cells[i] = JSONCell(field.Value)
				}
			}
			if !yield(row, err) {
				return
			}
		}
	}
	return t, nil
}
