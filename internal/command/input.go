package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/seawall-go/seawall/internal/prompts"
	"github.com/seawall-go/seawall/internal/table"
	"github.com/seawall-go/seawall/internal/textfile"
	"github.com/seawall-go/seawall/internal/xlsx"
)

// maxSettingsFile bounds a template, a schema or a file of endpoints.
const maxSettingsFile = 16 << 20

// inputFlags say how to read the input.
type inputFlags struct {
	in, sheet, templateText string
	id                      prompts.ID
	encoding                encoding.Encoding // nil for UTF-8
	delimiter               rune
	headerRow               int
	lines                   bool

	template *prompts.Template // nil if each row is a request
}

func (f *inputFlags) register(fs *flag.FlagSet) {
	fs.StringVar(&f.in, "in", "", "input `file`: .xlsx, .csv, .tsv, .txt, a JSON array or JSON Lines")
	fs.StringVar(&f.templateText, "template", "", "each row's `text`, with columns as {{.body}} or {{.Ticket text}}; or @FILE")
	fs.StringVar(&f.sheet, "sheet", "", "`name` of the sheet (default: the one that has the columns)")
	fs.IntVar(&f.headerRow, "header-row", 0, "`number` of the row that has the columns' names (default: the first that has those needed)")
	fs.BoolVar(&f.lines, "lines", false, "take each line of the input as a row, with the one column \"prompt\"")
	fs.Func("id", "`column` of the rows' ids; \"\" numbers the rows (default: custom_id or id, if there is one)", func(name string) error {
		f.id = prompts.ID{Column: name, Numbered: name == ""}
		return nil
	})
	fs.Func("encoding", "`name` of the input's encoding, such as gbk or windows-1252 (default utf-8)", f.setEncoding)
	fs.Func("delimiter", "`character` between cells, or tab (default: the one that gives the columns)", f.setDelimiter)
}

func (f *inputFlags) setEncoding(name string) error {
	enc, err := htmlindex.Get(name)
	if err != nil {
		return errors.New("want a name such as gbk, gb18030, big5, shift_jis, windows-1252 or utf-16le")
	}
	f.encoding = enc
	if enc == unicode.UTF8 {
		f.encoding = nil
	}
	return nil
}

func (f *inputFlags) setDelimiter(value string) error {
	if value == "tab" || value == `\t` {
		value = "\t"
	}
	r, size := utf8.DecodeRuneInString(value)
	if size != len(value) || strings.ContainsRune("\"\r\n\x00\ufffd", r) {
		return errors.New(`want one character, such as ";", or tab`)
	}
	f.delimiter = r
	return nil
}

func (f *inputFlags) resolve() error {
	workbook := isWorkbook(f.in)
	switch {
	case f.headerRow < 0:
		return errors.New("-header-row counts from 1")
	case f.sheet != "" && !workbook:
		return errors.New("-sheet is for an .xlsx input: drop it")
	case workbook && (f.delimiter != 0 || f.lines):
		return errors.New("-delimiter and -lines are for text files: drop them")
	case f.lines && (f.delimiter != 0 || f.headerRow != 0):
		return errors.New("with -lines there are no cells and no header: drop -delimiter and -header-row")
	case f.templateText == "":
		return nil
	}

	text := f.templateText
	if path, isFile := strings.CutPrefix(text, "@"); isFile {
		content, err := textfile.Read(path, maxSettingsFile)
		if err != nil {
			return fmt.Errorf("-template: %w", err)
		}
		text = strings.TrimRight(content, "\n")
	}
	template, err := prompts.ParseTemplate(text)
	if err != nil {
		return fmt.Errorf("-template: %w", err)
	}
	f.template = template
	return nil
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

func isWorkbook(path string) bool { return extension(path) == ".xlsx" || extension(path) == ".xlsm" }

// otherSpreadsheets are formats that the command neither reads nor writes.
var otherSpreadsheets = []string{".xls", ".xlsb", ".ods", ".numbers", ".et", ".parquet"}

// input is an open input file.
type input struct {
	file  *textfile.File
	book  *xlsx.Book // nil for a text file
	table *table.Table
}

func (in *input) close() {
	if in.book != nil {
		in.book.Close()
	}
	in.file.Close()
}

// open finds the table in the input. noTemplate is the advice for a table that has
// no column "prompt" when there is no template. The caller must close the input.
func (f *inputFlags) open(ctx context.Context, noTemplate string) (*input, error) {
	if slices.Contains(otherSpreadsheets, extension(f.in)) {
		return nil, fmt.Errorf("%s is of a format that cannot be read; save it as .xlsx or CSV", f.in)
	}
	file, err := textfile.Open(f.in, f.encoding)
	if err != nil {
		return nil, err
	}
	in := &input{file: file}
	in.table, err = f.findTable(ctx, in)
	if err == nil {
		return in, nil
	}
	in.close()
	missing, ok := errors.AsType[*table.MissingColumnError](err)
	if ok && f.template == nil && missing.Name == table.PromptColumn {
		err = fmt.Errorf("%w; %s", err, noTemplate)
	}
	if ok && extension(f.in) == ".txt" && !f.lines {
		err = fmt.Errorf("%w. If each line is one text, give -lines, and name it as {{.prompt}} in a template", err)
	}
	return nil, err
}

// withEncodingAdvice adds the flag that mends a fault in the input's encoding.
func (f *inputFlags) withEncodingAdvice(err error) error {
	if errors.Is(err, textfile.ErrEncoding) && f.encoding == nil {
		return fmt.Errorf("%w; or name its encoding, as in -encoding gbk", err)
	}
	return err
}

func (f *inputFlags) findTable(ctx context.Context, in *input) (_ *table.Table, err error) {
	var named []string
	if f.template != nil {
		named = slices.Clone(f.template.Names())
	}
	if f.id.Column != "" {
		named = append(named, f.id.Column)
	}
	layout := table.Layout{Need: named, HeaderRow: f.headerRow, Delimiter: f.delimiter}
	if f.template == nil {
		layout.Need = append([]string{table.PromptColumn}, named...)
	}

	if isWorkbook(f.in) {
		in.book, err = xlsx.Open(ctx, f.in, in.file.Bytes())
		if err != nil {
			return nil, err
		}
		sheets, err := in.book.Sheets(f.sheet)
		if err != nil {
			return nil, err
		}
		return table.FromSheets(ctx, f.in, sheets, layout)
	}

	kind, err := f.kind(in.file, named)
	if err != nil {
		return nil, err
	}
	switch kind {
	case table.KindPlainLines:
		return table.WithColumns(ctx, table.PlainLines(in.file), named)
	case table.KindJSONLines:
		return table.WithColumns(ctx, table.JSONLines(in.file), named)
	case table.KindJSONArray:
		return table.WithColumns(ctx, table.JSONArray(in.file), named)
	case table.KindDelimited:
		return table.Delimited(ctx, in.file, layout)
	}
	return nil, fmt.Errorf("%s is not JSON, and its name does not say what it is; end the name in .csv or .tsv, "+
		"or if each line is one text, give -lines", f.in)
}

// kind returns the form of a text file. The flags settle it before its content does.
func (f *inputFlags) kind(file *textfile.File, named []string) (table.Kind, error) {
	if f.lines {
		return table.KindPlainLines, nil
	}
	if f.delimiter != 0 || f.headerRow != 0 {
		return table.KindDelimited, nil
	}
	kind, err := table.Sniff(file)
	if len(named) > 0 && (kind == table.KindPlainLines || kind == table.KindUnknown) {
		kind = table.KindDelimited // only a table has columns to name
	}
	return kind, err
}
