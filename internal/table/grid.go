package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// sampleRecords is how many records, not counting empty ones, are searched for the header.
const sampleRecords = 50

// Record is one row of a Grid.
type Record struct {
	Line  int
	Cells []string
}

// filled counts the cells that are not empty.
func (r Record) filled() (n int) {
	for _, cell := range r.Cells {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}

// width counts the cells up to the last that is not empty.
func (r Record) width() int {
	n := len(r.Cells)
	for n > 0 && strings.TrimSpace(r.Cells[n-1]) == "" {
		n--
	}
	return n
}

// Grid is cells in rows, among which the header is not known yet: a sheet, or a
// text file read with one delimiter. An error is its last element.
type Grid iter.Seq2[Record, error]

// Layout says how to find a table in a file.
type Layout struct {
	// Need names the columns that the header must have. It must not be empty.
	Need []string
	// HeaderRow is the header's line or row, from 1, or zero to find it.
	HeaderRow int
	// Delimiter is that of a text file, or zero to find it.
	Delimiter rune
}

// fits reports whether r has every column needed.
func (l Layout) fits(r Record) bool {
	_, missing := firstMissing(r.Cells, l.Need)
	return !missing
}

// sample is the start of a grid.
type sample struct {
	records []Record // none is empty
	err     error    // that ended it early
}

// takeSample begins at the line from.
func takeSample(grid Grid, from int) (s sample) {
	for record, err := range grid {
		if err != nil {
			s.err = err
			break
		}
		if record.Line < from || record.width() == 0 {
			continue
		}
		s.records = append(s.records, record)
		if len(s.records) == sampleRecords {
			break
		}
	}
	return s
}

// likelyHeader returns the first record that is as wide as most are. It is for
// error messages, when no record has the columns that are needed.
func (s sample) likelyHeader() Record {
	if len(s.records) == 0 {
		return Record{}
	}
	widths := make([]int, len(s.records))
	for i, r := range s.records {
		widths[i] = r.width()
	}
	slices.Sort(widths)
	median := widths[len(widths)/2]
	return s.records[slices.IndexFunc(s.records, func(r Record) bool { return r.width() >= median })]
}

// header returns the first record that has every column needed.
func (s sample) header(t *Table, layout Layout) (Record, error) {
	i := slices.IndexFunc(s.records, layout.fits)
	switch {
	case i < 0 && s.err != nil:
		return Record{}, s.err
	case len(s.records) == 0 && layout.HeaderRow > 0:
		return Record{}, fmt.Errorf("%s has nothing from %s %d on; correct -header-row", t.Path, t.Unit, layout.HeaderRow)
	case len(s.records) == 0:
		return Record{}, fmt.Errorf("%s is empty; it needs a row of column names, and rows below that", t.Path)
	case layout.HeaderRow > 0 && i == 0 && s.records[0].Line == layout.HeaderRow:
		return s.records[0], nil
	case layout.HeaderRow > 0 && s.records[0].Line != layout.HeaderRow:
		return Record{}, t.Fault(layout.HeaderRow, errors.New("no row of column names begins here; correct -header-row"))
	case layout.HeaderRow > 0:
		return Record{}, t.missing(s.records[0], layout, "")
	case i < 0:
		return Record{}, t.missing(s.likelyHeader(), layout, "")
	}

	// A name can also be a value in the data, or a word in the title.
	header := s.records[i]
	for _, above := range s.records[:i] {
		setApart := above.filled() <= 2 && s.records[i-1].Line < header.Line-1
		if above.filled() >= header.width() && !setApart {
			hint := fmt.Sprintf(". If the header is %s %d, give -header-row %[2]d", t.Unit, header.Line)
			return Record{}, t.missing(above, layout, hint)
		}
	}
	for _, below := range s.records[i+1:] {
		if below.filled() > header.width() && layout.fits(below) {
			return Record{}, fmt.Errorf("%s: the header could be %s %d or %d; say which with -header-row", t.Path, t.Unit, header.Line, below.Line)
		}
	}
	return header, nil
}

func (t *Table) missing(header Record, layout Layout, hint string) error {
	name, _ := firstMissing(header.Cells, layout.Need)
	return t.Fault(header.Line, fmt.Errorf("%w%s", noColumn(name, header.Cells), hint))
}

// Sheet is one of a workbook's.
type Sheet struct {
	Name string
	Grid Grid
}

// FromSheets returns the table in the one sheet that has the columns needed.
func FromSheets(ctx context.Context, path string, sheets []Sheet, layout Layout) (*Table, error) {
	var (
		t      *Table
		grid   Grid
		header Record
		fits   []string
		misses []error
	)
	for _, sheet := range sheets {
		candidate := &Table{Path: fmt.Sprintf("%s, sheet %q", path, sheet.Name), Unit: "row"}
		found, err := takeSample(sheet.Grid, layout.HeaderRow).header(candidate, layout)
		if err != nil {
			misses = append(misses, err)
			continue
		}
		t = candidate
		grid = sheet.Grid
		header = found
		fits = append(fits, sheet.Name)
	}
	if len(fits) == 0 {
		return nil, errors.Join(misses...)
	}
	if len(fits) > 1 {
		return nil, fmt.Errorf("%s: the sheets %q all have the columns; choose one with -sheet", path, fits)
	}
	if len(sheets) > 1 {
		t.note("reading the sheet %q, the only one that has the columns", fits[0])
	}
	return t, t.load(ctx, grid, header, false)
}

var totalLabel = regexp.MustCompile(`(?i)^\s*((grand |sub)?totals?|sum|合计|总计|合計|總計)[:：]?\s*$`)

// load reads the whole grid once, to check it and to count its rows and columns.
// In a delimited file, rows of another length than the header are a sign of damage.
func (t *Table) load(ctx context.Context, grid Grid, header Record, delimited bool) error {
	width := header.width()
	var titles, repeats, short, firstShort int
	var last Record
	for record, err := range grid {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case record.width() == 0 || record.Line == header.Line:
			continue
		case record.Line < header.Line && delimited && strings.HasPrefix(record.Cells[0], "```"):
			return t.Fault(record.Line, errors.New("the table is inside a code fence; delete this line and the one that closes it"))
		case record.Line < header.Line:
			titles++
			continue
		case repeatsHeader(record, header):
			repeats++
			continue
		case delimited && record.width() > len(header.Cells):
			return t.Fault(record.Line, fmt.Errorf("the row has %d cells and the header %d; put quotes around a text that holds "+
				"the delimiter, or if the file has another delimiter, give it with -delimiter", record.width(), len(header.Cells)))
		case delimited && len(record.Cells) < header.width():
			if short == 0 {
				firstShort = record.Line
			}
			short++
		}
		width = max(width, record.width())
		last = record
		t.Len++
	}
	if t.Len == 0 {
		return t.Fault(header.Line, errors.New("there is no row below the header; add rows"))
	}
	if width > MaxColumns {
		return fmt.Errorf("%s has over %d columns; remove those that are not needed", t.Path, MaxColumns)
	}

	if titles > 0 {
		t.note("the header is %s %d, and what is above it is left out", t.Unit, header.Line)
	}
	if repeats > 0 {
		t.note("rows that repeat the header are left out: %d", repeats)
	}
	if short > 0 {
		t.note("rows with fewer cells than the header: %d, the first on line %d; a line break inside a text needs quotes around it", short, firstShort)
	}
	if slices.ContainsFunc(last.Cells[:min(len(last.Cells), 2)], totalLabel.MatchString) {
		t.note("%s %d looks like a row of totals, and is treated like any other; delete it if it is not data", t.Unit, last.Line)
	}
	t.Columns = make([]string, width)
	for i := range min(width, len(header.Cells)) {
		t.Columns[i] = strings.TrimSpace(header.Cells[i])
	}
	t.Rows = dataRows(grid, header, width)
	return nil
}

// repeatsHeader finds the second header of files that were joined. With one column
// it could as well be a value.
func repeatsHeader(r, header Record) bool {
	return header.filled() > 1 && slices.Equal(r.Cells, header.Cells)
}

func dataRows(grid Grid, header Record, width int) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for record, err := range grid {
			if err != nil {
				yield(Row{}, err)
				return
			}
			if record.Line <= header.Line || record.width() == 0 || repeatsHeader(record, header) {
				continue
			}
			cells := make([]Cell, width)
			for i := range min(width, len(record.Cells)) {
				cells[i].Text = record.Cells[i]
			}
			if !yield(Row{Line: record.Line, Cells: cells}, nil) {
				return
			}
		}
	}
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}
