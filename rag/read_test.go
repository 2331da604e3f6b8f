package rag_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/rag"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

// exported returns docs without what they remember of their files.
func exported(docs []rag.Document) (list []rag.Document) {
	for _, d := range docs {
		list = append(list, rag.Document{ID: d.ID, Title: d.Title, Text: d.Text, Metadata: d.Metadata})
	}
	return list
}

func TestReadFolder(t *testing.T) {
	dir := folder(t, map[string]string{
		"a.md":         "\ufeff\r\n# Returns #\r\n\r\nThirty days.\r\n",
		"b.md":         "---\ntitle: \"C#: a guide\"\ntags: [x]\n---\n\n# Start\nHere.",
		"c.md":         "---\nNot front matter\n---\nText.",
		"sub/运费.TXT":   "\xff\xfe\x60\x4f\x7d\x59", // UTF-16
		"gbk.txt":      "\xc4\xe3\xba\xc3",
		"empty.md":     " \n",
		"scan.pdf":     "%PDF",
		"._a.md":       "resource fork",
		".git/note.md": "private",
	})
	docs, skipped, err := rag.ReadDocuments(dir)
	must(t, err)
	want := []rag.Document{
		{ID: "a.md", Title: "Returns", Text: "Thirty days."},
		{ID: "b.md", Title: "C#: a guide", Text: "# Start\nHere.", Metadata: map[string]string{"front.title": "C#: a guide", "front.tags": `["x"]`}},
		{ID: "c.md", Title: "c", Text: "---\nNot front matter\n---\nText."},
		{ID: "sub/运费.TXT", Title: "运费", Text: "你好"},
	}
	if !reflect.DeepEqual(exported(docs), want) || len(skipped) != 5 {
		t.Fatalf("got %q and skipped %v\nwant %q", docs, skipped, want)
	}
	wantText(t, errors.Join(skipped...).Error(), "gbk.txt", "save the file as UTF-8", "empty.md", "scan.pdf", "._a.md", ".git")

	if docs, _, err = rag.ReadDocuments(filepath.Join(dir, "a.md")); err != nil || !reflect.DeepEqual(exported(docs), want[:1]) {
		t.Errorf("one file gave %q, %v", docs, err)
	}
	_, _, err = rag.ReadDocuments(filepath.Join(dir, "missing"))
	wantError(t, err, os.ErrNotExist)
	if _, skipped, err = rag.ReadDocuments(folder(t, map[string]string{"scan.pdf": ""})); err == nil || len(skipped) != 1 {
		t.Errorf("a folder with nothing to read gave %v, %v", skipped, err)
	}
}

func TestReadJSONLines(t *testing.T) {
	read := func(lines ...string) ([]rag.Document, []error, error) {
		return rag.ReadDocuments(filepath.Join(folder(t, map[string]string{"d.jsonl": strings.Join(lines, "\r\n")}), "d.jsonl"))
	}
	docs, skipped, err := read(
		"\ufeff"+`{"id": 12345678901234567890, "title": null, "text": "a", "metadata": {"tenant": 7, "new": true, "tags": ["x"], "no": null}}`,
		"", `{"ID": "b", "Title": "B", "Text": "b", "Metadata": null, "url": []}`, `{"_id": "c", "text": "c"}`, `{"text": "d", "url": "u"}`, `{"text": ""}`)
	must(t, err)
	want := []rag.Document{
		{ID: "12345678901234567890", Text: "a", Metadata: map[string]string{"tenant": "7", "new": "true", "tags": `["x"]`}},
		{ID: "b", Title: "B", Text: "b"}, {ID: "c", Text: "c"}, {ID: "d.jsonl:5", Text: "d"},
	}
	if !reflect.DeepEqual(docs, want) || len(skipped) != 2 {
		t.Errorf("got %q and skipped %v\nwant %q", docs, skipped, want)
	}
	wantText(t, errors.Join(skipped...).Error(), `line 3: the field "url" is ignored`, "line 6: it is empty")

	for line, cause := range map[string]string{
		`{"id": 1, "text": "again"}`: "also on line 1", `{"content": "a"}`: `no "text" among ["content"]`,
		`{"text": "cut`: "invalid JSON", `[{"text": "a"}]`: "jq", `{"text": "a"} {"text": "b"}`: "invalid JSON",
		`{"text": ["a"]}`: "make it a string", `{"text": "a", "metadata": "b"}`: "not an object",
		`{"text": "a", "Text": "b"}`: "two spellings", `{"text": "\ud800"}`: "invalid JSON", "\xc4\xe3": "UTF-8",
	} {
		if _, _, err := read(`{"id": "1", "text": "a"}`, line); err == nil {
			t.Errorf("%s was accepted", line)
		} else {
			wantText(t, err.Error(), "d.jsonl: line 2", cause)
		}
	}
}

