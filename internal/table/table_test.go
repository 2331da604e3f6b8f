package table_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall/internal/table"
	"github.com/seawall-go/seawall/internal/textfile"
)

func open(t *testing.T, name, content string, enc encoding.Encoding) *textfile.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := textfile.Open(path, enc)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Close)
	return f
}

// values returns the clean text of the named columns, row by row.
func values(in *table.Table, names ...string) (rows [][]string, _ error) {
	for row, err := range in.Rows {
		if err != nil {
			return nil, err
		}
		var texts []string
		for _, name := range names {
			i, err := in.Column(name)
			if err != nil {
				return nil, err
			}
			texts = append(texts, row.Cells[i].Clean())
		}
		rows = append(rows, texts)
	}
	return rows, nil
}

func readDelimited(t *testing.T, f *textfile.File, layout table.Layout) ([][]string, error) {
	t.Helper()
	in, err := table.Delimited(t.Context(), f, layout)
	if err != nil {
		return nil, err
	}
	return values(in, layout.Need...)
}

func TestATableAsPeopleSaveIt(t *testing.T) {
	const (
		header = "id,工单 内容,note\n"
		rows   = "007,\"a, b; \"\"c\"\"\",x\n008,\"第一行\n\n第二行\",\n009,café,z\n"
		clean  = header + rows
		tabs   = "id\t工单 内容\tnote\n007\ta, b; \"c\"\tx\n008\t\"第一行\n\n第二行\"\n009\tcafé\tz\n"
	)
	want := [][]string{{"007", `a, b; "c"`}, {"008", "第一行\n\n第二行"}, {"009", "café"}}
	semicolons := strings.ReplaceAll(strings.ReplaceAll(clean, ",", ";"), "a; b", "a, b")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(tabs, "\n", "\r\n"))
	for name, content := range map[string]string{
		"clean.csv":       clean,
		"mark.CSV":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"mac.csv":         strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons.csv":  semicolons,
		"sep.csv":         "sep=;\n" + semicolons,
		"tabs.csv":        tabs,
		"unicode.txt":     utf16,
		"title.csv":       "Tickets of March,,\n,,\n" + clean,
		"metadata.csv":    "Report\nExported,2024-01-01\n" + clean,
		"comma title.csv": "Tickets, all of them, by date, 2024\n" + semicolons,
		"empty rows.csv":  "\n" + header + ",,\n  \n" + rows + ",,\n,,\n\n",
		"header.csv":      " ID ,\"工单\n内容\",note\n" + rows,
		"spaces.csv":      "id, 工单 内容, note\n007, \"a, b; \"\"c\"\"\", x\n008, \"第一行\n\n第二行\", \n009, cafe\u0301 , z",
		"formulas.csv":    strings.NewReplacer("007", `="007"`, "008", `"=""008"""`).Replace(clean),
		"joined.csv":      strings.Replace(clean, "009", header+"009", 1),
	} {
		got, err := readDelimited(t, open(t, name, content, nil), table.Layout{Need: []string{"id", "工单 内容"}})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}

	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(clean)
	got, err := readDelimited(t, open(t, "gbk.csv", gbk, simplifiedchinese.GBK), table.Layout{Need: []string{"id", "工单 内容"}})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("GBK: got %q, %v", got, err)
	}
}

