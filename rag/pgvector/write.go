package pgvector

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// A writer is the [ingest.Store] of one call to Add.
type writer struct {
	store    *Store
	version  int // as last read
	analyzer terms.Analyzer
}

func (w *writer) Version1() bool { return w.version == 1 }

func (w *writer) Digests(ctx context.Context, ids []string) (digests []string, err error) {
	s := w.store
	if _, err := s.loadSpace(ctx); err != nil {
		return nil, err
	}
	err = s.transact(ctx, "adding", func(ctx context.Context, tx pgx.Tx) error {
		w.version, err = s.loadVersion(ctx, tx)
		if err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, s.sql(`
			SELECT (SELECT digest FROM {documents} WHERE id = given.id)
			FROM unnest($1::text[]) WITH ORDINALITY AS given (id, n) ORDER BY n`), ids)
		digests, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
			var digest []byte
			err := row.Scan(&digest)
			return string(digest), err
		})
		return err
	}, customPlan)
	return digests, err
}

func (w *writer) Load(ctx context.Context, ids []string) (map[string]ingest.Document, error) {
	s := w.store
	docs := make(map[string]ingest.Document)
	err := s.transact(ctx, "adding", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.sql(`
			SELECT document, title, text, embedding::real[], `+placeColumns(w.version)+`
			FROM {passages} WHERE document = ANY ($1) ORDER BY document, position`), ids)
		defer rows.Close()
		for rows.Next() {
			var d ingest.Document
			var p ingest.Passage
			if err := rows.Scan(&d.ID, &d.Title, &p.Text, &p.Vector, &p.Headings, &p.Anchor, &p.Line); err != nil {
				return err
			}
			d.Passages = docs[d.ID].Passages
			d.Passages = append(d.Passages, p)
			docs[d.ID] = d
		}
		return rows.Err()
	}, customPlan)
	return docs, err
}

func (w *writer) Write(ctx context.Context, docs []ingest.Document, space ingest.Space) error {
	s := w.store
	if s.opts.Embedder == nil || space != (ingest.Space{}) {
		if err := s.claimSpace(ctx, space); err != nil {
			return err
		}
	}
	return s.transact(ctx, "adding", func(ctx context.Context, tx pgx.Tx) error {
		if err := s.excludeMigration(ctx, tx); err != nil {
			return err
		}
		// If the tables have just been migrated, they still take what was split for
		// version 1, but need the terms of the new one.
		version, err := s.loadVersion(ctx, tx)
		if err != nil {
			return err
		}
		w.analyzer.KeepScript = version == 1
		return w.replace(ctx, tx, docs, version)
	})
}

const (
	insertV1 = `
		INSERT INTO {passages} (document, position, title, text, metadata, terms, length, embedding)
		VALUES ($1, $2, $3, $4, $5::text::jsonb, $6::text::tsvector, $7, $8::real[]::{vector}.halfvec)`
	insertV2 = `
		INSERT INTO {passages} (document, position, title, text, metadata, terms, length, embedding, headings, anchor, line)
		VALUES ($1, $2, $3, $4, $5::text::jsonb, $6::text::tsvector, $7, $8::real[]::{vector}.halfvec, $9, $10, $11)`
)

func (w *writer) replace(ctx context.Context, tx pgx.Tx, docs []ingest.Document, version int) error {
	s := w.store
	ids := make([]string, len(docs))
	digests := make([][]byte, len(docs))
	byID := make(map[string]ingest.Document, len(docs))
	for i, d := range docs {
		ids[i] = d.ID
		digests[i] = []byte(d.Digest)
		byID[d.ID] = d
	}
	// Every writer locks its documents' rows in ID order, so none deadlock and
	// two versions of one document never mix.
	rows, _ := tx.Query(ctx, s.sql(`
		INSERT INTO {documents} AS d
		SELECT * FROM unnest($1::text[], $2::bytea[]) AS given (id, digest) ORDER BY id COLLATE "C"
		ON CONFLICT (id) DO UPDATE SET digest = excluded.digest WHERE d.digest <> excluded.digest
		RETURNING id`), ids, digests)
	changed, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}

	insert := s.sql(insertV2)
	if version == 1 {
		insert = s.sql(insertV1)
	}
	var batch pgx.Batch
	batch.Queue(s.sql(`DELETE FROM {passages} WHERE document = ANY ($1)`), changed)
	for _, id := range changed {
		d := byID[id]
		if len(d.Passages) == 0 {
			batch.Queue(s.sql(`DELETE FROM {documents} WHERE id = $1`), id)
		}
		metadata := ingest.Object(d.Metadata)
		for i, p := range d.Passages {
			counts, length := w.analyzer.Passage(ingest.Path(d.Title, p.Headings), p.Text)
			values := []any{id, i, d.Title, p.Text, metadata, tsvector(counts), length, p.Vector}
			if version > 1 {
				values = append(values, p.Headings, p.Anchor, p.Line)
			}
			batch.Queue(insert, values...)
		}
	}
	return tx.SendBatch(ctx, &batch).Close()
}
