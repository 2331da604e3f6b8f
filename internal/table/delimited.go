package table

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/seawall-go/seawall/internal/textfile"
)

// Delimited returns the table in a CSV or TSV file.
func Delimited(ctx context.Context, f *textfile.File, layout Layout) (*Table, error) {
	t := &Table{Path: f.Path, Unit: "line"}
	var best *reading
	for _, delimiter := range delimiters(f, layout) {
		r := &reading{grid: records(f, delimiter)}
		r.sample = takeSample(r.grid, layout.HeaderRow)
		r.header, r.err = r.sample.header(t, layout)
		if best == nil || slices.Compare(r.rank(layout), best.rank(layout)) > 0 {
			best = r
		}
	}
	if best.err != nil {
		return nil, best.err
	}
	return t, t.load(ctx, best.grid, best.header, true)
}

// reading is what one delimiter makes of a file.
type reading struct {
	grid   Grid
	sample sample
	header Record
	err    error
}

// rank prefers a reading that has the columns needed, even if its header is in doubt,
// then more columns, and then rows that fit. The last decides for a file of one column.
func (r *reading) rank(layout Layout) []int {
	if r.err != nil && slices.ContainsFunc(r.sample.records, layout.fits) {
		return []int{1, r.sample.likelyHeader().width()}
	}
	if r.err != nil {
		return []int{0, r.sample.likelyHeader().width()}
	}
	misfits := 0
	if r.sample.err != nil {
		misfits = sampleRecords
	}
	for _, record := range r.sample.records {
		if record.width() > len(r.header.Cells) {
			misfits++
		}
	}
	return []int{1, len(r.header.Cells), -misfits}
}

// separatorLine is a first line that tells Excel the delimiter.
var separatorLine = regexp.MustCompile(`(?i)^"?sep=([[:punct:]\t])"?$`)

// delimiters returns those to try, the likeliest first.
func delimiters(f *textfile.File, layout Layout) []rune {
	if layout.Delimiter != 0 {
		return []rune{layout.Delimiter}
	}
	first, _ := firstLine(f) // reading the records reports the error
	if m := separatorLine.FindSubmatch(first.Text); m != nil {
		return []rune{rune(m[1][0])}
	}
	if strings.EqualFold(filepath.Ext(f.Path), ".csv") {
		return []rune{',', ';', '\t', '|'}
	}
	return []rune{'\t', ',', ';', '|'}
}

var errQuotes = errors.New(`a cell that begins with a quote does not end with one; close it, and write a quote inside it as ""`)

// records reads the file with encoding/csv. It allows a quote inside a cell that is
// not quoted, as in 5" disk, but not a quoted cell that is left open: that would
// swallow the rows after it.
func records(f *textfile.File, delimiter rune) Grid {
	return func(yield func(Record, error) bool) {
		next, stop := iter.Pull2(f.Lines(maxRowBytes))
		defer stop()
		source := &recordSource{path: f.Path, next: next}
		reader := csv.NewReader(source)
		reader.Comma = delimiter
		reader.FieldsPerRecord = -1
		reader.LazyQuotes = true
		reader.TrimLeadingSpace = !unicode.IsSpace(delimiter)
		for {
			source.text = source.text[:0]
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil && !recheck(cells, strings.TrimSuffix(string(source.text), "\n"), delimiter) {
				err = &textfile.Error{Path: f.Path, Line: source.line, Err: errQuotes}
			}
			if err != nil {
				yield(Record{}, err)
				return
			}
			if !yield(Record{source.line, cells}, nil) {
				return
			}
		}
	}
}

// recordSource gives a csv.Reader one line at a time, and so knows the text of the
// record that is being read.
type recordSource struct {
	path   string
	next   func() (textfile.Line, error, bool)
	line   int    // where the record begins
	text   []byte // of the record so far
	unread int    // bytes at the end of text
}

func (s *recordSource) Read(p []byte) (int, error) {
	for s.unread == 0 {
		line, err, ok := s.next()
		if !ok {
			return 0, io.EOF
		}
		if err != nil {
			return 0, err
		}
		if len(s.text) == 0 {
			if len(line.Text) == 0 || (line.Number == 1 && separatorLine.Match(line.Text)) {
				continue
			}
			s.line = line.Number
		}
		if len(s.text)+len(line.Text) > maxRowBytes {
			return 0, &textfile.Error{Path: s.path, Line: s.line, Err: fmt.Errorf("the row is over %d bytes, or %w", maxRowBytes, errQuotes)}
		}
		s.text = append(s.text, line.Text...)
		s.text = append(s.text, '\n')
		s.unread = len(line.Text) + 1
	}
	n := copy(p, s.text[len(s.text)-s.unread:])
	s.unread -= n
	return n, nil
}

// textFormula is how exports keep Excel from dropping leading zeros: ="007".
var textFormula = regexp.MustCompile(`^="([^"]*)"$`)

// recheck compares cells with the text that they were read from, and reports whether
// each quoted one is well formed. It gives the others back their leading space.
func recheck(cells []string, text string, delimiter rune) bool {
	separator := string(delimiter)
	for i, cell := range cells {
		start := text
		if !unicode.IsSpace(delimiter) {
			start = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if strings.HasPrefix(start, `"`) {
			rest, closed := strings.CutPrefix(start, `"`+strings.ReplaceAll(cell, `"`, `""`)+`"`)
			if !closed {
				return false
			}
			text = strings.TrimPrefix(rest, separator)
		} else {
			cells[i], text, _ = strings.Cut(text, separator)
		}
		if strings.HasPrefix(cell, `="`) {
			cells[i] = textFormula.ReplaceAllString(cell, "$1")
		}
	}
	return true
}