func TestOneColumnKeepsItsCommas(t *testing.T) {
	for _, content := range []string{"body\n\"a, b\"\nc; d\n", "body\na, b\n\"c; d\"\n", "Tickets\n\nbody\na, b\nc; d\n"} {
		got, err := readDelimited(t, open(t, "in.csv", content, nil), table.Layout{Need: []string{"body"}})
		if err != nil || fmt.Sprintf("%q", got) != `[["a, b"] ["c; d"]]` {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestWhatIsAmbiguousOrDamagedIsRefused(t *testing.T) {
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String("id,body\n1,你好\n")
	for content, words := range map[string]string{
		"id;text;标题\n1;a;b\n":                   `line 1: no column is named "body"; the columns are "id", "text", "标题"`,
		"Title\n\nid,text\n1,a\n2,b\n":          `line 3: no column is named "body"; the columns are "id", "text"`,
		"id,part\n1,head\n2,body\n3,tail\n":     `the columns are "id", "part". If the header is line 3, give -header-row 3`,
		"Body\nid,body\n1,a\n":                  "line 1 or 2; say which with -header-row",
		"id,body\n1,a\n2,b, and c\n":            "line 3: the row has 3 cells and the header 2",
		"id,body\n1,\"open\n2,b\n3,\"c\"\n":     "line 2: a cell that begins with a quote does not end",
		"id,body\n1,\"open\n2,b\n":              "line 2: a cell that begins with a quote does not end",
		"id,body\n1,\"Hi\" she said\n2,\"b\"\n": "line 2: a cell that begins with a quote does not end",
		"body,id,body\na,1,b\n":                 `columns 1 and 3 are both named "body"`,
		"id,body\n,\n":                          "no row below the header",
		"\n \n":                                 "is empty",
		gbk:                                     "line 2: the text is not UTF-8",
		"id,body\n" + strings.Repeat("1,a\n", 99) + "2,\xff\n": "line 101: the text is not UTF-8",
	} {
		got, err := readDelimited(t, open(t, "in.csv", content, nil), table.Layout{Need: []string{"body"}})
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%.50q: got %q and %v, want %q", content, got, err, words)
		}
	}

	if _, err := readDelimited(t, open(t, "in.csv", "body\n\x81\n", simplifiedchinese.GBK), table.Layout{Need: []string{"body"}}); err == nil {
		t.Error("a damaged GBK character was read")
	}
	got, err := readDelimited(t, open(t, "in.csv", "Body\nid,body\n1,a\n", nil), table.Layout{Need: []string{"body"}, HeaderRow: 2})
	if err != nil || fmt.Sprint(got) != "[[a]]" {
		t.Errorf("with the header's row given, got %q, %v", got, err)
	}
}

func TestAnyCellsThatEncodingCSVWritesAreReadBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		cell := rapid.StringOfN(rapid.RuneFrom([]rune("a问 ,;\t\"\n")), 0, 6, -1)
		want := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 5).Draw(r, "rows")
		var content bytes.Buffer
		w := csv.NewWriter(&content)
		w.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(r, "delimiter")
		_ = w.Write([]string{"x", "y", "id"})
		for _, row := range want {
			_ = w.Write(append(row[:2:2], "1"))
		}
		w.Flush()

		in, err := table.Delimited(t.Context(), open(t, "in.csv", content.String(), nil), table.Layout{Need: []string{"x"}})
		if err != nil {
			r.Fatal(err)
		}
		var got [][]string
		for row := range in.Rows {
			got = append(got, []string{row.Cells[0].Text, row.Cells[1].Text})
		}
		if !reflect.DeepEqual(got, want) {
			r.Fatalf("got %q from %q", got, &content)
		}
	})
}

func TestJSONRowsHaveTheColumnsOfAll(t *testing.T) {
	const (
		first  = `{"id": 12345678901234567890, "tags": ["a", "b"]}`
		second = `{"body": "你好", "id": null}`
	)
	for _, rows := range []*table.Table{
		table.JSONLines(open(t, "in.jsonl", first+"\n\n"+second, nil)),
		table.JSONArray(open(t, "in.json", "\ufeff[\n"+first+",\r\n"+second+"]\n", nil)),
	} {
		in, err := table.WithColumns(t.Context(), rows, []string{"body"})
		if err != nil {
			t.Fatal(err)
		}
		got, err := values(in, in.Columns...)
		want := [][]string{{"12345678901234567890", `["a","b"]`, ""}, {"", "", "你好"}}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, %v", in.Path, got, err)
		}
	}
}

func TestFaultyJSONArrays(t *testing.T) {
	for content, words := range map[string]string{
		`["a", 1]`:           "item 2: the item is neither",
		`["a", "b"`:          "item 3: the JSON is broken or cut short",
		`["a"] ["b"]`:        "more follows",
		"[\"a\", \"\xc4\"]":  "item 2: the text is not UTF-8",
		`[{"a": 1, "a": 2}]`: "item 1",
	} {
		_, err := values(table.JSONArray(open(t, "in.json", content, nil)))
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want %q", content, err, words)
		}
	}
}

func TestDelimitedOutputRunsNoFormula(t *testing.T) {
	var out bytes.Buffer
	w, err := table.NewDelimitedWriter(&out, ',', []string{"=name"})
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"=1+1", "+8613800138000", "-2+3", "@SUM(A1)", "\t=1", "- item", "-5", "-0.25", "a=b", "你好"} {
		if err := w.Write([]table.Cell{{Text: text}}); err != nil {
			t.Fatal(err)
		}
	}
	const want = "\ufeff'=name\n'=1+1\n'+8613800138000\n'-2+3\n'@SUM(A1)\n'\t=1\n'- item\n-5\n-0.25\na=b\n你好\n"
	if err := w.Close(); err != nil || out.String() != want {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestJSONOutputKeepsTypesAndEveryColumn(t *testing.T) {
	var out bytes.Buffer
	w, err := table.NewJSONWriter(&out, []string{"a", "a", ""})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := w.Write([]table.Cell{{Text: "=1"}, table.JSONCell([]byte("[1, 2]")), {Text: "007"}}); err != nil {
			t.Fatal(err)
		}
	}
	const row = `{"a":"=1","a_2":[1,2],"column_3":"007"}`
	if err := w.Close(); err != nil || out.String() != "[\n"+row+",\n"+row+"\n]\n" {
		t.Errorf("got %s, %v", &out, err)
	}
}
