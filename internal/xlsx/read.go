// Package xlsx reads and writes Excel workbooks for package table, with excelize.
// It is apart from that package so that only the command compiles excelize in.
package xlsx

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/xuri/excelize/v2"
	"golang.org/x/net/html/charset"

	"github.com/seawall-go/seawall/internal/table"
)

// maxUnzipped is far above a full sheet of ordinary rows.
const maxUnzipped = 4 << 30

// Book is an open workbook.
type Book struct {
	path string
	file *excelize.File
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
	book := &Book{path, file}
	if err := checkCells(ctx, content); err != nil {
		book.Close()
		return nil, fmt.Errorf("%s is damaged (%w); let Excel repair it, or export it again", path, err)
	}
	return book, nil
}

// checkCells reads the parts that hold cells to their ends. Excelize takes a fault in
// their XML or their compression for the end of the sheet, which would lose rows.
func checkCells(ctx context.Context, content []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	for _, part := range archive.File {
		if !holdsCells.MatchString(part.Name) {
			continue
		}
		if err := checkXML(ctx, part); err != nil {
			return fmt.Errorf("%.100q: %w", part.Name, err)
		}
	}
	return nil
}

var holdsCells = regexp.MustCompile(`(?i)(worksheets[/\\][^/\\]*|sharedStrings)\.xml$`)

func checkXML(ctx context.Context, part *zip.File) error {
	r, err := part.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	decoder := xml.NewDecoder(r)
	decoder.CharsetReader = charset.NewReaderLabel
	for ctx.Err() == nil {
		_, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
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
	return rows.Error()
}
