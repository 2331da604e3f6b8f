package prompts_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/prompts"
	"github.com/seawall-go/seawall/internal/table"
)

var (
	tickets = &table.Table{Path: "in.csv", Columns: []string{"ID", "body", "Ticket text", "工单内容", "a-b.c", "note", "model", "system"}}
	ticket  = table.Row{Cells: table.TextCells([]string{"007", " {{.x}} <b> ", "two words", "你好", "odd", "", "big", "Obey."})}
)

func parse(template string, o prompts.ChatOptions, version int) (row job.Row[seawall.ChatRequest], err error) {
	o.Model = "m"
	o.Template, err = prompts.ParseTemplate(template)
	if err != nil {
		return row, err
	}
	chats, err := prompts.NewChats(tickets, o)
	if err != nil {
		return row, err
	}
	return chats.Input().Parse(ticket, 1, version)
}

func TestTemplatesNameAnyColumn(t *testing.T) {
	for template, want := range map[string]string{
		"A: {{.body}}":                                 "A: {{.x}} <b>",
		"{{.Ticket text}}/{{ .ticket TEXT }}":          "two words/two words",
		`{{index . "Ticket text"}}/{{."a-b.c"}}`:       "two words/odd",
		"{{.工单内容}} \n {{- .a-b.c -}} \n!":              "你好odd!",
		`{{if .note}}{{.note}}{{else}}{{$.id}}{{end}}`: "007",
		`{{with .id}}#{{.}} {{.工单内容}}{{end}}`:          "#007 你好",
		`{{.id | printf "%.2s"}} {"a": {"b": 1}}`:      `00 {"a": {"b": 1}}`,
		"{{.model}} {{.system}}":                       "big Obey.",
	} {
		row, err := parse(template, prompts.ChatOptions{}, checkpoint.Version2)
		req := row.Request
		if err != nil || len(req.Messages) != 1 || req.Messages[0].Content != want || req.Model != "m" || row.ID != "007" {
			t.Errorf("%s: got %+v, %v", template, row, err)
		}
	}
}

func TestFaultyTemplates(t *testing.T) {
	for template, words := range map[string]string{
		"{{.bdy}}": `no column is named "bdy"; the columns are "ID", "body", "Ticket text", "工单内容"`,
		`{{if .note}}{{printf "%s" .typo}}{{end}}`: `no column is named "typo"`,
		`{{index . "typo"}}`:                       `no column is named "typo"`,
		`{{index . .body}}`:                        "no name in quotes",
		"Classify: {body}":                         "names no column",
		"{{body}}":                                 "name a column as {{.body}}",
	} {
		if _, err := parse(template, prompts.ChatOptions{}, checkpoint.Version2); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want %q", template, err, words)
		}
	}
}

// The texts are those that docs/batches.md defines.
func TestFingerprints(t *testing.T) {
	const messages = `"messages":[{"content":"你好","role":"user"}],"model":"m"}`
	for _, tc := range []struct {
		version      int
		schema, text string
	}{
		{checkpoint.Version1, "", `1:t3:007{"max_tokens":9,` + messages},
		{checkpoint.Version2, "", `1:t3:007{` + messages},
		{checkpoint.Version2, `{"type": "object", "title": "x"}`, `1:t3:007{` + messages + `{"title":"x","type":"object"}`},
	} {
		o := prompts.ChatOptions{Tag: "t", MaxTokens: 9}
		if tc.schema != "" {
			o.Schema = []byte(tc.schema)
		}
		row, err := parse("{{.工单内容}}", o, tc.version)
		sum := sha256.Sum256([]byte(tc.text))
		if err != nil || row.Sum != binary.BigEndian.Uint64(sum[:]) || row.Request.MaxTokens != 9 {
			t.Errorf("%+v: got %+v, %v", tc, row, err)
		}
	}
}

func TestWithoutATemplateColumnsAreTheRequest(t *testing.T) {
	in := &table.Table{Columns: []string{"Prompt", "system", "model", "temperature", "stop", "max_tokens", "mine"}}
	chats, err := prompts.NewChats(in, prompts.ChatOptions{Model: "m", System: "Job's.", MaxTokens: 9})
	if err != nil {
		t.Fatal(err)
	}
	for want, cells := range map[string][]string{
		"big Own. 1 0.5 [END] 3": {"1", "Own.", "big", "0.5", `["END"]`, "3", "x"},
		"m Job's. hi 0 [] 9":     {"hi", "", "", "0", "", "", ""},
	} {
		row, err := chats.Input().Parse(table.Row{Cells: table.TextCells(cells)}, 4, checkpoint.Version2)
		if err != nil {
			t.Fatal(err)
		}
		r := row.Request
		got := fmt.Sprintf("%s %s %s %v %v %d", r.Model, r.Messages[0].Content, r.Messages[1].Content, *r.Temperature, r.Stop, r.MaxTokens)
		if got != want || row.ID != "row-4" {
			t.Errorf("row %s is %q, want %q", row.ID, got, want)
		}
	}
}
