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

	"golang.org/x/net/html/charset"
)

var holdsCells = regexp.MustCompile(`(?i)(worksheets[/\\][^/\\]*|sharedStrings)\.xml$`)

// checkCells reads the parts that hold cells to their ends. Excelize takes a fault in
// their XML or their compression for the end of the sheet, which would lose rows.
// It returns each part's first cell, if any, whose formula has no saved value.
func checkCells(ctx context.Context, content []byte) (uncalculated []string, _ error) {
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	for _, part := range archive.File {
		if !holdsCells.MatchString(part.Name) {
			continue
		}
		var finder formulaFinder
		if err := readXML(ctx, part, finder.next); err != nil {
			return nil, fmt.Errorf("%.100q: %w", part.Name, err)
		}
		if finder.found {
			uncalculated = append(uncalculated, finder.cell.name)
		}
	}
	return uncalculated, nil
}

func readXML(ctx context.Context, part *zip.File, visit func(xml.Token)) error {
	r, err := part.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	decoder := xml.NewDecoder(r)
	decoder.CharsetReader = charset.NewReaderLabel
	for ctx.Err() == nil {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		visit(token)
	}
	return ctx.Err()
}

// formulaFinder follows a sheet's XML to the first cell that has a formula and no value.
// Libraries such as openpyxl write those, and leave the calculation to Excel.
type formulaFinder struct {
	found   bool
	cell    cellParts
	inValue bool
}

// cellParts is what a <c> element has held so far.
type cellParts struct {
	name       string
	isText     bool
	hasFormula bool
	hasValue   bool
}

func (f *formulaFinder) next(token xml.Token) {
	if f.found {
		return
	}
	switch token := token.(type) {
	case xml.StartElement:
		f.start(token)
	case xml.CharData:
		f.cell.hasValue = f.cell.hasValue || f.inValue
	case xml.EndElement:
		f.inValue = false
		f.found = token.Name.Local == "c" && f.cell.hasFormula && !f.cell.hasValue
	}
}

func (f *formulaFinder) start(element xml.StartElement) {
	switch element.Name.Local {
	case "c":
		f.cell = cellParts{name: attribute(element, "r"), isText: attribute(element, "t") == "str"}
	case "f":
		f.cell.hasFormula = true
	case "v":
		f.inValue = true
		f.cell.hasValue = f.cell.isText // an empty text is a value
	case "is":
		f.cell.hasValue = true
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
