package command_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

const (
	classify    = "batch -in in.csv -out out.csv -model m -template {{.body}}"
	labelSchema = `{"type": "object", "required": ["label", "score"],
		"properties": {"score": {"type": "number"}, "label": {"enum": ["yes", "no"]}, "tags": {"type": "array", "items": {"type": "string"}}}}`
)

// tickets returns a CSV file whose rows have the ids 1 to n, and the bodies 问1 and so on.
func tickets(n int) string {
	var b strings.Builder
	b.WriteString("id,body\n")
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&b, "%d,问%[1]d\n", i)
	}
	return b.String()
}

func TestEveryFormOfInputGivesTheSameTable(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	const clean = "编号,Ticket text,model,system\n007,\"第一行\n第二行\",big,Obey.\n008,\"a, b\",,\n"
	tabs := strings.ReplaceAll(strings.ReplaceAll(clean, ",", "\t"), "a\t b", "a, b")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Export\t\t\t\r\n" + tabs)
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(clean)
	const first = `{"编号": "007", "Ticket text": "第一行\n第二行", "model": "big", "system": "Obey."}`
	const second = `{"Ticket text": "a, b", "编号": "008"}`
	book := excelize.NewFile()
	defer book.Close()
	d.must(book.SetSheetRow("Sheet1", "A2", &[]string{"编号", "Ticket text", "model", "system"}))
	d.must(book.SetSheetRow("Sheet1", "A3", &[]string{"007", "第一行\n第二行", "big", "Obey."}))
	d.must(book.SetSheetRow("Sheet1", "A5", &[]string{"008", "a, b"}))
	workbook, err := book.WriteToBuffer()
	d.must(err)
	d.write("prompt.txt", "Say: {{.Ticket text}}\r\n")

	for in, content := range map[string]string{
		"in.csv": clean, "in.tsv": tabs, "in.txt": utf16, "in.dat": clean, "gbk.csv -encoding GBK": gbk, "in.xlsx": workbook.String(),
		"in.json": "[" + first + ",\n" + second + "]", "in.jsonl": first + "\n" + second,
	} {
		name, _, _ := strings.Cut(in, " ")
		d.write(name, content)
		d.run("batch -model m -template @prompt.txt -id 编号 -out "+name+".out.csv -in "+in, program.AllDone)
		d.wantFile(name+".out.csv", "编号,Ticket text,model,system,answer,error\n"+
			"007,\"第一行\n第二行\",big,Obey.,\"You said: Say: 第一行\n第二行\",\n008,\"a, b\",,,\"You said: Say: a, b\",\n")
		if !strings.Contains(d.read(name+".out.csv.jsonl"), `"custom_id":"007"`) {
			t.Errorf("%s: the id is not in the checkpoint", in)
		}
	}
	for _, r := range d.provider.Requests() {
		if r.Model != "m" || len(r.Messages) != 1 {
			t.Errorf("a column was more than data: %s", r.Body)
		}
	}
	d.refused("batch -model m -template @prompt.txt -out x.csv -in gbk.csv", "not UTF-8", "-encoding gbk")
	d.refused("batch -model m -out x.csv -in in.txt", `the columns are "编号", "Ticket text"`, "-template", "-lines")
}

// The fixtures are one sheet as LibreOffice Calc 7.4 saves it: a workbook, CSV with
// semicolons, and tab-separated UTF-16. It has a merged title, number formats and formulas.
func TestFilesThatASpreadsheetSaved(t *testing.T) {
	want := []string{
		"00007|First line\nsecond; \"quoted\", line|05.03.2024|1,234.50",
		"00008|应用一打开就闪退。😀|2024年3月5日|￥1,234.50",
		"00010|5\" disk & a_x000D_b|Dec 31, 2024|0.3",
		"00011|ab|26:30|TRUE",
		"00012|-5 degrees|13800138000|-1,234,567.89",
		"00013|small|0.00001234|2.68",
		"00014|error|#DIV/0!|123456789012345",
		"009|=SUM(A1) is wrong|2024-03-05 13:04:59|12.3%",
	}
	for _, in := range []string{"tickets.xlsx", "tickets.csv", "tickets.txt"} {
		d := newDesk(t, seawalltest.Options{})
		d.must(os.CopyFS(".", os.DirFS(filepath.Join(testdata, "saved"))))
		d.run("batch -out out.xlsx -model m -template {{.id}}|{{.Ticket~text}}|{{.日期}}|{{.amount}} -in "+in, program.AllDone)
		if got := d.prompts(0); !slices.Equal(got, want) {
			t.Errorf("%s: sent %q", in, got)
		}
	}
}

