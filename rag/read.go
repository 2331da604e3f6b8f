package rag

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/seawall-go/seawall/internal/textfile"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// ReadDocuments reads a folder of .md, .mdx, .html and .txt files, one such file, or
// a file of JSON Lines. Files are UTF-8, or UTF-16 with a byte-order mark.
//
// A file's ID is its path within the folder, with forward slashes. Its title is
// that of its front matter or title element, or the top-level heading that it
// starts with, or its name. Each field of YAML front matter becomes metadata under
// "front." and its name, so that a file cannot claim a tenant. A page's text is its
// content as Markdown. Each document remembers its file, for [Hit.Line] and
// [Hit.Anchor], as long as its Text is not changed.
//
// A JSON line has "text", and may have "id" (or "_id"), "title" and an object
// "metadata". Numbers and booleans stand for their text. The default ID is the
// file's name and the line's number, as in "faq.jsonl:7". A malformed line or a
// repeated ID is an error.
//
// Skipped names whatever was left out, and why: hidden files, other types, files
// that cannot be read as text, empty documents, front matter that is malformed, and
// each other field of a JSON line, once. Finding no document at all is an error,
// which comes with skipped.
func ReadDocuments(path string) (docs []Document, skipped []error, err error) {
	var r reader
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		err = r.folder(path)
	case formatOf(path) != "":
		err = r.file(path, filepath.Base(path))
	default:
		err = r.lines(path)
	}
	if err == nil && len(r.docs) == 0 {
		err = fmt.Errorf("%s has no documents; give a folder of .md, .mdx, .html and .txt files, or a file of JSON Lines", path)
	}
	if err != nil {
		return nil, r.skipped, fmt.Errorf("rag: reading documents: %w", err)
	}
	return r.docs, r.skipped, nil
}

// A reader collects documents, and what it has left out.
type reader struct {
	docs    []Document
	skipped []error
}

func (r *reader) skip(format string, args ...any) {
	r.skipped = append(r.skipped, fmt.Errorf(format, args...))
}

// formatOf returns "" for a file of another type.
func formatOf(path string) ingest.Format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".md", ".markdown", ".txt":
		return ingest.Markdown
	case ".mdx":
		return ingest.MDX
	case ".html", ".htm", ".xhtml":
		return ingest.HTML
	}
	return ""
}

func (r *reader) folder(root string) error {
	return fs.WalkDir(os.DirFS(root), ".", func(id string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, filepath.FromSlash(id))
		switch {
		case id == ".":
			return err
		case err != nil:
			r.skip("%s: %w", path, err)
		case strings.HasPrefix(entry.Name(), "."):
			r.skip("%s: it is hidden", path)
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			if err := r.file(path, id); err != nil {
				r.skipped = append(r.skipped, err)
			}
		}
		return nil
	})
}

func (r *reader) file(path, id string) error {
	format := formatOf(path)
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case !info.Mode().IsRegular(): // opening a pipe would wait for ever
		return fmt.Errorf("%s: it is not a regular file, and links to folders are not followed", path)
	case format == "":
		return fmt.Errorf("%s: it is not .md, .mdx, .html or .txt; convert it or, if it is JSON Lines, give its own path", path)
	}
	content, err := textfile.Read(path, ingest.MaxText)
	if err != nil {
		return err
	}
	title, metadata, err := readFrontMatter(content)
	if err != nil {
		r.skip("%s: its front matter, but for the title, is left out: %w", path, err)
	}
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	file, err := ingest.NewFile(name, format, content, title)
	if err != nil {
		return fmt.Errorf("%s: %w; close the elements that it leaves open", path, err)
	}
	if file.Title == "" && file.Text == "" {
		return fmt.Errorf("%s: it is empty", path)
	}
	doc := Document{ID: id, Title: file.Title, Text: file.Text, Metadata: metadata}
	if format != ingest.Markdown || file.Text != strings.TrimRightFunc(content, unicode.IsSpace) { // else the text says it all
		doc.file = file
	}
	if fault := ingest.Check(doc.source()); fault != "" {
		return fmt.Errorf("%s: it %s", path, fault)
	}
	r.docs = append(r.docs, doc)
	return nil
}
