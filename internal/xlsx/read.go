// Package xlsx reads and writes Excel workbooks for package table, with excelize.
// It is apart from that package so that only the command compiles excelize in.
package xlsx

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/xuri/excelize/v2"

	"github.com/seawall-go/seawall/internal/table"
)

// maxUnzipped is far above a full sheet of ordinary rows.
const maxUnzipped = 4 << 30

// Book is an open workbook.
type Book struct {
	path string
	file *excelize.File
	// uncalculated has a cell from each sheet that has a formula with no saved value.
	// It does not say which sheet.
	uncalculated []string
}

// Open reads a workbook. The path is for errors. The caller must close the Book.
func Open(ctx context.Context, path string, r io.Reader) (*Book, error) {
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	file, err := excelize.OpenReader(bytes.NewReader(content), excelize.Options{
		UnzipSizeLimit: maxUnzipped,
		// The file does not say how Excel shows its default date, which depends on the
		// reader's country. This form cannot be misread.
		ShortDatePattern: "yyyy-mm-dd",
		// Without it, the built-in formats for Chinese dates give serial numbers.
		CultureInfo: excelize.CultureNameZhCN,
	})
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read as a workbook (%w); it may be damaged, have a password, or be of "+
			"another format; save it from Excel as .xlsx with no password, or as CSV", path, err)
	}
	book := &Book{path: path, file: file}
	book.uncalculated, err = checkCells(ctx, content)
	if err != nil {
		book.Close()
		return nil, fmt.Errorf("%s is damaged (%w); let Excel repair it, or export it again", path, err)
	}
	return book, nil
}

// Close removes the temporary files of a large workbook.
func (b *Book) Close() { _ = b.file.Close() } // nothing was written

// Sheets returns the sheet with that name or, for "", all that are not hidden.
func (b *Book) Sheets(name string) ([]table.Sheet, error) {
	all := b.file.GetSheetList()
	if name != "" {
		i, err := b.file.GetSheetIndex(name)
		if err != nil || i < 0 {
			return nil, fmt.Errorf("%s has no sheet named %q; its sheets are %q", b.path, name, all)
		}
		return []table.Sheet{b.sheet(all[i])}, nil
	}
	var sheets []table.Sheet
	for _, name := range all {
		if visible, _ := b.file.GetSheetVisible(name); visible {
			sheets = append(sheets, b.sheet(name))
		}
	}
	if len(sheets) == 0 {
		return nil, fmt.Errorf("%s has no visible sheet; name one of %q with -sheet", b.path, all)
	}
	return sheets, nil
}

// sheet gives each cell as its number format shows it.
func (b *Book) sheet(name string) table.Sheet {
	return table.Sheet{Name: name, Grid: func(yield func(table.Record, error) bool) {
		if err := b.read(name, func(r table.Record) bool { return yield(r, nil) }); err != nil {
			yield(table.Record{}, fmt.Errorf("%s, sheet %q: %w; save the workbook again from Excel", b.path, name, err))
		}
	}}
}

func (b *Book) read(sheet string, visit func(table.Record) bool) error {
	rows, err := b.file.Rows(sheet)
	if err != nil {
		return err
	}
	defer rows.Close()
	for n := 1; rows.Next(); n++ {
		if n > excelize.TotalRows {
			return excelize.ErrMaxRows
		}
		cells, err := rows.Columns()
		if err != nil {
			return fmt.Errorf("row %d: %w", n, err)
		}
		if !visit(table.Record{Line: n, Cells: cells}) {
			return nil
		}
	}
	if err := rows.Error(); err != nil {
		return err
	}
	return b.checkFormulas(sheet)
}

// checkFormulas refuses a sheet with a formula that would be read as an empty cell.
func (b *Book) checkFormulas(sheet string) error {
	for _, cell := range b.uncalculated {
		formula, err := b.file.GetCellFormula(sheet, cell)
		if err != nil {
			return err
		}
		value, err := b.file.GetCellValue(sheet, cell)
		if err != nil {
			return err
		}
		if formula != "" && value == "" {
			return fmt.Errorf("the formula in %s has no saved value, since the program that wrote the file did not calculate it", cell)
		}
	}
	return nil
}