func TestRowsThatAreRequestsNeedNoTemplate(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	for in, content := range map[string]string{
		"a.txt": "one\n\ntwo\n", "b.json": `["one", {"prompt": "two"}]`, "c.csv": "prompt\none\ntwo\n", "d.tsv -lines": "one\ntwo",
		"e.jsonl": `{"prompt": "one"}` + "\n" + `{"messages": [{"role": "user", "content": "two"}]}`,
	} {
		name, _, _ := strings.Cut(in, " ")
		d.write(name, content)
		d.run("batch -model m -out "+name+".out.csv -in "+in, program.AllDone)
		if got := d.column(name+".out.csv", "answer"); !slices.Equal(got, []string{"You said: one", "You said: two"}) {
			t.Errorf("%s: got %q", in, got)
		}
	}
}

func TestSchemaFieldsBecomeColumns(t *testing.T) {
	d := newDesk(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if r.Prompt == "问1" {
			return seawalltest.Reply{Text: "```json\n" + `{"label": "yes", "score": -0.5, "tags": ["=a"]}` + "\n```", Delay: 30 * time.Millisecond}
		}
		return seawalltest.Reply{Text: `{"label": "no", "score": 2, "tags": null}`}
	}})
	d.write("in.csv", "label,body\n=old,问1\n,问2\n")
	d.write("s.json", "\ufeff"+labelSchema)
	d.run(classify+" -schema s.json", program.AllDone, `the new one is "label_2"`)
	d.wantFile("out.csv", "label,body,score,label_2,tags,error\n'=old,问1,-0.5,yes,\"[\"\"=a\"\"]\",\n,问2,2,no,,\n")

	// A copy of the checkpoint gives another format for nothing.
	d.write("out.json.jsonl", d.read("out.csv.jsonl"))
	d.run(classify+" -schema s.json -out out.json", program.AllDone, "(0 in this run)")
	d.wantFile("out.json", `[
{"label":"=old","body":"问1","score":-0.5,"label_2":"yes","tags":["=a"],"error":null},
{"label":"","body":"问2","score":2,"label_2":"no","tags":null,"error":null}
]
`)
	d.write("s.json", strings.Replace(labelSchema, `"no"`, `"no", "maybe"`, 1))
	d.refused(classify+" -schema s.json", "have changed")
}

func TestUnusableRepliesFailAndAreAskedAgain(t *testing.T) {
	const good = `{"label": "yes", "score": 1}`
	var mended atomic.Bool
	d := newDesk(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		row := r.Messages[0].Content
		switch {
		case mended.Load() || row == "good" || (row == "repaired" && len(r.Messages) > 1):
			return seawalltest.Reply{Text: good}
		case row == "refused":
			return seawalltest.Reply{Body: `{"choices":[{"message":{"role":"assistant","refusal":"I cannot."},"finish_reason":"stop"}]}`}
		case row == "content_filter":
			return seawalltest.Reply{Text: good, FinishReason: "content_filter"}
		case row == "truncated":
			return seawalltest.Reply{Text: strings.Repeat("word ", 100)}
		case row == "empty":
			return seawalltest.Reply{Body: `{"choices":[{"message":{"reasoning_content":"Hm"},"finish_reason":"stop"}],"usage":{"completion_tokens":1}}`}
		}
		return seawalltest.Reply{Text: `{"label": "perhaps", "score": 1}`}
	}})
	rows := []string{"good", "repaired", "refused", "content_filter", "truncated", "empty", "off_schema"}
	d.write("in.csv", "body\n"+strings.Join(rows, "\n"))
	d.write("s.json", labelSchema)

	d.run(classify+" -out plain.csv -max-tokens 20", program.SomeFailed, "3 of 7 rows done", "4 failed")
	d.run(classify+" -schema s.json -max-tokens 20", program.SomeFailed, "2 of 7 rows done", "5 failed")
	labels := d.column("out.csv", "label")
	for i, reason := range d.column("out.csv", "error") {
		if failed := i >= 2; strings.HasPrefix(reason, rows[i]+": ") != failed || (labels[i] == "") != failed {
			t.Errorf("the row %q has the label %q and the error %q", rows[i], labels[i], reason)
		}
	}
	if d.requests() != 7+7+3 {
		t.Errorf("%d requests, want one repair each for three rows", d.requests())
	}

	mended.Store(true)
	d.run(classify+" -schema s.json -max-tokens 500", program.AllDone, "7 of 7 rows done (5 in this run)")
	if got := d.prompts(17); !slices.Equal(got, slices.Sorted(slices.Values(rows[2:]))) || d.provider.Requests()[17].MaxTokens != 500 {
		t.Errorf("the second run asked %q", got)
	}
	if got := strings.Join(d.column("out.csv", "error"), ""); got != "" {
		t.Errorf("errors are left: %s", got)
	}
}

