package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/pgvector"
)

// A store is a *rag.Index or a *pgvector.Store.
type store interface {
	rag.Retriever
	Add(context.Context, ...rag.Document) error
	Delete(context.Context, ...string) error
	IDs(context.Context) ([]string, error)
}

func openStore(ctx context.Context, s settings, embedder rag.Embedder) (_ store, closeStore func(), _ error) {
	var o rag.IndexOptions
	if s.embedModel != "" {
		o = rag.IndexOptions{Embedder: embedder, EmbedModel: s.embedModel}
	}
	if s.postgres == "" {
		index, err := rag.LoadIndex(s.index, o)
		if s.index == "" || errors.Is(err, os.ErrNotExist) {
			index, err = rag.NewIndex(o)
			if err == nil && s.index != "" {
				err = index.Save(s.index) // a bad path should show before any embedding is paid for
			}
		}
		return index, func() {}, err
	}
	pool, err := pgxpool.New(ctx, s.postgres)
	if err != nil {
		return nil, nil, fmt.Errorf("-postgres: %w", err)
	}
	// The tables are this program's own, since fill deletes from them.
	db, err := pgvector.New(ctx, pool, pgvector.Options{IndexOptions: o, Prefix: "seawall_example"})
	if err != nil {
		pool.Close()
	}
	return db, pool.Close, err
}

// fill makes the store match -docs. Without that flag it leaves what is there.
func fill(ctx context.Context, db store, s settings, out *log.Logger) error {
	stored, err := db.IDs(ctx)
	if err != nil {
		return err
	}
	docs, origin := faq, "the built-in shop FAQ"
	if s.docs != "" {
		var skipped []error
		docs, skipped, err = rag.ReadDocuments(s.docs)
		for _, reason := range skipped {
			out.Printf("Skipped %v", reason)
		}
		if origin = s.docs; err != nil {
			return err
		}
	} else if len(stored) > 0 {
		out.Printf("Serving the %d stored documents.", len(stored))
		return nil
	}

	current := make(map[string]bool)
	for _, d := range docs {
		current[d.ID] = true
	}
	gone := slices.DeleteFunc(stored, func(id string) bool { return current[id] })
	if err = db.Add(ctx, docs...); err == nil {
		err = db.Delete(ctx, gone...)
	}
	if index, ok := db.(*rag.Index); ok && s.index != "" {
		err = errors.Join(err, index.Save(s.index)) // after a failure too, to keep what was paid for
	}
	if err != nil {
		return err
	}
	if len(gone) > 0 {
		out.Printf("Removed %d stored documents that %s no longer has.", len(gone), origin)
	}
	out.Printf("Serving %d documents from %s.", len(docs), origin)
	return nil
}
