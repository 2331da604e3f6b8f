package main

import (
	"archive/zip"
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// job is one way to run a program.
type job struct {
	title, program string
	args           []string
	in, out        string
	// check finds every row once in the output.
	check func(path string, rows int) error
}

var classify = []string{"batch", "-template", "Classify: {{.body}}"}

var jobs = map[string]job{
	"lines": {"`examples/batch`, JSON Lines", "batch", nil, "in.jsonl", "out.jsonl", checkLines},
	"csv":   {"`seawall batch`, CSV to CSV", "seawall", classify, "in.csv", "out.csv", checkCSV},
	"xlsx":  {"`seawall batch`, CSV to xlsx", "seawall", classify, "in.csv", "out.xlsx", checkWorkbook},
	"embed": {"`seawall embed`, CSV", "seawall", []string{"embed", "-column", "body"}, "in.csv", "out.jsonl", checkLines},
}

// Each is about 200 bytes.
var (
	question = strings.Repeat("Why build a wall by the sea? ", 7)
	answer   = strings.Repeat("A wall keeps the waves off. ", 7)
)

const idPrefix = "request-"

func writeInput(path string, rows int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f) // Flush reports its errors
	row := `{"id": "%s%d", "prompt": "%s%[2]d"}` + "\n"
	if filepath.Ext(path) == ".csv" {
		_, _ = w.WriteString("id,body\n")
		row = `%s%d,"%s%[2]d"` + "\n"
	}
	for i := range rows {
		_, _ = fmt.Fprintf(w, row, idPrefix, i, question)
	}
	return cmp.Or(w.Flush(), f.Close())
}

func checkLines(path string, rows int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	seen := make([]bool, rows)
	n := 0
	for d := json.NewDecoder(f); d.More(); n++ {
		var r struct {
			ID       string `json:"id"`
			CustomID string `json:"custom_id"`
		}
		if err := d.Decode(&r); err != nil {
			return err
		}
		id := cmp.Or(r.CustomID, r.ID)
		i, err := strconv.Atoi(strings.TrimPrefix(id, idPrefix))
		if err != nil || i < 0 || i >= rows || seen[i] {
			return fmt.Errorf("row %q is unknown or doubled", id)
		}
		seen[i] = true
	}
	return checkCount(n, rows)
}

func checkCSV(path string, rows int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return checkTable(csv.NewReader(f).Read, rows)
}

func checkWorkbook(path string, rows int) error {
	book, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer book.Close()
	sheet, err := book.Open("xl/worksheets/sheet1.xml")
	if err != nil {
		return err
	}
	defer sheet.Close()
	d := xml.NewDecoder(sheet)
	return checkTable(func() ([]string, error) {
		for {
			token, err := d.Token()
			if err != nil {
				return nil, err
			}
			if start, ok := token.(xml.StartElement); ok && start.Name.Local == "row" {
				var row struct {
					Texts []string `xml:"c>is>t"`
				}
				err := d.DecodeElement(&row, &start)
				return row.Texts, err
			}
		}
	}, rows)
}

// checkTable finds a header, and then the rows in order, each with its answer.
func checkTable(next func() ([]string, error), rows int) error {
	if _, err := next(); err != nil {
		return err
	}
	for n := 0; ; n++ {
		cells, err := next()
		if errors.Is(err, io.EOF) {
			return checkCount(n, rows)
		}
		if err != nil {
			return err
		}
		if len(cells) < 3 || cells[0] != idPrefix+strconv.Itoa(n) || cells[2] != answer {
			return fmt.Errorf("row %d is %.40q", n, cells)
		}
	}
}

func checkCount(n, rows int) error {
	if n != rows {
		return fmt.Errorf("the output has %d rows of %d", n, rows)
	}
	return nil
}
