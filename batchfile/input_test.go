package batchfile_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestRowsBecomeRequests(t *testing.T) {
	const (
		hi     = `{"role":"user","content":"hi"}`
		system = `{"role":"system","content":"Be \"brief\"."}`
		usual  = `{"model":"m","max_tokens":9,"messages":[` + system + `,` + hi + `]}`
	)
	for _, tc := range []struct{ row, id, body, note string }{
		{`{"id":"a","prompt":"hi"}`, "a", usual, ""},
		{`{"prompt":"hi"}`, "row-1", usual, ""},
		{`{"id":null,"prompt":"hi","messages":null}`, "row-1", usual, ""},
		{`{"id":12345678901234567890,"prompt":"hi"}`, "12345678901234567890", usual, ""},
		{`{"id":70.0,"prompt":"hi"}`, "70", usual, ""},
		{`{"ID":0,"Prompt ":"hi"}`, "0", usual, ""},
		{`{"id":"问 \"1\"","messages":[ ` + hi + `]}`, `问 "1"`, usual, ""},
		{`{"id":1,"prompt":"hi","topic":"x"}`, "1", usual, `"topic" is not sent`},
		{`{"custom_id":"c","method":"POST","url":"/v1/chat/completions","body":{"stream":true,"messages":[` + hi + `]}}`, "c", usual, ""},
		{
			`{"id":1,"prompt":"hi","system":"own","temperature":0,"max_completion_tokens":5}`, "1",
			`{"model":"m","temperature":0,"max_completion_tokens":5,"messages":[{"role":"system","content":"own"},` + hi + `]}`, "",
		},
		{
			`{"id":1,"messages":[{"role":"developer","content":"own"},` + hi + `]}`, "1",
			`{"model":"m","max_tokens":9,"messages":[{"role":"developer","content":"own"},` + hi + `]}`, "keep their own",
		},
		{
			`{"custom_id":"c","body":{"model":"big","max_tokens":7,"top_k":3,"messages":[` + hi + `]}}`, "c",
			`{"model":"big","max_tokens":7,"top_k":3,"messages":[` + system + `,` + hi + `]}`, `"big" use that, not "m"`,
		},
	} {
		t.Run(tc.row, func(t *testing.T) {
			j := newJob(t, "in.jsonl", tc.row, seawalltest.Options{})
			var progress strings.Builder
			j.System, j.MaxTokens, j.Progress = `Be "brief".`, 9, &progress
			j.run()
			var got, want any
			sent := j.provider.Requests()[0].Body
			j.must(json.Unmarshal(sent, &got))
			j.must(json.Unmarshal([]byte(tc.body), &want))
			if _, ok := j.results(j.out)[tc.id]; !ok || !reflect.DeepEqual(got, want) {
				t.Errorf("sent %s and wrote %s", sent, j.read(j.out))
			}
			if text := progress.String(); !strings.Contains(text, tc.note) || strings.Contains(text, "Note") != (tc.note != "") {
				t.Errorf("the notes are %q, want %q", text, tc.note)
			}
		})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
			return s
		}
	}
	saves := map[string]func(string) string{
		"mark":       func(s string) string { return "\ufeff" + s },
		"UTF-16LE":   utf16(unicode.LittleEndian),
		"UTF-16BE":   utf16(unicode.BigEndian),
		"CRLF":       func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"blank":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", " \n\t\n\n") },
		"no newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
	}
	want := map[string]string{"row-1": "[INST] a, b", "row-2": "你好 😀", "row-3": `{"a": 1}`}
	for file, clean := range map[string]string{
		"in.TXT":   "[INST] a, b\n你好 😀\n{\"a\": 1}\n",
		"in.jsonl": `{"prompt":"[INST] a, b"}` + "\n" + `{"prompt":"你好 \ud83d\ude00"}` + "\n" + `{"prompt":"{\"a\": 1}"}` + "\n",
	} {
		for name, save := range saves {
			t.Run(file+" "+name, func(t *testing.T) {
				j := newJob(t, file, save(clean), seawalltest.Options{})
				j.run()
				got := map[string]string{}
				for id, r := range j.results(j.out) {
					got[id] = r.text()
				}
				if j.write(j.in, clean); !maps.Equal(got, want) || j.run().Resumed != 3 {
					t.Errorf("got %q, or the clean file does not resume it", got)
				}
			})
		}
	}
}

func TestALineOfMegabytes(t *testing.T) {
	long := strings.Repeat("x", 3<<20)
	j := newJob(t, "in.txt", "a\n"+long+"\nb\n", seawalltest.Options{})
	if j.run(); j.results(j.out)["row-2"].text() != long || j.run().Resumed != 3 {
		t.Error("the long row did not come through")
	}
}

