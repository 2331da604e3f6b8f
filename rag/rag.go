// Package rag answers questions from your documents, on time even when the
// search or the model is not.
//
// A [Pipeline] retrieves passages and has a model answer from them, each stage
// under its own deadline. A stage that is late, fails or panics changes the
// [Outcome] of the [Answer] instead of becoming an error.
//
// Passages come from any [Retriever]. [Index] is one that lives in memory and
// needs no server and no model; package pgvector has one on PostgreSQL; [Fuse]
// combines several. [ReadDocuments] reads what to put in them from files.
package rag

import (
	"context"
	"errors"

	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// A Document is a text to answer from, in UTF-8.
type Document struct {
	ID       string            // required and unique in its store, across tenants too; at most 1 KiB
	Title    string            // searched with every passage; at most 2 KiB
	Text     string            // plain, Markdown, or a whole HTML page; at most 64 MiB
	Metadata map[string]string // what filters match; at most 64 KiB

	file ingest.File // set by ReadDocuments
}

// Package pgvector needs each document's file too.
func init() {
	ingest.Sources = func(documents any) []ingest.Source {
		docs, _ := documents.([]Document)
		return sources(docs)
	}
}

func sources(docs []Document) []ingest.Source {
	list := make([]ingest.Source, len(docs))
	for i, d := range docs {
		list[i] = d.source()
	}
	return list
}

func (d Document) source() ingest.Source {
	return ingest.Source{ID: d.ID, Title: d.Title, Text: d.Text, Metadata: d.Metadata, File: d.file}
}

// A Hit is one passage. Text is the passage, and the Document's other fields are
// those of the whole, so several hits can share an ID.
//
// Headings, Anchor and Line are zero for a document that is still stored as
// version 1 of the formats split it. See [IndexOptions.Resplit].
type Hit struct {
	Document
	Score float64 // higher is better; comparable only within one result

	// Headings are those that the passage stands under, outermost first.
	Headings []string
	// Anchor is that of the innermost heading, to follow "#" in a link: its HTML
	// id, or else its slug as GitHub makes it.
	Anchor string
	// Line is where the passage starts, from 1: in the file that [ReadDocuments]
	// read or, if the document's text is not that file's, in that text.
	Line int

	// Match is how much of the question the passage matches, from 0 to 1, as
	// [Options.MinMatch] defines it. A retriever of your own may leave it zero.
	Match float64
}

// A Query asks a [Retriever] for passages.
type Query struct {
	Text   string
	K      int               // the most hits wanted; default 5
	Filter map[string]string // a document's Metadata must have every one of these entries, exactly
	Where  []Condition       // and must meet every one of these; at most 100
}

// A Condition tests one entry of a document's Metadata, and fails if that is
// missing. Unlike a filter it reads the value: a JSON list passes if one of its
// members does, and numbers compare by value, so that 2024.0 is 2024.
//
// A condition with neither AnyOf nor a bound, or with Min above Max, is [ErrInvalid].
type Condition struct {
	Key string

	// AnyOf, unless nil, lists the values that pass, at most 100,000. If it is
	// empty, none does.
	AnyOf []string

	// Min and Max are inclusive bounds, and "" is none. They are numbers as JSON
	// writes them, or ISO dates such as 2024-03-01 and 2024-03-01T09:30:00+08:00.
	// Without a zone a date is in UTC, and without a time Max includes its whole day.
	Min, Max string
}

// A Retriever finds the passages relevant to a query, best first. No hits and no
// error mean that nothing is relevant. If only part of the search finished, it
// returns what it has with an error that matches [ErrPartial].
//
// It must be safe for concurrent use, and must not modify the query's Filter or
// Where. It must apply Filter. If it ignores Where, a [Pipeline] and [Fuse] apply
// that to its hits.
type Retriever interface {
	Retrieve(context.Context, Query) ([]Hit, error)
}

// RetrieverFunc adapts a function to a [Retriever].
type RetrieverFunc func(context.Context, Query) ([]Hit, error)

// Retrieve calls f.
func (f RetrieverFunc) Retrieve(ctx context.Context, q Query) ([]Hit, error) { return f(ctx, q) }

// Kinds of error, for [errors.Is].
var (
	// ErrInvalid is an option, question, query or document that is malformed or too large.
	ErrInvalid = ingest.ErrInvalid

	// ErrPartial accompanies hits that are good but may be incomplete, because
	// another part of the search was late or failed. It wraps that part's error.
	// From Add, it means that all is indexed but passages that the embedder refused.
	ErrPartial = ingest.ErrPartial

	// ErrPanic is a panic in a retriever, embedder, reranker or model. The message has its stack.
	ErrPanic = ingest.ErrPanic

	// ErrNoAnswer is a reply that is canned, empty, only reasoning, refused or filtered.
	ErrNoAnswer = errors.New("rag: the model gave no answer")

	// ErrMismatch means that stored vectors are of another model or size than
	// the embedder's, or that only one of the two is there.
	ErrMismatch = ingest.ErrMismatch

	// ErrFormat is stored data that is damaged, is something else, or was
	// written by a later release.
	ErrFormat = errors.New("rag: unreadable index")
)