func TestARowWithNothingToAskFailsUnsent(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", "id,body\n1,a\n2, \n")
	d.run(classify, program.SomeFailed, `Row "2" failed: the row is empty in "body"`)
	d.write("in.csv", "id,body\n1,a\n2,b\n")
	if d.run(classify, program.AllDone); !slices.Equal(d.prompts(0), []string{"a", "b"}) {
		t.Errorf("sent %q", d.prompts(0))
	}
}

func TestATextTooLongForACellIsMarked(t *testing.T) {
	long := strings.Repeat("long ", 8000)
	d := newDesk(t, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
		return seawalltest.Reply{Text: "=" + long}
	}})
	d.write("in.csv", tickets(1))
	d.run(classify+" -out out.xlsx", program.AllDone, "cut at a cell's limit of 32767 characters: 1")
	book, err := excelize.OpenFile("out.xlsx")
	d.must(err)
	defer book.Close()
	rows, err := book.GetRows("Sheet1")
	d.must(err)
	if row := rows[1]; row[1] != "问1" || !strings.HasPrefix(row[2], "=long") || !strings.HasSuffix(row[2], "from 40001 characters]") || row[3] == "" {
		t.Errorf("got %.40q", row)
	}
	if d.run(classify, program.AllDone, "over Excel's limit"); d.column("out.csv", "answer")[0] != "'="+long {
		t.Error("the CSV file does not have all of the answer")
	}
}

func TestLimitIsReusedByTheFullRun(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", tickets(30))
	for range 2 {
		d.run(classify+" -limit 3", program.AllDone, "3 of 30 rows done", "without -limit")
	}
	if got := d.column("out.csv", "error"); !slices.Equal(d.prompts(0), []string{"问1", "问2", "问3"}) || got[2] != "" || got[29] != "not answered yet" {
		t.Errorf("sent %q, with the errors %q", d.prompts(0), got)
	}
	if d.run(classify, program.AllDone, "30 of 30 rows done (27 in this run)"); d.requests() != 30 {
		t.Errorf("%d requests", d.requests())
	}
}

func TestDryRun(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", "body\n"+strings.Repeat(strings.Repeat("问", 97)+"\n", 1000))
	d.run(classify+" -limit 40", program.AllDone)
	before := d.state()
	t.Setenv("OPENAI_BASE_URL", "")

	d.run(classify+" -dry-run -max-tokens 50 -rpm 30 -price 2,10", program.AllDone,
		"1000 rows, 40 done already, 960 to ask", "user: 问问问", "about 96000 in, and at most 48000 out", "32m0s", "Cost: up to about 0.672")
	d.run("batch -in in.csv -model m -template {{.body}} -system Hi -dry-run -concurrency 10", program.AllDone,
		"1000 to ask", "system: Hi", "8m20s", "give -price")
	d.run(classify+" -out new.xlsx -dry-run -max-tokens 100 -tpm 10000", program.AllDone, "20m0s")
	d.run("embed -in in.csv -column body -model m -dry-run -price 1", program.AllDone, "in 10 requests", "about 97000 in.", "0.0970")
	if d.state() != before {
		t.Error("something was sent or written")
	}
}

