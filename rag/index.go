package rag

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// An Embedder turns texts into vectors. A [*seawall.Client] is one. It must be
// safe for concurrent use.
type Embedder = interface {
	Embed(context.Context, seawall.EmbedRequest) (*seawall.EmbedResponse, error)
}

// IndexOptions say how documents are split and searched. The zero value is
// keyword search alone.
type IndexOptions struct {
	// Embedder adds vector search, fused with the keywords.
	Embedder Embedder

	// EmbedModel is the model asked for. It is stored with the vectors, so that
	// another model's are never compared with them. If it is empty the embedder
	// chooses, and the name in its replies is stored. A client chooses that of
	// [seawall.WithModel], so set this if the client also chats.
	EmbedModel string

	// Dimensions asks for shorter vectors, from models that offer them.
	Dimensions int

	// EmbedBatchSize is the most passages in one request. Default 32.
	EmbedBatchSize int

	// MinSimilarity is the cosine below which a vector is not a match. Default
	// 0.25; seawall.Off always takes the nearest. Models differ: set it just
	// above what unrelated texts score on yours, or NoMatch never happens.
	MinSimilarity float64

	// PassageTokens is the longest passage, as [seawall.EstimateTokens] counts. The
	// default, 400, is about 270 English words or 400 Chinese characters, and leaves
	// room for a title in the 512 tokens that small embedding models take.
	// seawall.Off keeps each document whole, for text that is already split.
	PassageTokens int

	// Resplit has Add split and embed again the documents that are still stored as
	// version 1 of the formats split them, without headings, anchors or lines.
	// Otherwise they stay as they are until they change, and cost nothing.
	Resplit bool
}

// An Index is a [Retriever] that keeps its documents in memory. It searches
// English, Chinese and mixed text by BM25, ignoring case, accents, full-width
// forms and whether Chinese is simplified or traditional, and with an embedder also by exact vector search.
//
// Its methods are safe for concurrent use. A search never waits for a write, and
// sees each document wholly as it was before it or after.
type Index struct {
	opts   ingest.Options
	state  atomic.Pointer[snapshot]
	writer chan struct{} // held while the next snapshot is built
	saving sync.Mutex    // keeps an older snapshot from overwriting a newer
	guards [2]guard      // keywords, vectors
}

// NewIndex returns an empty index.
func NewIndex(o IndexOptions) (*Index, error) {
	opts, err := ingest.Options(o).Resolve()
	if err != nil {
		return nil, err
	}
	x := &Index{opts: opts, writer: make(chan struct{}, 1)}
	x.state.Store(new(snapshot))
	return x, nil
}

// Add splits docs into passages and indexes them. Each replaces any earlier
// document with its ID; one with no title or text only removes it. An unchanged
// document is skipped, and passages that the earlier one had are not embedded
// again, so adding everything at each start costs only what changed.
//
// If any document is invalid, Add returns [ErrInvalid] and changes nothing. If the
// embedder refuses some passages, Add stores everything, those for keyword search
// alone, and returns an error that matches [ErrPartial] and names their documents.
// After another error some documents may be in, each whole. Either way, calling Add
// again does the rest.
func (x *Index) Add(ctx context.Context, docs ...Document) error {
	return x.opts.Add(ctx, &indexWriter{index: x}, sources(docs))
}

// An indexWriter is the [ingest.Store] of one call to Add.
type indexWriter struct {
	index    *Index
	analyzer terms.Analyzer
}

func (*indexWriter) Version1() bool { return false }

func (w *indexWriter) Digests(ctx context.Context, ids []string) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("rag: updating the index: %w", err)
	}
	s := w.index.state.Load()
	digests := make([]string, len(ids))
	for i, id := range ids {
		if _, e := s.find(id); e != nil {
			digests[i] = e.Digest
		}
	}
	return digests, nil
}

func (w *indexWriter) Load(_ context.Context, ids []string) (map[string]ingest.Document, error) {
	s := w.index.state.Load()
	docs := make(map[string]ingest.Document)
	for _, id := range ids {
		if _, e := s.find(id); e != nil {
			docs[id] = e.Document
		}
	}
	return docs, nil
}

func (w *indexWriter) Write(ctx context.Context, docs []ingest.Document, space ingest.Space) error {
	ids := make([]string, len(docs))
	for i, d := range docs {
		ids[i] = d.ID
	}
	return w.index.update(ctx, space, ids, newSegment(docs, &w.analyzer))
}

// Delete removes the documents with these IDs, ignoring any that it lacks.
func (x *Index) Delete(ctx context.Context, ids ...string) error {
	return x.update(ctx, ingest.Space{}, ids, new(segment))
}

// update publishes a snapshot without the documents ids and with added, whose
// new vectors are in space.
func (x *Index) update(ctx context.Context, space ingest.Space, ids []string, added *segment) error {
	select {
	case x.writer <- struct{}{}:
		defer func() { <-x.writer }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("rag: updating the index: %w", err)
	}
	s := x.state.Load()
	space, err := s.space.Admit(space)
	if err != nil {
		return err
	}
	x.state.Store(s.next(space, ids, added))
	return nil
}

// IDs returns the ID of every document, sorted.
func (x *Index) IDs(ctx context.Context) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("rag: listing the index: %w", err)
	}
	var ids []string
	for d := range x.state.Load().documents() {
		ids = append(ids, d.ID)
	}
	slices.Sort(ids)
	return ids, nil
}

// Retrieve returns the best passages for q. The caller owns them.
//
// With an embedder, keywords and vectors are searched at once and merged as by
// [Fuse]: if embedding the question is late or fails, the keyword hits come back
// before the deadline, with an error that matches [ErrPartial].
func (x *Index) Retrieve(ctx context.Context, q Query) ([]Hit, error) {
	q, tests, err := q.check()
	if err != nil {
		return nil, err
	}
	s := x.state.Load()
	keywords := RetrieverFunc(func(ctx context.Context, q Query) ([]Hit, error) {
		return s.keywords(ctx, q, tests)
	})
	if x.opts.Embedder == nil || len(s.parts) == 0 || strings.TrimSpace(q.Text) == "" {
		return keywords(ctx, q)
	}
	vectors := RetrieverFunc(func(ctx context.Context, q Query) ([]Hit, error) {
		vector, err := x.opts.EmbedQuestion(ctx, q.Text, s.space)
		if err != nil {
			return nil, err
		}
		return s.nearest(ctx, q, tests, vector, x.opts.MinSimilarity)
	})
	return fuse(ctx, q, x.guards[:], keywords, vectors)
}
