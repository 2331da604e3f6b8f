// Package pgvector is a [rag.Retriever] on PostgreSQL, for documents that outgrow
// one process or that several share. It splits, tokenizes and ranks as
// [rag.Index] does, and needs the pgvector extension, 0.8 or later.
package pgvector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/ingest"
)

// Options configure a [Store]. The zero value is keyword search alone.
type Options struct {
	// IndexOptions mean what they do for an index. Vectors can have at most
	// 4,000 dimensions.
	rag.IndexOptions

	// Prefix starts the names of the store's three tables, which are in the first
	// schema of the pool's search_path: up to 40 lower-case letters, digits and
	// underscores. Default "seawall_rag".
	Prefix string
}

// A Store keeps documents in PostgreSQL. It is safe for concurrent use, also by
// several processes. Each statement is cancelled on the server when its context
// ends.
type Store struct {
	pool     *pgxpool.Pool
	opts     ingest.Options
	schema   string
	prefix   string
	names    *strings.Replacer            // see sql
	upToDate atomic.Bool                  // the tables are known to have schemaVersion
	space    atomic.Pointer[ingest.Space] // nil until some process has added a document
	hybrid   rag.Retriever
}

var validPrefix = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// New opens the store, creating the extension and its tables if they are missing.
// It looks for the tables only in the first schema of search_path, and keeps to
// that schema. The pool stays the caller's to close.
//
// Tables of version 1 are read and written as that version, which earlier releases
// can share, until [Store.Migrate]. Tables from a later release are [rag.ErrFormat],
// and vectors that do not suit o are [rag.ErrMismatch].
func New(ctx context.Context, pool *pgxpool.Pool, o Options) (*Store, error) {
	opts, err := ingest.Options(o.IndexOptions).Resolve()
	if err != nil {
		return nil, fmt.Errorf("pgvector: %w", err)
	}
	s := &Store{pool: pool, opts: opts, prefix: cmp.Or(o.Prefix, "seawall_rag")}
	switch {
	case pool == nil:
		return nil, errors.New("pgvector: the pool is nil; make one with pgxpool.New")
	case !validPrefix.MatchString(s.prefix):
		return nil, fmt.Errorf("pgvector: Options.Prefix is %q; use up to 40 of a-z, 0-9 and _, not starting with a digit", s.prefix)
	}
	s.hybrid = rag.Fuse(rag.RetrieverFunc(s.keywords), rag.RetrieverFunc(s.nearest))
	if err := s.transact(ctx, "opening", s.open); err != nil {
		return nil, err
	}
	if _, err := s.loadSpace(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Add stores docs as [rag.Index.Add] does: each replaces any earlier document
// with its ID, an unchanged one is skipped, and unchanged passages are not embedded
// again.
func (s *Store) Add(ctx context.Context, docs ...rag.Document) error {
	err := s.opts.Add(ctx, &writer{store: s}, ingest.Sources(docs))
	if err != nil && !strings.HasPrefix(err.Error(), "pgvector: ") {
		return fmt.Errorf("pgvector: %w", err)
	}
	return err
}

// Delete removes the documents with these IDs, ignoring any that it lacks.
func (s *Store) Delete(ctx context.Context, ids ...string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !ingest.Storable(id) })
	return s.transact(ctx, "deleting", func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, s.sql(`
			DELETE FROM {documents}
			WHERE id IN (SELECT id FROM {documents} WHERE id = ANY ($1) ORDER BY id FOR UPDATE)`), ids)
		return err
	})
}

// IDs returns the ID of every document, sorted.
func (s *Store) IDs(ctx context.Context) (ids []string, err error) {
	err = s.transact(ctx, "listing", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.sql(`SELECT id FROM {documents} ORDER BY id`))
		ids, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return ids, err
}

const lowerTimeout = `; SELECT set_config('statement_timeout', '%[1]d', true)
	WHERE current_setting('statement_timeout')::interval NOT BETWEEN '1 ms' AND '%[1]d ms'`

// transact runs f in a transaction with these settings.
//
// When ctx ends, pgx cancels the statement but gives up the connection, and a
// struggling server would then have to take a new one for every search. So the
// server is told to stop by itself just before the deadline, unless an
// administrator's statement_timeout is shorter still.
func (s *Store) transact(ctx context.Context, doing string, f func(context.Context, pgx.Tx) error, settings ...string) error {
	var stop time.Time
	err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		begin := strings.Join(append([]string{"BEGIN ISOLATION LEVEL READ COMMITTED"}, settings...), "; SET LOCAL ")
		if deadline, ok := ctx.Deadline(); ok {
			left := min(time.Until(deadline), 24*24*time.Hour) // the most the setting holds
			ms := max(1, (left - min(left/10, 20*time.Millisecond)).Milliseconds())
			stop = time.Now().Add(time.Duration(ms) * time.Millisecond)
			begin += fmt.Sprintf(lowerTimeout, ms)
		}
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return f(ctx, tx) })
	})
	if err == nil {
		return nil
	}
	const queryCanceled = "57014"
	cause := ctx.Err()
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == queryCanceled && !stop.IsZero() && time.Now().After(stop) {
		cause = context.DeadlineExceeded
	}
	if cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	return fmt.Errorf("pgvector: %s: %w", doing, err)
}
