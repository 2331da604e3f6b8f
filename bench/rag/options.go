package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/seawall-go/seawall/rag"
)

// An option is one that a function in Node's API pages takes.
type option struct {
	question   string
	page, text string // the line that describes it
	from, to   int    // the lines of the function's section
}

var (
	functionHeading = regexp.MustCompile("^#+ `(?:new )?([\\w.]+)\\(")
	optionItem      = regexp.MustCompile("^  [*-] `(\\w+)`")
)

// readNode returns the Markdown pages in folder, and every option that they list.
func readNode(folder string) (docs []rag.Document, options []option, err error) {
	docs, _, err = rag.ReadDocuments(folder)
	if err != nil {
		return nil, nil, err
	}
	docs = slices.DeleteFunc(docs, func(d rag.Document) bool { return filepath.Ext(d.ID) != ".md" })
	for _, d := range docs {
		content, err := os.ReadFile(filepath.Join(folder, d.ID))
		if err != nil {
			return nil, nil, err
		}
		options = append(options, optionsIn(d.ID, string(content))...)
	}
	if len(options) == 0 {
		return nil, nil, fmt.Errorf("%s does not have Node's API pages in Markdown", folder)
	}
	return docs, options, nil
}

func optionsIn(page, content string) (options []option) {
	from := 1
	for section := range strings.SplitAfterSeq(strings.ReplaceAll(content, "\n##", "\n\x00##"), "\x00") {
		to := from + strings.Count(section, "\n")
		function := functionHeading.FindStringSubmatch(section)
		listed := false
		for line := range strings.Lines(section) {
			if strings.HasPrefix(line, "* ") {
				listed = strings.HasPrefix(line, "* `options`")
			}
			if item := optionItem.FindStringSubmatch(line); item != nil && function != nil && listed {
				question := fmt.Sprintf("What does the %s option of %s do?", item[1], function[1])
				options = append(options, option{question, page, strings.TrimSpace(line), from, to})
			}
		}
		from = to
	}
	return options
}

// in reports whether h has the option's line, from its own function's section.
func (o option) in(h rag.Hit) bool {
	end := h.Line + strings.Count(h.Text, "\n")
	return h.ID == o.page && end >= o.from && h.Line < o.to && strings.Contains(h.Text, o.text)
}

func nodeOptions(ctx context.Context, folder string) ([]row, error) {
	docs, options, err := readNode(folder)
	if err != nil {
		return nil, err
	}
	index, err := keywordIndex(ctx, docs)
	if err != nil {
		return nil, err
	}
	found := 0
	for _, o := range options {
		hits, err := index.Retrieve(ctx, rag.Query{Text: o.question, K: 5})
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(hits, o.in) {
			found++
		}
	}
	share := float64(found) / float64(len(options))
	return []row{{fmt.Sprintf("hit@5, %d questions on Node's options", len(options)), fmt.Sprintf("%.3f", share), "", "≥ 0.85", share < 0.85}}, nil
}

func keywordIndex(ctx context.Context, docs []rag.Document) (*rag.Index, error) {
	index, err := rag.NewIndex(rag.IndexOptions{})
	if err != nil {
		return nil, err
	}
	return index, index.Add(ctx, docs...)
}
