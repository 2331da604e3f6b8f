package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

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
	o := rag.IndexOptions{Resplit: s.resplit}
	if s.embedModel != "" {
		o.Embedder = embedder
		o.EmbedModel = s.embedModel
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
	if err == nil && s.resplit {
		err = db.Migrate(ctx)
	}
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
	docs := faq
	origin := "the built-in shop FAQ"
	if s.docs != "" {
		var skipped []error
		docs, skipped, err = rag.ReadDocuments(s.docs)
		for _, reason := range skipped {
			out.Printf("Skipped %v", reason)
		}
		if err != nil {
			return err
		}
		origin = s.docs
	} else if len(stored) > 0 {
		out.Printf("Serving the %d stored documents.", len(stored))
		return nil
	}

	current := make(map[string]bool)
	for _, d := range docs {
		current[d.ID] = true
	}
	gone := slices.DeleteFunc(stored, func(id string) bool { return current[id] })
	save := func() error { return nil }
	if index, ok := db.(*rag.Index); ok && s.index != "" {
		save = func() error { return index.Save(s.index) }
	}
	err = add(ctx, db, docs, save, out)
	if err == nil {
		err = db.Delete(ctx, gone...)
	}
	err = errors.Join(err, save()) // after a failure too, to keep what was paid for
	if err != nil {
		return err
	}
	if len(gone) > 0 {
		out.Printf("Removed %d stored documents that %s no longer has.", len(gone), origin)
	}
	out.Printf("Serving %d documents from %s.", len(docs), origin)
	return nil
}

// add indexes docs a part at a time, to show progress, and so that a process that is
// killed loses little. It saves as often as takes a tenth of the time.
func add(ctx context.Context, db store, docs []rag.Document, save func() error, out *log.Logger) error {
	var nextSave, nextReport time.Time
	for done := 0; done < len(docs); {
		part := nextPart(docs[done:])
		err := db.Add(ctx, part...)
		if errors.Is(err, rag.ErrPartial) {
			out.Printf("Warning: %v", err)
		} else if err != nil {
			return err
		}
		done += len(part)

		now := time.Now()
		if done < len(docs) && now.After(nextSave) {
			if err := save(); err != nil {
				return err
			}
			nextSave = now.Add(10 * time.Since(now))
		}
		if done == len(docs) || now.After(nextReport) {
			out.Printf("Indexed %d of %d documents.", done, len(docs))
			nextReport = now.Add(time.Second)
		}
	}
	return nil
}

// nextPart returns about as many passages as Add embeds at once, in whole documents.
func nextPart(docs []rag.Document) []rag.Document {
	const partPassages, passageBytes = 128, 1000
	passages := 0
	for i, d := range docs {
		passages += 1 + len(d.Text)/passageBytes
		if passages >= partPassages {
			return docs[:i+1]
		}
	}
	return docs
}
