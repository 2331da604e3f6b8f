package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/seawall-go/seawall/internal/textfile"
)

// Kind is the form of a text file.
type Kind int

// The kinds of file.
const (
	// KindUnknown is text that is not JSON, under a name that does not say what it is.
	KindUnknown Kind = iota
	KindPlainLines
	KindJSONLines
	KindJSONArray
	KindDelimited
)

var (
	arrayStart  = regexp.MustCompile(`^\[\s*($|\{|".*"\s*[,\]]$)`)
	tableHeader = regexp.MustCompile(`(?i)^("?[\pL_ ]{0,20}"?[,;\t])+"?(prompt|messages)"?([,;\t]|$)|^"?(id|custom_id|prompt)"?[,;\t]"?[\pL_]*"?([,;\t]|$)`)
)

// Sniff tells a text file's form from its name and its content.
func Sniff(f *textfile.File) (Kind, error) {
	ext := strings.ToLower(filepath.Ext(f.Path))
	plain := ext == ".txt"
	delimited := ext == ".csv" || ext == ".tsv"
	// An array may be one line, too long to read as such.
	if !plain && !delimited && firstRune(f) == '[' {
		return KindJSONArray, nil
	}
	line, err := firstLine(f)
	if err != nil {
		return KindUnknown, err
	}
	first := bytes.TrimSpace(line.Text)
	if len(first) == 0 {
		return KindUnknown, fmt.Errorf("%s is empty; put one row on each line", f.Path)
	}
	object := first[0] == '{'
	fault := func(err error) error { return &textfile.Error{Path: f.Path, Line: line.Number, Err: err} }
	switch {
	case arrayStart.Match(first):
		return KindJSONArray, nil
	case string(first) == "{":
		return KindUnknown, fault(fmt.Errorf("this is JSON spread over several lines, not JSON Lines; %s (jq -c . converts it)", JSONLinesAdvice))
	case object && !plain:
		return KindJSONLines, nil
	case object && isRequest(first):
		return KindUnknown, fault(errors.New("this is JSON Lines, but in a .txt file each line is sent as it is; end the file's name in .jsonl"))
	case !object && (delimited || tableHeader.Match(first)):
		return KindDelimited, nil
	case ext == ".json" || ext == ".jsonl" || ext == ".ndjson":
		return KindUnknown, fault(fmt.Errorf("this is not JSON Lines, nor a JSON array; remove any comment or code fence and %s, "+
			"or if each line is a prompt, end the file's name in .txt", JSONLinesAdvice))
	case !plain:
		return KindUnknown, nil
	case mostRowsHaveTabs(f) || hasQuotedLineBreak(f):
		return KindDelimited, nil
	}
	return KindPlainLines, nil
}

func firstRune(f *textfile.File) rune {
	text, _ := f.Text(maxRowBytes)
	runes := bufio.NewReader(text)
	for {
		r, _, err := runes.ReadRune()
		if err != nil || !unicode.IsSpace(r) {
			return r
		}
	}
}

// firstLine returns the first that is not blank, or the zero Line.
func firstLine(f *textfile.File) (textfile.Line, error) {
	for line, err := range f.Lines(maxRowBytes) {
		if err != nil || len(bytes.TrimSpace(line.Text)) > 0 {
			return line, err
		}
	}
	return textfile.Line{}, nil
}

func isRequest(line []byte) bool {
	fields, err := Fields(line)
	return err == nil && slices.ContainsFunc(fields, func(f Field) bool {
		return f.Name == "prompt" || f.Name == "messages" || f.Name == "body"
	})
}

// mostRowsHaveTabs finds Excel's "Text (Tab delimited)" and "Unicode Text". A tab in
// a few prompts, or before each, does not make a table.
func mostRowsHaveTabs(f *textfile.File) bool {
	s := takeSample(records(f, '\t'), 0)
	withTabs := 0
	for _, record := range s.records {
		first := strings.TrimSpace(record.Cells[0]) != ""
		if record.filled() > 1 || (first && len(record.Cells) > 1 && withTabs > 0) {
			withTabs++
		}
	}
	return withTabs >= 2 && 2*withTabs > len(s.records)
}

// hasQuotedLineBreak finds the same export of a single column: all of the file's
// quotes follow the rules of CSV, and one pair is around a line break.
func hasQuotedLineBreak(f *textfile.File) (found bool) {
	text, _ := f.Text(maxRowBytes)
	source := &boundedReader{r: text}
	reader := csv.NewReader(source)
	reader.Comma = '\t'
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	for {
		source.left = maxRowBytes
		cells, err := reader.Read()
		if err != nil {
			return found && errors.Is(err, io.EOF)
		}
		found = found || slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") })
	}
}