func TestFrontMatter(t *testing.T) {
	type fields = map[string]string
	bomb := "a: &a [" + strings.Repeat("x", 5000) + "]\nb: [" + strings.Repeat("*a, ", 90) + "*a]"
	for name, c := range map[string]struct {
		yaml, title string
		want        fields
		skipped     string
	}{
		"values": {
			yaml: "# a comment\ntenant: other\nversion: 1.10\ndraft: True\nday: 2024-03-01\nnone:\nby:\n  team: &t 文档\nfor:\n- *t\n- 7", title: "a",
			want: fields{
				"front.tenant": "other", "front.version": "1.10", "front.draft": "true", "front.day": "2024-03-01",
				"front.by.team": "文档", "front.for": `["文档","7"]`,
			},
		},
		"folded title": {yaml: "title: >\n  It's\n  long", title: "It's long", want: fields{"front.title": "It's long\n"}},
		"malformed":    {yaml: "tags: x\ntitle: C#: a guide", title: "C#: a guide", skipped: "line 3"},
		"repeated key": {yaml: "a: 1\na: 2", title: "a", skipped: "already defined"},
		"circular":     {yaml: "a: &a [*a]", title: "a", skipped: "valid YAML"},
		"too large":    {yaml: bomb, title: "a", skipped: "64 KiB"},
	} {
		docs, skipped, err := rag.ReadDocuments(folder(t, fields{"a.md": "---\n" + c.yaml + "\n---\nText."}))
		must(t, err)
		want := []rag.Document{{ID: "a.md", Title: c.title, Text: "Text.", Metadata: c.want}}
		if !reflect.DeepEqual(exported(docs), want) || (len(skipped) > 0) != (c.skipped != "") {
			t.Errorf("%s: got %q and skipped %v\nwant %q", name, exported(docs), skipped, want)
		} else if c.skipped != "" {
			wantText(t, skipped[0].Error(), "a.md", c.skipped)
		}
	}
}

func TestHitsPointIntoTheirFiles(t *testing.T) {
	docs, skipped, err := rag.ReadDocuments(folder(t, map[string]string{
		"a.md":  "\ufeff---\r\ntags: [x]\r\n---\r\n\r\n# Setup\r\n\r\nApples.\r\n\r\n## Setup\r\nPears.\r\n",
		"b.mdx": "import Tabs from '@theme/Tabs'\n\n## Plums {#own}\n\n<Tabs>\nFigs.\n</Tabs>\n",
		"c.html": "<!doctype html>\n<title>Fruit &amp; nuts</title>\n<nav>Apples</nav>\n<script>pears()</script>\n" +
			"<h1>Shop</h1>\n<h2 id=q>Quinces</h2>\n<p>Few.",
		"d.txt": "\n\nLimes.",
	}))
	if must(t, err); len(skipped) > 0 || docs[2].Title != "Fruit & nuts" || docs[2].Text != "# Shop\n\n## Quinces\n\nFew." {
		t.Fatalf("got %q and skipped %v", exported(docs), skipped)
	}
	x := newIndex(t, rag.IndexOptions{}, docs...)
	check := func(question, want string) {
		t.Helper()
		found, err := x.Retrieve(t.Context(), rag.Query{Text: question})
		must(t, err)
		got := ""
		for _, h := range found {
			got += fmt.Sprintf("%s:%d#%s %q %q", h.ID, h.Line, h.Anchor, h.Headings, h.Text)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", question, got, want)
		}
	}
	check("apples", `a.md:7#setup ["Setup"] "Apples."`)
	check("pears", `a.md:9#setup-1 ["Setup" "Setup"] "## Setup\nPears."`)
	check("figs", `b.mdx:3#own ["Plums"] "## Plums {#own}\n\nFigs."`)
	check("quinces", `c.html:5#q ["Shop" "Quinces"] "# Shop\n\n## Quinces\n\nFew."`)
	check("limes", `d.txt:3# [] "Limes."`)
	check("theme tabs", "")

	// What the caller takes out of the text must not come back from the file.
	docs[0].Text = strings.ReplaceAll(docs[0].Text, "Apples", "Dates")
	must(t, x.Add(t.Context(), docs...))
	check("apples", "")
	check("dates", `a.md:1# [] "Dates."`)
}
