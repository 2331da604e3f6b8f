package rag_test

import (
	"errors"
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
		{ID: "b.md", Title: "C#: a guide", Text: "# Start\nHere."},
		{ID: "c.md", Title: "c", Text: "---\nNot front matter\n---\nText."},
		{ID: "sub/运费.TXT", Title: "运费", Text: "你好"},
	}
	if !reflect.DeepEqual(docs, want) || len(skipped) != 5 {
		t.Fatalf("got %q and skipped %v\nwant %q", docs, skipped, want)
	}
	wantText(t, errors.Join(skipped...).Error(), "gbk.txt", "save the file as UTF-8", "empty.md", "scan.pdf", "._a.md", ".git")

	if docs, _, err = rag.ReadDocuments(filepath.Join(dir, "a.md")); err != nil || !reflect.DeepEqual(docs, want[:1]) {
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
		"", `{"ID": "b", "Title": "B", "Text": "b", "Metadata": null, "url": []}`, `{"_id": "c", "text": "c"}`, `{"text": "d"}`, `{"text": ""}`)
	must(t, err)
	want := []rag.Document{
		{ID: "12345678901234567890", Text: "a", Metadata: map[string]string{"tenant": "7", "new": "true", "tags": `["x"]`}},
		{ID: "b", Title: "B", Text: "b"}, {ID: "c", Text: "c"}, {ID: "d.jsonl:5", Text: "d"},
	}
	if !reflect.DeepEqual(docs, want) || len(skipped) != 1 {
		t.Errorf("got %q and skipped %v\nwant %q", docs, skipped, want)
	}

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