func TestFaultyInputIsRefusedWhole(t *testing.T) {
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(`{"prompt":"你好"}`)
	for line, words := range map[string]string{
		`{"id":9,"prompt":"a`:                             "cut short",
		`{'id':9}`:                                        "broken at byte 2",
		`{"prompt":"a"},`:                                 "broken at byte 15",
		`{"prompt":"a"}{"prompt":"b"}`:                    "one object on the line",
		`{"prompt":"a","prompt":"b"}`:                     "duplicate",
		`{"prompt":"a","Prompt":"b"}`:                     "given twice",
		`{"prompt":"\ud83d"}`:                             "surrogate",
		`"a"`:                                             "not a JSON object",
		`{"id":"2","prompt":"a"}`:                         `duplicate id "2", first used on line 2`,
		`{"id":"","prompt":"a"}`:                          "the id is empty",
		`{"id":[1],"prompt":"a"}`:                         "neither text nor a number",
		`{"id":9,"question":"a"}`:                         "prompt is missing",
		`{"prompt":" "}`:                                  "prompt is empty",
		`{"prompt":"a","temperature":"0.5"}`:              "not a number",
		`{"messages":[{"role":"User","content":"a"}]}`:    `write "user"`,
		`{"prompt":5}`:                                    "not text",
		`{"prompt":"a","system":5}`:                       "not text",
		`{"prompt":"a","messages":[]}`:                    "more than one of",
		`{"messages":[]}`:                                 "prompt is empty",
		`{"messages":"a"}`:                                "must be a list",
		`{"messages":["a"]}`:                              "message 1",
		`{"messages":[{"from":"human"}]}`:                 `no "role"`,
		`{"messages":[{"role":"user"}]}`:                  "prompt is empty",
		`{"body":{"prompt":"a"}}`:                         "prompt is missing",
		`{"url":"/v1/embeddings","body":{}}`:              "only /v1/chat/completions",
		`{"custom_id":"a","response":{"status_code":20}}`: "a batch's output",
		gbk: "iconv",
	} {
		t.Run(words, func(t *testing.T) {
			j := newJob(t, "in.jsonl", prompts(3)+"\n"+line+"\n", seawalltest.Options{})
			j.System = "s"
			j.refused(batchfile.ErrInput, j.in+": line 5: ", words)
			if _, err := os.Stat(j.out); err == nil {
				t.Error("an output was made")
			}
		})
	}
}

func TestOtherFormatsAreNamed(t *testing.T) {
	for _, tc := range []struct{ name, text, words string }{
		{"in.json", `[{"prompt":"a"}]`, "JSON array"},
		{"in.txt", "[\n \"a\",\n \"b\"\n]", "JSON array"},
		{"in.txt", `["a", "b"]`, "JSON array"},
		{"in.json", "{\n \"prompt\": \"a\"\n}", "several lines"},
		{"in.csv", "问题\na", "CSV"},
		{"in.jsonl", "id,prompt\n1,a", "CSV"},
		{"in.txt", "id\tquestion\n1\ta", "CSV"},
		{"in.txt", `"name";"prompt"`, "CSV"},
		{"in.txt", "Ticket number\tText of it\r\n1\tHello\r\n2\tBye\r\n", "tab-separated"},
		{"in.txt", "工单导出\t\n\t\n编号\t内容\n1\t\"第一行\n第二行\n第三行\"\n2\t谢谢\n", "tab-separated"},
		{"in.txt", "body\n" + strings.Repeat("Hello\n", 500) + "\"one\ntwo\"\n", "tab-separated"},
		{"in.txt", prompts(1), ".jsonl"},
		{"in", "What is a wall?", ".txt"},
		{"in.xlsx", "PK\x03\x04\x14\x00\x06\x00", "xlsx"},
		{"in.jsonl", "\n \n", "empty"},
	} {
		t.Run(tc.name+" "+tc.words, func(t *testing.T) {
			newJob(t, tc.name, tc.text, seawalltest.Options{}).refused(batchfile.ErrInput, tc.name, tc.words)
		})
	}
}

func TestSeveralFaultsAreReportedAtOnce(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(1)+strings.Repeat("{}\n", 500), seawalltest.Options{})
	if _, err := j.try(); strings.Count(fmt.Sprint(err), "prompt is missing") != 10 {
		t.Errorf("got %v, want the first ten", err)
	}
}

func TestBadArguments(t *testing.T) {
	j := newJob(t, "in.jsonl", prompts(1), seawalltest.Options{})
	j.Model = ""
	j.refused(batchfile.ErrInput, "no model")
	for _, o := range []batchfile.Options{{Workers: -1}, {MaxTokens: -1}, {MaxPause: -2}, {Shard: 1}, {Shard: 2, Shards: 2}} {
		j.Options, j.Model = o, "m"
		if _, err := j.try(); err == nil || !strings.Contains(err.Error(), "Options.") {
			t.Errorf("%+v gave %v", o, err)
		}
	}
	j.Options = batchfile.Options{Model: "m"}
	dir := filepath.Dir(j.in)
	for _, tc := range []struct {
		in, out string
		kind    error
	}{
		{j.in + "x", j.out, os.ErrNotExist},
		{dir, j.out, batchfile.ErrInput},
		{j.in, dir, batchfile.ErrOutput},
		{j.in, filepath.Join(dir, "none", "out"), batchfile.ErrOutput},
	} {
		_, err := batchfile.Run(t.Context(), j.chatter, tc.in, tc.out, j.Options)
		j.wantError(err, tc.kind)
	}
}

func TestPromptsWithSomeTabsOrQuotesAreNoTable(t *testing.T) {
	for _, text := range []string{
		"Translate:\tone\nWhy?\nHow?\n",
		"\tone\n\ttwo\n\tthree\n",
		"one\t\ntwo\t\nthree\t\n",
		"\"Hello\" means what?\n\"An open quote\nA 5\" disk?\n",
	} {
		if s := newJob(t, "in.txt", text, seawalltest.Options{}).run(); s.Done != 3 {
			t.Errorf("%q: got %v", text, s)
		}
	}
}
