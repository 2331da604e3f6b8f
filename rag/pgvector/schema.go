package pgvector

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall/rag"
)

// schemaVersion is that of new tables. Version 1 lacks the columns headings, anchor
// and line, and its terms keep traditional characters.
const schemaVersion = 2

// The first Add fills in model and dimensions, 0 meaning no vectors, and creates
// the HNSW index, which needs to know them. A published table can be updated only
// if it has a key or a replica identity.
const schema = `
CREATE TABLE {meta} (version integer NOT NULL, model text, dimensions integer);
ALTER TABLE {meta} REPLICA IDENTITY FULL;
INSERT INTO {meta} (version) VALUES (2);
CREATE TABLE {documents} (id text COLLATE "C" PRIMARY KEY, digest bytea NOT NULL);
CREATE TABLE {passages} (
	document  text COLLATE "C" REFERENCES {documents} ON DELETE CASCADE,
	position  integer,
	title     text NOT NULL,
	text      text NOT NULL,
	metadata  jsonb NOT NULL,
	terms     tsvector NOT NULL,
	length    integer NOT NULL,
	embedding {vector}.halfvec,
	headings  text[],
	anchor    text NOT NULL DEFAULT '',
	line      integer NOT NULL DEFAULT 0,
	PRIMARY KEY (document, position)
);
CREATE INDEX {prefix}_terms ON {passages} USING gin (terms) WITH (fastupdate = off);
CREATE INDEX {prefix}_metadata ON {passages} USING gin (metadata jsonb_path_ops) WITH (fastupdate = off);`

// sql fills in the names that stand in braces.
func (s *Store) sql(statement string) string { return s.names.Replace(statement) }

// table returns the full name of one of the store's tables.
func (s *Store) table(name string) string {
	return pgx.Identifier{s.schema, s.prefix + "_" + name}.Sanitize()
}

// placeColumns selects a passage's headings, anchor and line.
func placeColumns(version int) string {
	if version == 1 {
		return "NULL::text[], '', 0"
	}
	return "headings, anchor, line"
}

// open finds the tables, and creates what is missing. It changes nothing otherwise,
// so an existing store opens on a replica, or for a role that may only read.
func (s *Store) open(ctx context.Context, tx pgx.Tx) error {
	// Processes that start together take turns.
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('seawall/rag/pgvector'))`); err != nil {
		return err
	}
	var err error
	s.schema, err = currentSchema(ctx, tx)
	if err != nil {
		return err
	}
	vector, err := extensionSchema(ctx, tx)
	if err != nil {
		return err
	}
	s.names = strings.NewReplacer("{meta}", s.table("meta"), "{documents}", s.table("documents"), "{passages}", s.table("passages"),
		"{prefix}", s.prefix, "{vector}", pgx.Identifier{vector}.Sanitize())

	// pg_class is read directly: to_regclass may answer from before the lock.
	var exists bool
	err = tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = $1 AND relname = $2)`,
		s.schema, s.prefix+"_meta").Scan(&exists)
	if err != nil {
		return err
	}
	if !exists {
		if _, err := tx.Exec(ctx, s.sql(schema)); err != nil {
			return fmt.Errorf("creating the tables in the schema %q; if they are in another, put that first in search_path: %w", s.schema, err)
		}
	}
	_, err = s.loadVersion(ctx, tx)
	return err
}

// currentSchema returns the first schema of the search path. PostgreSQL passes over
// one that is missing or forbidden, which would open another tenant's tables.
func currentSchema(ctx context.Context, tx pgx.Tx) (string, error) {
	const query = `
		SELECT coalesce(current_schema(), ''), coalesce((
			SELECT coalesce(replace(entry[1], '""', '"'), lower(entry[2]))
			FROM regexp_matches(current_setting('search_path'), '"((?:[^"]|"")+)"|([^",\s]+)', 'g') WITH ORDINALITY AS e (entry, n)
			WHERE coalesce(entry[1], entry[2]) NOT IN ('$user', 'pg_temp') ORDER BY n LIMIT 1), '')::name::text, current_user::text`
	var current, first, user string
	if err := tx.QueryRow(ctx, query).Scan(&current, &first, &user); err != nil {
		return "", err
	}
	if current == "" || (current != first && current != user) {
		return "", fmt.Errorf("search_path starts with the schema %q, which is missing or which this role may not use; "+
			"create it and grant USAGE, or change search_path", first)
	}
	return current, nil
}

// extensionSchema returns the schema of pgvector, which need not be on the search
// path. If it has to be installed it goes in public, where it outlives any tenant.
func extensionSchema(ctx context.Context, tx pgx.Tx) (string, error) {
	const query = `
		SELECT nspname, extversion, string_to_array(substring(extversion FROM '^\d+\.\d+'), '.')::int[] >= ARRAY[0, 8]
		FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'`
	const install = `
		DO $$ BEGIN
			IF to_regnamespace('public') IS NULL THEN CREATE EXTENSION vector; ELSE CREATE EXTENSION vector SCHEMA public; END IF;
		END $$`
	var name, version string
	var recent bool
	err := tx.QueryRow(ctx, query).Scan(&name, &version, &recent)
	if errors.Is(err, pgx.ErrNoRows) {
		if _, err := tx.Exec(ctx, install); err != nil {
			return "", fmt.Errorf("install pgvector on the server and run CREATE EXTENSION vector as an administrator: %w", err)
		}
		err = tx.QueryRow(ctx, query).Scan(&name, &version, &recent)
	}
	if err == nil && !recent {
		err = fmt.Errorf("the server has pgvector %s; install 0.8 or later and run ALTER EXTENSION vector UPDATE", version)
	}
	return name, err
}

// loadVersion returns the version of the tables. It asks again each time until that
// is the newest, since another process may migrate them.
func (s *Store) loadVersion(ctx context.Context, tx pgx.Tx) (int, error) {
	if s.upToDate.Load() {
		return schemaVersion, nil
	}
	var version int
	if err := tx.QueryRow(ctx, s.sql(`SELECT version FROM {meta}`)).Scan(&version); err != nil {
		return 0, fmt.Errorf("reading the version in %s; if that table is not this package's, choose another Options.Prefix: %w", s.table("meta"), err)
	}
	if version < 1 || version > schemaVersion {
		return 0, fmt.Errorf("%w: the tables %s_* have schema version %d, and this release reads up to %d; upgrade seawall",
			rag.ErrFormat, s.prefix, version, schemaVersion)
	}
	if version == schemaVersion {
		s.upToDate.Store(true)
	}
	return version, nil
}
