package pgvector

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// migrateBatch is how many passages one statement of a migration reads.
const migrateBatch = 1000

// Migrate upgrades tables of version 1, so that they can hold headings, anchors and
// lines, and match Chinese in either script. Passages and vectors stay as they are;
// see [rag.IndexOptions.Resplit]. It also creates the vector index, if a role that
// does not own the tables had to leave that out. With nothing to do it changes nothing.
//
// Call it as the tables' owner, once no process runs a release that reads only
// version 1: those refuse the tables afterwards. Other stores notice by themselves.
// It is one transaction, so if it is interrupted, call it again. Searches go on
// meanwhile, but for a moment at the end; writes wait.
func (s *Store) Migrate(ctx context.Context) error {
	return s.transact(ctx, "migrating, which needs the tables' owner", func(ctx context.Context, tx pgx.Tx) error {
		if !s.upToDate.Load() {
			if _, err := tx.Exec(ctx, s.sql(`LOCK TABLE {documents} IN EXCLUSIVE MODE`)); err != nil {
				return err
			}
		}
		version, err := s.loadVersion(ctx, tx)
		if err != nil {
			return err
		}
		if version == 1 {
			if err := s.foldTerms(ctx, tx); err != nil {
				return err
			}
		}
		if err := s.createVectorIndex(ctx, tx); err != nil || version == schemaVersion {
			return err
		}
		// This shuts out searches, so it comes last.
		_, err = tx.Exec(ctx, s.sql(`
			ALTER TABLE {meta} REPLICA IDENTITY FULL;
			UPDATE {meta} SET version = 2;
			ALTER TABLE {passages} ADD headings text[], ADD anchor text NOT NULL DEFAULT '', ADD line integer NOT NULL DEFAULT 0`))
		return err
	})
}

// excludeMigration waits for a migration to end, and keeps one from starting
// during tx. Writers do not exclude each other.
func (s *Store) excludeMigration(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, s.sql(`LOCK TABLE {documents} IN ROW EXCLUSIVE MODE`))
	return err
}

// foldTerms rewrites the terms of the passages that have traditional characters.
func (s *Store) foldTerms(ctx context.Context, tx pgx.Tx) error {
	type passage struct {
		Document    string
		Position    int
		Title, Text string
	}
	var (
		analyzer terms.Analyzer
		last     passage
	)
	for {
		rows, _ := tx.Query(ctx, s.sql(`
			SELECT document, position, title, text FROM {passages}
			WHERE (document, position) > ($1, $2) ORDER BY document, position LIMIT $3`), last.Document, last.Position, migrateBatch)
		passages, err := pgx.CollectRows(rows, pgx.RowToStructByPos[passage])
		if err != nil || len(passages) == 0 {
			return err
		}
		var batch pgx.Batch
		for _, p := range passages {
			if terms.HasTraditional(p.Title + p.Text) {
				counts, _ := analyzer.Passage(ingest.Path(p.Title, nil), p.Text)
				batch.Queue(s.sql(`UPDATE {passages} SET terms = $3::text::tsvector WHERE document = $1 AND position = $2`),
					p.Document, p.Position, tsvector(counts))
			}
		}
		if batch.Len() > 0 {
			if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
				return fmt.Errorf("rewriting terms: %w", err)
			}
		}
		last = passages[len(passages)-1]
	}
}
