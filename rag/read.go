package rag

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/textfile"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// ReadDocuments reads a folder of .md and .txt files, one such file, or a file of
// JSON Lines. Files are UTF-8, or UTF-16 with a byte-order mark.
//
// A file's ID is its path within the folder, with forward slashes. Its title is
// that of its front matter, or the "# " heading that it starts with, or its name.
//
// A JSON line has "text", and may have "id" (or "_id"), "title" and an object
// "metadata". Numbers and booleans stand for their text, and other fields are
// ignored. The default ID is the file's name and the line's number, as in
// "faq.jsonl:7". A malformed line or a repeated ID is an error.
//
// Skipped names whatever was left out, and why: hidden files, other types, files
// that cannot be read as text, and empty documents. Finding no document at all is
// an error, which comes with skipped.
func ReadDocuments(path string) (docs []Document, skipped []error, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		docs, skipped, err = readFolder(path)
	case isText(path):
		docs = make([]Document, 1)
		docs[0], err = readFile(path, filepath.Base(path))
	default:
		docs, skipped, err = readLines(path)
	}
	if err == nil && len(docs) == 0 {
		err = fmt.Errorf("%s has no documents; give a folder of .md and .txt files, or a file of JSON Lines", path)
	}
	if err != nil {
		return nil, skipped, fmt.Errorf("rag: reading documents: %w", err)
	}
	return docs, skipped, nil
}

func isText(path string) bool {
	return slices.Contains([]string{".md", ".markdown", ".txt"}, strings.ToLower(filepath.Ext(path)))
}

func readFolder(root string) (docs []Document, skipped []error, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(id string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, filepath.FromSlash(id))
		switch {
		case id == ".":
			return err
		case err != nil:
			skipped = append(skipped, fmt.Errorf("%s: %w", path, err))
		case strings.HasPrefix(entry.Name(), "."):
			skipped = append(skipped, fmt.Errorf("%s: it is hidden", path))
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			if doc, err := readFile(path, id); err != nil {
				skipped = append(skipped, err)
			} else {
				docs = append(docs, doc)
			}
		}
		return nil
	})
	return docs, skipped, err
}

var (
	frontMatter = regexp.MustCompile(`\A---[ \t]*\n([\w-]+:(?s:.*?)\n)---[ \t]*(?:\n|\z)`)
	titleField  = regexp.MustCompile(`(?m)^title:[ \t]*(?:"(.*)"|'(.*)'|([^>|\s].*?))[ \t]*$`)
	heading     = regexp.MustCompile(`\A\s*#[\pZ\t]+(\S.{0,200}?)(?:[ \t]+#+)?[ \t]*(?:\n|\z)`)
)

func readFile(path, id string) (Document, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return Document{}, err
	case !info.Mode().IsRegular(): // opening a pipe would wait for ever
		return Document{}, fmt.Errorf("%s: it is not a regular file, and links to folders are not followed", path)
	case !isText(path):
		return Document{}, fmt.Errorf("%s: it is not .md or .txt; convert it or, if it is JSON Lines, give its own path", path)
	}
	text, err := textfile.Read(path, ingest.MaxText)
	if err != nil {
		return Document{}, err
	}
	text = strings.TrimSpace(text)
	title := ""
	if m := frontMatter.FindStringSubmatch(text); m != nil {
		text = text[len(m[0]):]
		if field := titleField.FindStringSubmatch(m[1]); field != nil {
			title = cmp.Or(field[1:]...)
		}
	}
	if m := heading.FindStringSubmatch(text); m != nil && (title == "" || title == m[1]) {
		title, text = m[1], text[len(m[0]):]
	}
	if text = strings.TrimSpace(text); text == "" && title == "" {
		return Document{}, fmt.Errorf("%s: it is empty", path)
	}
	doc := Document{ID: id, Title: cmp.Or(title, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))), Text: text}
	if fault := ingest.Check(doc); fault != "" {
		return Document{}, fmt.Errorf("%s: it %s", path, fault)
	}
	return doc, nil
}

func readLines(path string) (docs []Document, skipped []error, err error) {
	seen := make(map[string]int)
	for line, err := range textfile.Lines(path, ingest.MaxText) {
		if err != nil {
			return nil, nil, err
		}
		text := bytes.TrimSpace(line.Text)
		if len(text) == 0 {
			continue
		}
		doc, err := parseLine(text, fmt.Sprintf("%s:%d", filepath.Base(path), line.Number))
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("%s: line %d: %w", path, line.Number, err)
		case strings.TrimSpace(doc.Title+doc.Text) == "":
			skipped = append(skipped, fmt.Errorf("%s: line %d: it is empty", path, line.Number))
		case seen[doc.ID] != 0:
			return nil, nil, fmt.Errorf("%s: line %d: the ID %q is also on line %d; give each document its own",
				path, line.Number, doc.ID, seen[doc.ID])
		default:
			docs, seen[doc.ID] = append(docs, doc), line.Number
		}
	}
	return docs, skipped, nil
}

func parseLine(line []byte, defaultID string) (Document, error) {
	var given map[string]jsontext.Value
	if err := json.Unmarshal(line, &given); err != nil {
		const remedy = "write one JSON object on each line (jq -c . does that for indented JSON, and jq -c '.[]' for an array)"
		if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return Document{}, fmt.Errorf("invalid JSON: %w; %s", e.Err, remedy)
		}
		return Document{}, errors.New("this is not an object; " + remedy)
	}
	// Go writes a Document's fields with capitals, and so do spreadsheets.
	fields := make(map[string]jsontext.Value, len(given))
	for name, value := range given {
		name = strings.ToLower(strings.TrimSpace(name))
		if fields[name] != nil {
			return Document{}, fmt.Errorf("%q is there in two spellings; keep one", name)
		}
		fields[name] = value
	}
	if fields["text"] == nil {
		return Document{}, fmt.Errorf(`there is no "text" among %.40q; give the document's text that name`, slices.Sorted(maps.Keys(given)))
	}
	if fields["id"] == nil {
		fields["id"] = fields["_id"]
	}
	var metadata map[string]jsontext.Value
	if value := fields["metadata"]; value != nil && json.Unmarshal(value, &metadata) != nil {
		return Document{}, errors.New(`"metadata" is not an object; write it like {"tenant": "acme"}`)
	}

	var err error
	scalar := func(from map[string]jsontext.Value, name string) (s string) {
		switch value := from[name]; value.Kind() {
		case '"':
			err = cmp.Or(err, json.Unmarshal(value, &s))
		case '0', 't', 'f': // as written, so that a long number keeps its digits
			s = string(value)
		case '{', '[':
			err = cmp.Or(err, fmt.Errorf("%q is an array or an object; make it a string", name))
		default:
		}
		return s
	}
	doc := Document{ID: cmp.Or(scalar(fields, "id"), defaultID), Title: scalar(fields, "title"), Text: scalar(fields, "text")}
	for key, value := range metadata {
		if doc.Metadata == nil {
			doc.Metadata = make(map[string]string)
		}
		switch value.Kind() {
		case 'n':
		case '{', '[': // no filter will match a part of it, but a source can show it
			doc.Metadata[key] = string(value)
		default:
			doc.Metadata[key] = scalar(metadata, key)
		}
	}
	if fault := ingest.Check(doc); fault != "" {
		return Document{}, errors.New("the document " + fault)
	}
	return doc, err
}
