package pgvector

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

const (
	schemaVersion = 1

	// maxDimensions is HNSW's limit for half-precision vectors, which are used
	// because its limit for full ones, 2,000, shuts out common models.
	maxDimensions = 4000
)

// The first Add fills in model and dimensions, 0 meaning no vectors, and creates
// the HNSW index, which needs to know them.
const schema = `
CREATE TABLE {}_meta (version integer NOT NULL, model text, dimensions integer);
INSERT INTO {}_meta (version) VALUES (1);
CREATE TABLE {}_documents (id text COLLATE "C" PRIMARY KEY, digest bytea NOT NULL);
CREATE TABLE {}_passages (
	document  text COLLATE "C" REFERENCES {}_documents ON DELETE CASCADE,
	position  integer,
	title     text NOT NULL,
	text      text NOT NULL,
	metadata  jsonb NOT NULL,
	terms     tsvector NOT NULL,
	length    integer NOT NULL,
	embedding halfvec,
	PRIMARY KEY (document, position)
);
CREATE INDEX {}_terms ON {}_passages USING gin (terms) WITH (fastupdate = off);
CREATE INDEX {}_metadata ON {}_passages USING gin (metadata jsonb_path_ops) WITH (fastupdate = off);`

// migrate creates what is missing. It changes nothing otherwise, so an existing
// store opens on a replica, or for a role that may only read.
func (s *Store) migrate(ctx context.Context, tx pgx.Tx) error {
	// Processes that start together take turns.
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('seawall/rag/pgvector'))`); err != nil {
		return err
	}
	// pg_class is read directly: to_regclass may answer from before the lock.
	var extension, tables bool
	err := tx.QueryRow(ctx, s.sql(`
		SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector'),
			EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
				WHERE relname = '{}_meta' AND nspname = ANY (current_schemas(false)))`)).Scan(&extension, &tables)
	if err != nil {
		return err
	}
	if !extension {
		if _, err := tx.Exec(ctx, `CREATE EXTENSION vector`); err != nil {
			return fmt.Errorf("install pgvector on the server and run CREATE EXTENSION vector as an administrator: %w", err)
		}
	}
	var installed string
	var recent bool
	err = tx.QueryRow(ctx, `
		SELECT extversion, string_to_array(substring(extversion FROM '^\d+\.\d+'), '.')::int[] >= ARRAY[0, 8]
		FROM pg_extension WHERE extname = 'vector'`).Scan(&installed, &recent)
	switch {
	case err != nil:
		return err
	case !recent:
		return fmt.Errorf("the server has pgvector %s; install 0.8 or later and run ALTER EXTENSION vector UPDATE", installed)
	case !tables:
		_, err := tx.Exec(ctx, s.sql(schema))
		return err
	}
	var version int
	if err := tx.QueryRow(ctx, s.sql(`SELECT version FROM {}_meta`)).Scan(&version); err != nil {
		return fmt.Errorf("reading the version in %s_meta; if that table is not this package's, choose another Options.Prefix: %w", s.prefix, err)
	}
	if version != schemaVersion {
		return fmt.Errorf("%w: the tables %s_* have schema version %d, and this release reads %d; upgrade seawall",
			rag.ErrFormat, s.prefix, version, schemaVersion)
	}
	return nil
}

// loadSpace returns the space of the stored vectors, or nil if nothing has been
// added yet. It fails if the options do not suit them.
func (s *Store) loadSpace(ctx context.Context) (*ingest.Space, error) {
	if space := s.space.Load(); space != nil {
		return space, nil
	}
	err := s.transact(ctx, "opening", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.sql(`SELECT model, dimensions FROM {}_meta WHERE dimensions IS NOT NULL`))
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
		return fmt.Errorf("pgvector: %w: %v are over HNSW's limit of %d; set Options.Dimensions, or use a smaller model",
			rag.ErrMismatch, space, maxDimensions)
	}
	if s.space.Load() == nil {
		err := s.transact(ctx, "creating the vector index", func(ctx context.Context, tx pgx.Tx) error {
			tag, err := tx.Exec(ctx, s.sql(`UPDATE {}_meta SET model = $1, dimensions = $2 WHERE dimensions IS NULL`),
				space.Model, space.Dimensions)
			if err == nil && tag.RowsAffected() > 0 && space.Dimensions > 0 {
				_, err = tx.Exec(ctx, fmt.Sprintf(
					s.sql(`CREATE INDEX {}_hnsw ON {}_passages USING hnsw ((embedding::halfvec(%d)) halfvec_ip_ops)`), space.Dimensions))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	stored, err := s.loadSpace(ctx)
	if stored == nil {
		return err
	}
	if _, err := stored.Admit(space); err != nil {
		return fmt.Errorf("pgvector: %w", err)
	}
	return nil
}
