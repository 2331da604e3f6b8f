// Package pgvector is a [rag.Retriever] on PostgreSQL, for documents that outgrow
// one process or that several share. It splits, tokenizes and ranks as
// [rag.Index] does, and needs the pgvector extension, 0.8 or later.
package pgvector

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// Options configure a [Store]. The zero value is keyword search alone.
type Options struct {
	// IndexOptions mean what they do for an index. Vectors can have at most
	// 4,000 dimensions.
	rag.IndexOptions

	// Prefix starts the names of the store's three tables, which go in the
	// connection's current schema: up to 40 lower-case letters, digits and
	// underscores. Default "seawall_rag".
	Prefix string
}

// A Store keeps documents in PostgreSQL. It is safe for concurrent use, also by
// several processes. Each statement is cancelled on the server when its context
// ends.
type Store struct {
	pool   *pgxpool.Pool
	opts   ingest.Options
	prefix string
	space  atomic.Pointer[ingest.Space] // nil until some process has added a document
	hybrid rag.Retriever
}

var validPrefix = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// New opens the store, creating the extension and its tables if they are missing.
// The pool stays the caller's to close. Tables from a later release are
// [rag.ErrFormat], and vectors that do not suit o are [rag.ErrMismatch].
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
	if err := s.transact(ctx, "opening", s.migrate); err != nil {
		return nil, err
	}
	if _, err := s.loadSpace(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Add stores docs as [rag.Index.Add] does: each replaces any earlier document
// with its ID, and unchanged passages are not embedded again. Unchanged documents
// are not written again either.
func (s *Store) Add(ctx context.Context, docs ...rag.Document) error {
	groups, err := ingest.Groups(s.opts, docs)
	if err != nil {
		return fmt.Errorf("pgvector: %w", err)
	}
	var analyzer terms.Analyzer
	for group := range groups {
		old, err := s.embedded(ctx, group)
		if err != nil {
			return err
		}
		space, err := s.opts.Embed(ctx, group, old)
		if err != nil {
			return fmt.Errorf("pgvector: %w", err)
		}
		if s.opts.Embedder == nil || space != (ingest.Space{}) {
			if err := s.claimSpace(ctx, space); err != nil {
				return err
			}
		}
		err = s.transact(ctx, "adding", func(ctx context.Context, tx pgx.Tx) error { return s.write(ctx, tx, group, &analyzer) })
		if err != nil {
			return err
		}
	}
	return nil
}

// embedded returns the stored passages of docs, if they have vectors to reuse.
func (s *Store) embedded(ctx context.Context, docs []ingest.Document) (old []ingest.Document, err error) {
	if space, err := s.loadSpace(ctx); space == nil || s.opts.Embedder == nil {
		return nil, err
	}
	ids := make([]string, len(docs))
	for i, d := range docs {
		ids[i] = d.ID
	}
	err = s.transact(ctx, "adding", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.sql(`SELECT title, text, embedding::real[] FROM {}_passages WHERE document = ANY ($1)`), ids)
		old, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (ingest.Document, error) {
			d := ingest.Document{Passages: make([]ingest.Passage, 1)}
			err := row.Scan(&d.Title, &d.Passages[0].Text, &d.Passages[0].Vector)
			return d, err
		})
		return err
	})
	return old, err
}

func (s *Store) write(ctx context.Context, tx pgx.Tx, docs []ingest.Document, analyzer *terms.Analyzer) error {
	ids := make([]string, len(docs))
	digests := make([][]byte, len(docs))
	byID := make(map[string]ingest.Document, len(docs))
	for i, d := range docs {
		ids[i], digests[i], byID[d.ID] = d.ID, digest(d), d
	}
	// Every writer locks its documents' rows in ID order, so none deadlock and
	// two versions of one document never mix.
	rows, _ := tx.Query(ctx, s.sql(`
		INSERT INTO {}_documents AS d
		SELECT * FROM unnest($1::text[], $2::bytea[]) AS given (id, digest) ORDER BY id COLLATE "C"
		ON CONFLICT (id) DO UPDATE SET digest = excluded.digest WHERE d.digest <> excluded.digest
		RETURNING id`), ids, digests)
	changed, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}

	var batch pgx.Batch
	batch.Queue(s.sql(`DELETE FROM {}_passages WHERE document = ANY ($1)`), changed)
	insert := s.sql(`
		INSERT INTO {}_passages (document, position, title, text, metadata, terms, length, embedding)
		VALUES ($1, $2, $3, $4, $5::text::jsonb, $6::text::tsvector, $7, $8::real[]::halfvec)`)
	for _, id := range changed {
		d := byID[id]
		if len(d.Passages) == 0 {
			batch.Queue(s.sql(`DELETE FROM {}_documents WHERE id = $1`), id)
		}
		metadata := object(d.Metadata)
		for i, p := range d.Passages {
			counts, length := analyzer.Passage(d.Title, p.Text)
			batch.Queue(insert, id, i, d.Title, p.Text, metadata, tsvector(counts), length, p.Vector)
		}
	}
	return tx.SendBatch(ctx, &batch).Close()
}

// digest identifies what is stored for d.
func digest(d ingest.Document) []byte {
	h := sha256.New()
	h.Write([]byte(d.Title + "\x00" + object(d.Metadata)))
	for _, p := range d.Passages {
		h.Write([]byte("\x00" + p.Text))
	}
	return h.Sum(nil)
}

// object returns m, which is valid UTF-8 and so cannot fail, as JSON.
func object(m map[string]string) string {
	b, _ := json.Marshal(m, json.Deterministic(true))
	return string(b)
}

// Delete removes the documents with these IDs, ignoring any that it lacks.
func (s *Store) Delete(ctx context.Context, ids ...string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !ingest.Storable(id) })
	return s.transact(ctx, "deleting", func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, s.sql(`
			DELETE FROM {}_documents
			WHERE id IN (SELECT id FROM {}_documents WHERE id = ANY ($1) ORDER BY id FOR UPDATE)`), ids)
		return err
	})
}

// IDs returns the ID of every document, sorted.
func (s *Store) IDs(ctx context.Context) (ids []string, err error) {
	err = s.transact(ctx, "listing", func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.sql(`SELECT id FROM {}_documents ORDER BY id`))
		ids, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return ids, err
}

// sql puts the prefix, which New checked, in place of each {} that starts a name.
func (s *Store) sql(statement string) string {
	return strings.ReplaceAll(statement, "{}_", s.prefix+"_")
}

// transact runs f in a transaction with these settings.
//
// When ctx ends, pgx cancels the statement but gives up the connection, and a
// struggling server would then have to take a new one for every search. So the
// server is told to stop by itself just before the deadline.
func (s *Store) transact(ctx context.Context, doing string, f func(context.Context, pgx.Tx) error, settings ...string) error {
	var stop time.Time
	err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if deadline, ok := ctx.Deadline(); ok {
			left := min(time.Until(deadline), 24*24*time.Hour) // the most the setting holds
			ms := max(1, (left - min(left/10, 20*time.Millisecond)).Milliseconds())
			stop = time.Now().Add(time.Duration(ms) * time.Millisecond)
			settings = append(settings, fmt.Sprint("statement_timeout = ", ms))
		}
		begin := strings.Join(append([]string{"BEGIN ISOLATION LEVEL READ COMMITTED"}, settings...), "; SET LOCAL ")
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