func TestAnInterruptLeavesATableOfWhatIsDone(t *testing.T) {
	var d *desk
	d = newDesk(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if r.Prompt == "问3" {
			d.interrupt()
		}
		return seawalltest.Reply{}
	}})
	d.write("in.csv", tickets(5))
	d.run(classify+" -concurrency 1", program.Stopped, "3 of 5 rows done", "to resume")
	if got := d.column("out.csv", "answer"); !slices.Equal(got, []string{"You said: 问1", "You said: 问2", "You said: 问3", "", ""}) {
		t.Errorf("got %q", got)
	}
	d.run(classify, program.AllDone, "(2 in this run)")
}

func TestAnInputThatChangesGetsNoTableOfWrongRows(t *testing.T) {
	var d *desk
	d = newDesk(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if r.Prompt == "b" {
			d.write("in.csv", "body\nb\na\n")
		}
		return seawalltest.Reply{}
	}})
	d.write("in.csv", "body\na\nb\n")
	d.run(classify, program.Stopped, "changed during the run", "the answers are safe")
	if _, err := os.Stat("out.csv"); err == nil {
		t.Errorf("there is a table: %s", d.read("out.csv"))
	}
}

func TestShardsHaveTheirOwnRows(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", tickets(40))
	d.run(classify+" -shard 1/2 -out a.csv", program.AllDone)
	d.run(classify+" -shard 2/2 -out b.csv", program.AllDone)
	d.write("out.csv.jsonl", d.read("a.csv.jsonl")+d.read("b.csv.jsonl"))
	d.run(classify, program.AllDone, "40 of 40 rows done (0 in this run)")
	if n := len(d.column("a.csv", "id")) + len(d.column("b.csv", "id")); n != 40 || d.requests() != 40 {
		t.Errorf("%d rows and %d requests", n, d.requests())
	}
}

// The fixture was written by examples/batch of the first release, with these flags.
func TestVersion1Resumes(t *testing.T) {
	const line = "batch -in in.jsonl -model m -system Be~brief. -max-tokens 50 -out "
	d := newDesk(t, seawalltest.Options{})
	d.must(os.CopyFS(".", os.DirFS(filepath.Join(testdata, "v1"))))
	d.write("s.json", labelSchema)
	stored := d.read("out.jsonl")

	d.refused(line+"out.jsonl -max-tokens 60", "have changed")
	d.refused(line+"out.jsonl -schema s.json", "have changed")
	d.run(line+"out.jsonl", program.AllDone, "4 of 4 rows done (1 in this run)")
	if added, kept := strings.CutPrefix(d.read("out.jsonl"), stored); !kept || !strings.HasPrefix(added, `{"id":"batch_req_seawall2-`) {
		t.Errorf("the output is now %s", d.read("out.jsonl"))
	}

	// Both versions in one file, also under a table's name, and as a table's checkpoint.
	for _, name := range []string{"old.json", "new.csv.jsonl"} {
		d.write(name, d.read("out.jsonl"))
		d.run(line+strings.TrimSuffix(name, ".jsonl"), program.AllDone, "(0 in this run)")
		d.wantFile(name, d.read("out.jsonl"))
	}
	if got := d.column("new.csv", "answer"); got[1] != "You said: 什么是限流？" || d.requests() != 1 {
		t.Errorf("got %q after %d requests", got, d.requests())
	}
}

