package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/rag"
)

const minMatch = 0.3

// A subject is documents, and questions that they answer.
type subject struct {
	name      string
	docs      []rag.Document
	questions []string
}

// floor asks each subject's questions of its own documents, and of those of another
// subject in the same language.
func floor(ctx context.Context, data, nodeFolder, chineseFolder string) (rows []row, err error) {
	cranfield, err1 := labelledSubject("Cranfield", filepath.Join(data, "cranfield"))
	stard, err2 := labelledSubject("STARD", filepath.Join(data, "stard-pooled"))
	node, err3 := nodeSubject(nodeFolder)
	debian, err4 := chineseSubject(chineseFolder)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	for _, pair := range [][2]*subject{
		{cranfield, cranfield}, {node, node}, {stard, stard},
		{cranfield, node}, {node, cranfield}, {stard, debian}, {debian, stard},
	} {
		share, err := rejected(ctx, pair[0].questions, pair[1].docs)
		if err != nil {
			return nil, err
		}
		r := row{
			measure: fmt.Sprintf("Rejected at MinMatch %v: %d %s questions on %s", minMatch, len(pair[0].questions), pair[0].name, pair[1].name),
			seawall: fmt.Sprintf("%.1f%%", 100*share), target: "≥ 85%", missed: share < 0.85,
		}
		if pair[0] == pair[1] {
			r.target = "≤ 10%"
			r.missed = share > 0.1
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func rejected(ctx context.Context, questions []string, docs []rag.Document) (float64, error) {
	index, err := keywordIndex(ctx, docs)
	if err != nil {
		return 0, err
	}
	pipeline, err := rag.New(index, fallback.Static("unused"), rag.Options{MinMatch: minMatch, RetrieveTimeout: seawall.Off})
	if err != nil {
		return 0, err
	}
	count := 0
	for _, question := range questions {
		a, err := pipeline.Query(ctx, rag.Request{Question: question})
		if err != nil {
			return 0, err
		}
		if a.Outcome == rag.NoMatch {
			count++
		}
	}
	return float64(count) / float64(len(questions)), nil
}

func labelledSubject(name, set string) (*subject, error) {
	docs, _, err := rag.ReadDocuments(filepath.Join(set, "corpus.jsonl"))
	if err != nil {
		return nil, err
	}
	queries, err := readQueries(filepath.Join(set, "queries.jsonl"))
	s := &subject{name: name, docs: docs}
	for _, q := range queries {
		s.questions = append(s.questions, q.Text)
	}
	return s, err
}

func nodeSubject(folder string) (*subject, error) {
	docs, options, err := readNode(folder)
	s := &subject{name: "Node", docs: docs}
	for _, o := range options {
		s.questions = append(s.questions, o.question)
	}
	return s, err
}

var questionHeading = regexp.MustCompile(`(?m)^#+ [\d. ]+(.*？)$`)

// chineseSubject takes for questions the numbered headings that are such.
func chineseSubject(folder string) (*subject, error) {
	docs, _, err := rag.ReadDocuments(folder)
	s := &subject{name: "Debian", docs: docs}
	for _, d := range docs {
		for _, m := range questionHeading.FindAllStringSubmatch(d.Text, -1) {
			s.questions = append(s.questions, m[1])
		}
	}
	if err == nil && len(s.questions) == 0 {
		err = fmt.Errorf("%s does not have the Debian FAQ in Chinese", folder)
	}
	return s, err
}
