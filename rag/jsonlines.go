package rag

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/textfile"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// maxIgnored is how many ignored fields of one file are named.
const maxIgnored = 100

func (r *reader) lines(path string) error {
	seen := make(map[string]int)
	named := make(map[string]bool)
	for line, err := range textfile.Lines(path, ingest.MaxText) {
		if err != nil {
			return err
		}
		text := bytes.TrimSpace(line.Text)
		if len(text) == 0 {
			continue
		}
		doc, ignored, err := parseLine(text, fmt.Sprintf("%s:%d", filepath.Base(path), line.Number))
		switch {
		case err != nil:
			return fmt.Errorf("%s: line %d: %w", path, line.Number, err)
		case strings.TrimSpace(doc.Title+doc.Text) == "":
			r.skip("%s: line %d: it is empty", path, line.Number)
		case seen[doc.ID] != 0:
			return fmt.Errorf("%s: line %d: the ID %q is also on line %d; give each document its own",
				path, line.Number, doc.ID, seen[doc.ID])
		default:
			r.docs = append(r.docs, doc)
			seen[doc.ID] = line.Number
		}
		for _, name := range ignored {
			if !named[name] && len(named) < maxIgnored {
				named[name] = true
				r.skip(`%s: line %d: the field %.60q is ignored, here and on any later line; to keep it, move it into "metadata"`,
					path, line.Number, name)
			}
		}
	}
	return nil
}

// parseLine also returns the names of the fields that it has no use for.
func parseLine(line []byte, defaultID string) (doc Document, ignored []string, err error) {
	var given map[string]jsontext.Value
	if err := json.Unmarshal(line, &given); err != nil {
		const remedy = "write one JSON object on each line (jq -c . does that for indented JSON, and jq -c '.[]' for an array)"
		if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return doc, nil, fmt.Errorf("invalid JSON: %w; %s", e.Err, remedy)
		}
		return doc, nil, errors.New("this is not an object; " + remedy)
	}
	// Go writes a Document's fields with capitals, and so do spreadsheets.
	names := slices.Sorted(maps.Keys(given))
	fields := make(map[string]jsontext.Value, len(given))
	for _, spelling := range names {
		name := strings.ToLower(strings.TrimSpace(spelling))
		if fields[name] != nil {
			return doc, nil, fmt.Errorf("%q is there in two spellings; keep one", name)
		}
		fields[name] = given[spelling]
		if !slices.Contains([]string{"id", "_id", "title", "text", "metadata"}, name) {
			ignored = append(ignored, spelling)
		}
	}
	if fields["text"] == nil {
		return doc, nil, fmt.Errorf(`there is no "text" among %.40q; give the document's text that name`, names)
	}
	if fields["id"] == nil {
		fields["id"] = fields["_id"]
	} else if fields["_id"] != nil {
		ignored = append(ignored, "_id")
	}
	doc, err = documentOf(fields, defaultID)
	return doc, ignored, err
}

func documentOf(fields map[string]jsontext.Value, defaultID string) (Document, error) {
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
		case '{', '[': // a condition reads a list, and a source can show either
			doc.Metadata[key] = string(value)
		default:
			doc.Metadata[key] = scalar(metadata, key)
		}
	}
	if fault := ingest.Check(doc.source()); fault != "" {
		return Document{}, errors.New("the document " + fault)
	}
	return doc, err
}
