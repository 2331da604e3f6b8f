package pgvector

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// maxDimensions is HNSW's limit for half-precision vectors, which are used
// because its limit for full ones, 2,000, shuts out common models.
const maxDimensions = 4000

// loadSpace returns the space of the stored vectors, or nil if nothing has been
// added yet. It fails if the options do not suit them.
func (s *Store) loadSpace(ctx context.Context) (*ingest.Space, error) {
	if space := s.space.Load(); space != nil {
		return space, nil
	}
	err := s.transact(ctx, "opening", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.sql(`SELECT model, dimensions FROM {meta} WHERE dimensions IS NOT NULL`))
		found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[ingest.Space])
		if len(found) == 0 {
			return err
		}
		if err := s.opts.Fits(found[0]); err != nil {
			return fmt.Errorf("%w (in the tables %s_*)", err, s.prefix)
		}
		s.space.Store(&found[0])
		return nil
	})
	return s.space.Load(), err
}

// claimSpace makes space the store's if it has none yet, and otherwise checks
// that the two agree.
func (s *Store) claimSpace(ctx context.Context, space ingest.Space) error {
	if space.Dimensions > maxDimensions {
		return fmt.Errorf("%w: %v are over HNSW's limit of %d; set Options.Dimensions, or use a smaller model",
			rag.ErrMismatch, space, maxDimensions)
	}
	if s.space.Load() == nil {
		err := s.transact(ctx, "recording the model", func(ctx context.Context, tx pgx.Tx) error { return s.recordSpace(ctx, tx, space) })
		if err != nil {
			return err
		}
	}
	stored, err := s.loadSpace(ctx)
	if stored == nil {
		return err
	}
	_, err = stored.Admit(space)
	return err
}

// recordSpace does what needs the tables' owner only if the role is that. Otherwise
// vectors are compared one by one until the owner calls Migrate.
func (s *Store) recordSpace(ctx context.Context, tx pgx.Tx, space ingest.Space) error {
	if err := s.excludeMigration(ctx, tx); err != nil {
		return err
	}
	var owner, needsIdentity bool
	err := tx.QueryRow(ctx, `
		SELECT pg_has_role(relowner, 'USAGE'),
			relreplident = 'd' AND EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = $2 AND tablename = relname)
		FROM pg_class WHERE oid = $1::text::regclass`, s.table("meta"), s.schema).Scan(&owner, &needsIdentity)
	if err != nil {
		return err
	}
	if needsIdentity { // as version 1 made the table
		if _, err := tx.Exec(ctx, s.sql(`ALTER TABLE {meta} REPLICA IDENTITY FULL`)); err != nil {
			return fmt.Errorf("the tables are published; call Migrate as their owner: %w", err)
		}
	}
	tag, err := tx.Exec(ctx, s.sql(`UPDATE {meta} SET model = $1, dimensions = $2 WHERE dimensions IS NULL`), space.Model, space.Dimensions)
	if err != nil || tag.RowsAffected() == 0 || !owner {
		return err
	}
	return s.createVectorIndex(ctx, tx)
}

// createVectorIndex creates the HNSW index if there are vectors and it is missing.
func (s *Store) createVectorIndex(ctx context.Context, tx pgx.Tx) error {
	var dimensions int
	var exists bool
	err := tx.QueryRow(ctx, s.sql(`SELECT coalesce(dimensions, 0), to_regclass($1::text) IS NOT NULL FROM {meta}`), s.table("hnsw")).Scan(&dimensions, &exists)
	if err != nil || dimensions == 0 || exists {
		return err
	}
	const create = `CREATE INDEX {prefix}_hnsw ON {passages} USING hnsw ((embedding::{vector}.halfvec(%d)) {vector}.halfvec_ip_ops)`
	_, err = tx.Exec(ctx, s.sql(fmt.Sprintf(create, dimensions)))
	return err
}
