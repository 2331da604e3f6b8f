package xlsx_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"

	"github.com/seawall-go/seawall/internal/table"
	"github.com/seawall-go/seawall/internal/xlsx"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns the texts of the table that has the column "body".
func read(t *testing.T, f *excelize.File, sheet string) ([][]string, error) {
	t.Helper()
	content, err := f.WriteToBuffer()
	must(t, err)
	return readSaved(t, content, sheet)
}

func readSaved(t *testing.T, content *bytes.Buffer, sheet string) (rows [][]string, _ error) {
	t.Helper()
	book, err := xlsx.Open(t.Context(), "in.xlsx", content)
	must(t, err)
	defer book.Close()
	sheets, err := book.Sheets(sheet)
	if err != nil {
		return nil, err
	}
	in, err := table.FromSheets(t.Context(), "in.xlsx", sheets, table.Layout{Need: []string{"body"}})
	if err != nil {
		return nil, err
	}
	for row, err := range in.Rows {
		must(t, err)
		var texts []string
		for _, cell := range row.Cells {
			texts = append(texts, cell.Clean())
		}
		rows = append(rows, texts)
	}
	return rows, nil
}

func TestCellsAreReadAsTheyAreShown(t *testing.T) {
	const march5 = 45356
	f := excelize.NewFile()
	defer f.Close()
	must(t, f.SetCellValue("Sheet1", "A1", "Tickets"))
	must(t, f.SetSheetRow("Sheet1", "A3", &[]any{"body", "note"}))
	var want [][]string
	for i, tc := range []struct {
		value any
		style excelize.Style
		shown string
	}{
		{7, excelize.Style{CustomNumFmt: new("00000")}, "00007"},
		{"007", excelize.Style{}, "007"},
		{int64(13800138000), excelize.Style{}, "13800138000"},
		{0.1 + 0.2, excelize.Style{}, "0.3"},
		{0.25, excelize.Style{NumFmt: 9}, "25%"},
		{march5, excelize.Style{NumFmt: 14}, "2024-03-05"},
		{march5 + 0.5, excelize.Style{NumFmt: 22}, "2024-03-05 12:00"},
		{march5, excelize.Style{CustomNumFmt: new("dd/mm/yyyy")}, "05/03/2024"},
		{march5, excelize.Style{CustomNumFmt: new(`yyyy"年"m"月"d"日"`)}, "2024年3月5日"},
		{true, excelize.Style{}, "TRUE"},
		{"one\r\ntwo", excelize.Style{}, "one\ntwo"},
	} {
		cell := fmt.Sprint("A", 4+2*i) // with empty rows between
		style, err := f.NewStyle(&tc.style)
		must(t, err)
		must(t, f.SetCellValue("Sheet1", cell, tc.value))
		must(t, f.SetCellStyle("Sheet1", cell, cell, style))
		want = append(want, []string{tc.shown, "", ""})
	}
	must(t, f.SetCellValue("Sheet1", "C4", "in a column with no name"))
	want[0][2] = "in a column with no name"

	got, err := read(t, f, "")
	if err != nil || !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheSheetIsTheOneThatHasTheColumns(t *testing.T) {
	f := excelize.NewFile()
	defer f.Close()
	must(t, f.SetCellValue("Sheet1", "A1", "Read me first"))
	add := func(name string) {
		_, err := f.NewSheet(name)
		must(t, err)
		must(t, f.SetSheetCol(name, "A1", &[]any{"body", name}))
	}
	add("三月")
	add("hidden")
	must(t, f.SetSheetVisible("hidden", false))
	if got, err := read(t, f, ""); fmt.Sprint(got, err) != "[[三月]] <nil>" {
		t.Errorf("got %q, %v", got, err)
	}

	add("April")
	for sheet, want := range map[string]string{
		"":       `the sheets ["三月" "April"] all have the columns; choose one with -sheet`,
		"april":  "[[April]]",
		"hidden": "[[hidden]]",
		"May":    `its sheets are ["Sheet1" "三月" "hidden" "April"]`,
		"Sheet1": `no column is named "body"`,
	} {
		if got := fmt.Sprint(read(t, f, sheet)); !strings.Contains(got, want) {
			t.Errorf("-sheet %q: got %s, want %s", sheet, got, want)
		}
	}
}

func TestWrittenTextStaysText(t *testing.T) {
	texts := []string{"=1+1", "+86", "-2+3", "@a", "007", "1.50", "12345678901234567890", " 你好\n<b>&", "_x000A_", "42", "-0.5"}
	var out bytes.Buffer
	w, err := xlsx.NewWriter(&out, texts)
	must(t, err)
	must(t, w.Close())

	f, err := excelize.OpenReader(&out)
	must(t, err)
	defer f.Close()
	for i, text := range texts {
		cell, _ := excelize.CoordinatesToCellName(i+1, 1)
		value, _ := f.GetCellValue("Sheet1", cell)
		formula, _ := f.GetCellFormula("Sheet1", cell)
		kind, _ := f.GetCellType("Sheet1", cell)
		number := text == "42" || text == "-0.5"
		if value != text || formula != "" || (kind == excelize.CellTypeInlineString) == number {
			t.Errorf("%q became %q, of type %v, with the formula %q", text, value, kind, formula)
		}
	}
}

func TestControlCharactersAreShown(t *testing.T) {
	var out bytes.Buffer
	w, err := xlsx.NewWriter(&out, []string{"a\x1b[0m\v\tb"})
	must(t, err)
	must(t, w.Close())
	f, err := excelize.OpenReader(&out)
	must(t, err)
	defer f.Close()
	if got, _ := f.GetCellValue("Sheet1", "A1"); got != "a␛[0m␋\tb" {
		t.Errorf("got %q", got)
	}
}

// edited returns a workbook after edit has been applied to each of its parts.
func edited(t *testing.T, book *bytes.Buffer, edit func(string) string) *bytes.Buffer {
	t.Helper()
	parts, err := zip.NewReader(bytes.NewReader(book.Bytes()), int64(book.Len()))
	must(t, err)
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, part := range parts.File {
		content, err := fs.ReadFile(parts, part.Name)
		must(t, err)
		to, err := archive.Create(part.Name)
		must(t, err)
		_, err = to.Write([]byte(edit(string(content))))
		must(t, err)
	}
	must(t, archive.Close())
	return &out
}

func TestADamagedSheetIsRefusedAndNotCutShort(t *testing.T) {
	var whole bytes.Buffer
	w, err := xlsx.NewWriter(&whole, []string{"body"})
	must(t, err)
	for _, text := range []string{"first", "second", "third"} {
		must(t, w.Write(table.TextCells([]string{text})))
	}
	must(t, w.Close())

	for name, damage := range map[string]func(string) string{
		"a bare ampersand":    func(s string) string { return strings.Replace(s, "second", "R&D", 1) },
		"a control character": func(s string) string { return strings.Replace(s, "second", "\v", 1) },
		"half a sheet":        func(s string) string { return strings.Split(s, "second")[0] },
	} {
		if _, err := xlsx.Open(t.Context(), "in.xlsx", edited(t, &whole, damage)); !strings.Contains(fmt.Sprint(err), "is damaged") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAFormulaWithNoSavedValueIsRefused(t *testing.T) {
	f := excelize.NewFile()
	defer f.Close()
	must(t, f.SetSheetRow("Sheet1", "A1", &[]any{"id", "body"}))
	must(t, f.SetSheetRow("Sheet1", "A2", &[]any{"a", 111}))
	_, err := f.NewSheet("Summary")
	must(t, err)
	must(t, f.SetCellValue("Summary", "B2", 222))
	book, err := f.WriteToBuffer()
	must(t, err)

	const (
		inTable   = `<c r="B2"><v>111</v></c>`
		inSummary = `<c r="B2"><v>222</v></c>`
		refusal   = `in.xlsx, sheet "Sheet1": the formula in B2 has no saved value`
	)
	for _, tc := range []struct{ name, old, cell, want string }{
		{"a saved number", inTable, `<c r="B2"><f>1+1</f><v>2</v></c>`, "[[a 2]] <nil>"},
		{"a saved text", inTable, `<c r="B2" t="str"><f>A2</f><v>a</v></c>`, "[[a a]] <nil>"},
		{"a saved empty text", inTable, `<c r="B2" t="str"><f>""</f><v></v></c>`, "[[a ]] <nil>"},
		{"as openpyxl writes it", inTable, `<c r="B2"><f>A2</f><v /></c>`, refusal},
		{"as excelize writes it", inTable, `<c r="B2" t="str"><f>A2</f></c>`, refusal},
		{"in another sheet", inSummary, `<c r="B2"><f>1+1</f><v /></c>`, "[[a 111]] <nil>"},
	} {
		replaced := false
		content := edited(t, book, func(part string) string {
			replaced = replaced || strings.Contains(part, tc.old)
			return strings.Replace(part, tc.old, tc.cell, 1)
		})
		if got := fmt.Sprint(readSaved(t, content, "")); !replaced || !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %s; cell replaced: %v", tc.name, got, tc.want, replaced)
		}
	}
}

func TestFitCountsAsExcelDoes(t *testing.T) {
	for text, wantCut := range map[string]bool{
		strings.Repeat("问", xlsx.MaxCell):     false,
		strings.Repeat("a", xlsx.MaxCell+1):   true,
		strings.Repeat("😀", xlsx.MaxCell/2+1): true,
	} {
		got, cut := xlsx.Fit(text)
		units := len(utf16.Encode([]rune(got)))
		if cut != wantCut || units > xlsx.MaxCell || units < xlsx.MaxCell-1 || strings.Contains(got, "[cut") != cut {
			t.Errorf("%.3s...: %d units, cut: %v", text, units, cut)
		}
	}
}