// The fixtures were written by the first release of the command, with these flags
// and -max-tokens 50.
func TestVersion2Resumes(t *testing.T) {
	d := newDesk(t, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
		return seawalltest.Reply{Text: `{"label": "new"}`}
	}})
	d.must(os.CopyFS(".", os.DirFS(filepath.Join(testdata, "v2"))))
	const line = "batch -in in.csv -out out.csv -model m -system Be~brief. -template Label:~{{.body}} -schema schema.json"
	d.run(line+" -limit 1", program.AllDone)
	if got := d.column("out.csv", "error")[2]; !strings.Contains(got, "HTTP 400") {
		t.Errorf("the stored failure is %q", got)
	}
	d.run(line, program.AllDone, "3 of 3 rows done (1 in this run)")
	if got := d.column("out.csv", "label"); !slices.Equal(got, []string{"stored", "stored", "new"}) {
		t.Errorf("got %q", got)
	}
	d.run("embed -in in.csv -out vectors.jsonl -model m -column body -dimensions 4", program.AllDone, "3 of 3 rows done (1 in this run)")

	d.write("out.csv.jsonl", `{"id":"batch_req_seawall3-x","response":7}`+"\n")
	d.refused(line, "upgrade seawall")
}

func TestRefusalsNameTheRemedy(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", tickets(2))
	d.write("twice.csv", "id,body\n1,a\n1,b\n,c\n")
	d.write("fenced.csv", "```csv\n"+tickets(2)+"```\n")
	d.write("mine.csv", "my notes")
	d.write("bad.json", `{"type": 7}`)
	d.write("fake.xlsx", tickets(2))
	for flags, words := range map[string]string{
		"-template {{.text}}":    `no column is named "text"; the columns are "id", "body"`,
		"-template Hello":        "names no column",
		"-template @none":        "none",
		"-id ticket":             `no column is named "ticket"`,
		"-in twice.csv":          `duplicate id "1", first used on line 2`,
		"-in twice.csv -id id":   "line 4: the id is empty",
		"-in fake.xlsx":          "cannot be read as a workbook",
		"-in fenced.csv":         "code fence",
		"-in old.xls":            "save it as .xlsx",
		"-sheet A":               "-sheet is for",
		"-encoding klingon":      "such as gbk",
		"-delimiter ;;":          "one character",
		"-out in.csv":            "is the input",
		"-out mine.csv":          "would be lost",
		"-out out.xls":           "end its name in .xlsx",
		"-out none/out.csv":      "a folder that exists",
		"-schema bad.json":       "-schema bad.json",
		"-model=":                "give -model",
		"-max-cost 1":            "needs -price",
		"-price 1":               "want IN,OUT",
		"-price 0,15,0,60":       "decimal points",
		"-limit -1":              "negative",
		"-protocol grpc":         "chat, responses or anthropic",
		"-protocol anthropic":    "ANTHROPIC_BASE_URL",
		"-system Be brief":       "is not a flag",
		"-demo -base-url http:x": "drop it",
		"-prompt-text x":         "see seawall batch -help",
	} {
		d.refused(classify+" "+flags, words)
	}
	d.run(classify+" -in twice.csv -id=", program.AllDone, "3 of 3")
}

func TestAWrongKeyStopsTheRunAndIsNamed(t *testing.T) {
	d := newDesk(t, seawalltest.Options{Faults: []seawalltest.Fault{{Rate: 1, Status: http.StatusUnauthorized}}})
	d.write("in.csv", tickets(500))
	if d.run(classify, program.Stopped, "OPENAI_API_KEY", "500 left"); d.requests() > 50 {
		t.Errorf("%d requests", d.requests())
	}
}

func TestHelpAndDemos(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.run("", program.AllDone, "seawall batch -in", "seawall embed -in", "seawall check", "-demo")
	d.run("embed -help", program.AllDone, "-column")
	d.refused("-in in.csv", "begin with batch")
	before := d.state()
	d.run("-demo", program.AllDone, "SIMULATED", "6 of 6 rows done", "T-2  login")
	d.run("-demo embed", program.AllDone, `"embedding":[`)
	d.run("check -demo", program.AllDone, "model   works")
	if d.state() != before {
		t.Error("a demo left files, or used the real provider")
	}

	d.write("in.csv", tickets(2))
	d.write("s.json", `{"$ref": "#/$defs/a", "$defs": {"a": `+labelSchema+`}}`)
	d.run(classify+" -demo -schema s.json", program.AllDone)
	if got := d.column("out.csv", "label"); got[1] != "yes" {
		t.Errorf("got %q", got)
	}
	d.refused(classify+" -schema s.json", "have changed")
}
