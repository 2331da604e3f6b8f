package xlsx

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/xuri/excelize/v2"

	"github.com/seawall-go/seawall/internal/table"
)

const (
	// MaxRows is the most rows that a sheet holds below its header.
	MaxRows = excelize.TotalRows - 1
	// MaxCell is the most UTF-16 code units that a cell holds.
	MaxCell = excelize.TotalCellChars
)

// Fit returns text as a cell can hold it. A text that has to be cut says so at its end.
func Fit(text string) (_ string, cut bool) {
	if len(text) <= MaxCell || prefixWithin(text, MaxCell) == text {
		return text, false
	}
	mark := fmt.Sprintf("... [cut to fit the cell, from %d characters]", utf8.RuneCountInString(text))
	return prefixWithin(text, MaxCell-len(mark)) + mark, true
}

// prefixWithin returns the longest start of text that has at most n UTF-16 code units.
func prefixWithin(text string, n int) string {
	for i, r := range text {
		n -= utf16.RuneLen(r)
		if n < 0 {
			return text[:i]
		}
	}
	return text
}

type writer struct {
	w      io.Writer
	file   *excelize.File
	sheet  *excelize.StreamWriter
	rows   int
	values []any
}

// NewWriter writes a workbook of one sheet to w when it is closed. Until then the rows
// are in a temporary file. It writes no formula: text stays text, whatever it begins
// with. Each text goes through Fit.
func NewWriter(w io.Writer, columns []string) (table.Writer, error) {
	file := excelize.NewFile()
	sheet, err := file.NewStreamWriter(file.GetSheetName(0))
	x := &writer{w: w, file: file, sheet: sheet}
	if err == nil {
		err = sheet.SetPanes(&excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"})
	}
	if err == nil {
		err = x.Write(table.TextCells(columns))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return x, nil
}

func (x *writer) Write(cells []table.Cell) error {
	x.values = x.values[:0]
	for _, cell := range cells {
		x.values = append(x.values, value(cell))
	}
	x.rows++
	return x.sheet.SetRow("A"+strconv.Itoa(x.rows), x.values)
}

// shownAsWritten matches the numbers that Excel's general format shows with the same
// digits, if they are short enough: no leading zero, and no trailing one after the point.
var shownAsWritten = regexp.MustCompile(`^(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.[0-9]*[1-9])$`)

// value makes a number of what can be summed with no change to how it looks.
func value(cell table.Cell) any {
	const generalWidth = 11
	if cell.Text == "" {
		return nil
	}
	number := shownAsWritten.MatchString(cell.Text) && len(cell.Text) <= generalWidth
	if cell.JSON != nil {
		const exactDigits = 15
		number = cell.JSON.Kind() == '0' && len(cell.Text) <= exactDigits
	}
	if number {
		if f, err := strconv.ParseFloat(cell.Text, 64); err == nil {
			return f
		}
	}
	text, _ := Fit(cell.Text)
	return strings.Map(pictureOfControl, text)
}

// pictureOfControl replaces a control character that XML cannot hold by Unicode's
// picture of it, such as ␛. Excelize would make U+FFFD of them all.
func pictureOfControl(r rune) rune {
	const controlPictures = 0x2400
	if r < ' ' && r != '\t' && r != '\n' && r != '\r' {
		return controlPictures + r
	}
	return r
}

func (x *writer) Close() error {
	err := x.sheet.Flush()
	if err == nil {
		err = x.file.Write(x.w)
	}
	return errors.Join(err, x.file.Close())
}
