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
	Text     string            // plain or Markdown; at most 64 MiB
	Metadata map[string]string // what filters match; at most 64 KiB
}

// A Hit is one passage. Text is the passage, and the other fields are its
// document's, so several hits can share an ID.
type Hit struct {
	Document
	Score float64 // higher is better; comparable only within one result
}

// A Query asks a [Retriever] for passages.
type Query struct {
	Text   string
	K      int               // the most hits wanted; default 5
	Filter map[string]string // a document's Metadata must have every one of these entries
}

// A Retriever finds the passages relevant to a query, best first. No hits and no
// error mean that nothing is relevant. If only part of the search finished, it
// returns what it has with an error that matches [ErrPartial].
//
// It must be safe for concurrent use, and must not modify the query's Filter.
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
	ErrPartial = errors.New("rag: partial results")

	// ErrPanic is a panic in a retriever, embedder or model. The message has its stack.
	ErrPanic = ingest.ErrPanic

	// ErrNoAnswer is a reply that is canned, empty, refused or filtered.
	ErrNoAnswer = errors.New("rag: the model gave no answer")

	// ErrMismatch means that stored vectors are of another model or size than
	// the embedder's, or that only one of the two is there.
	ErrMismatch = ingest.ErrMismatch

	// ErrFormat is stored data that is damaged, is something else, or was
	// written by a later release.
	ErrFormat = errors.New("rag: unreadable index")
)
