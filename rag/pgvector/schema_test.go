package pgvector_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/storetest"
	"github.com/seawall-go/seawall/rag/pgvector"
)

const manual = "../testdata/manual"

// with returns another pool on the same server, configured by edit.
func (db *database) with(edit func(*pgx.ConnConfig)) *database {
	db.t.Helper()
	config := db.Config()
	edit(config.ConnConfig)
	pool, err := pgxpool.NewWithConfig(db.t.Context(), config)
	must(db.t, err)
	db.t.Cleanup(pool.Close)
	return &database{Pool: pool, t: db.t, schema: db.schema}
}

func (db *database) set(name, value string) *database {
	return db.with(func(c *pgx.ConnConfig) { c.RuntimeParams[name] = value })
}

// scratch returns an empty database, for what a schema cannot contain.
func scratch(t *testing.T) *database {
	db := connect(t)
	db.exec("CREATE DATABASE " + db.schema)
	t.Cleanup(func() { db.exec("DROP DATABASE " + db.schema + " WITH (FORCE)") })
	return db.with(func(c *pgx.ConnConfig) {
		c.Database = db.schema
		c.RuntimeParams["search_path"] = "public"
	})
}

func (db *database) store(o rag.IndexOptions) *pgvector.Store {
	db.t.Helper()
	s, err := pgvector.New(db.t.Context(), db.Pool, pgvector.Options{IndexOptions: o})
	must(db.t, err)
	return s
}

func wantHits(t *testing.T, s rag.Retriever, question string, want ...string) {
	t.Helper()
	hits, err := s.Retrieve(t.Context(), rag.Query{Text: question, K: 1})
	if got := storetest.IDs(hits); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s found %q (%v), want %q", question, got, err, want)
	}
}

func TestVersion1StaysVersion1(t *testing.T) {
	db := connect(t)
	db.restore("manual-v1.sql")
	db.exec("CREATE TABLE released AS SELECT * FROM seawall_rag_passages JOIN seawall_rag_documents ON id = document WHERE id <> 'plans.md'")
	docs := storetest.CheckManual(t, db.open, manual)

	// An older replica shares the tables, so new rows must be the ones it would write.
	o, _ := storetest.ManualOptions()
	s := db.store(o)
	must(t, s.Delete(t.Context(), "rates.md", "發票.txt"))
	must(t, s.Add(t.Context(), docs...))
	db.await(`count(*) = 7 AND (SELECT version = 1 FROM seawall_rag_meta)
		FROM seawall_rag_passages JOIN seawall_rag_documents ON id = document
		JOIN released USING (id, digest, document, position, title, text, metadata, terms, length)`)
}

func TestVersion2(t *testing.T) {
	db := connect(t)
	db.restore("manual-v2.sql")
	storetest.CheckManualV2(t, db.open, manual)
}

func TestMigrate(t *testing.T) {
	db := connect(t)
	db.restore("manual-v1.sql")
	o, _ := storetest.ManualOptions()
	running := db.store(o)

	// A search that is under way holds up the last step, and there it is interrupted.
	search, err := db.Begin(t.Context())
	must(t, err)
	_, err = search.Exec(t.Context(), "SELECT FROM seawall_rag_passages")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if err := db.store(o).Migrate(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want DeadlineExceeded", err)
	}
	must(t, search.Rollback(t.Context()))
	db.await("version = 1 FROM seawall_rag_meta")
	db.await("count(*) = 1 FROM seawall_rag_passages WHERE terms @@ '發票'::tsquery")

	results := make(chan error)
	for _, s := range []*pgvector.Store{db.store(o), db.store(o)} {
		go func() { results <- s.Migrate(t.Context()) }()
	}
	must(t, errors.Join(<-results, <-results, db.store(o).Migrate(t.Context())))
	wantHits(t, running, "电子发票", "發票.txt")
	storetest.CheckManualV1(t, db.open, manual)
}

func TestSchemasAreSeparate(t *testing.T) {
	db := scratch(t)
	db.exec(`CREATE SCHEMA a; CREATE SCHEMA "B ""2"""; CREATE SCHEMA tenant`)
	o := rag.IndexOptions{Embedder: new(storetest.Embedder)}
	paths := []string{"A", `"B ""2"""`, `"$user", public`, "tenant,public"}
	for _, path := range paths {
		s := db.set("search_path", path).store(o)
		if ids, err := s.IDs(t.Context()); err != nil || len(ids) != 0 {
			t.Errorf("a new store on %s holds %q (%v)", path, ids, err)
		}
		must(t, s.Delete(t.Context(), paths...))
		must(t, s.Add(t.Context(), rag.Document{ID: path, Text: "bicycle"}))
	}
	db.exec("DROP SCHEMA a CASCADE") // the first to need the extension
	for _, path := range paths[1:] {
		wantHits(t, db.set("search_path", path).store(o), "bike", path)
	}
	if _, err := db.set("search_path", "typo, public").open(o); !strings.Contains(fmt.Sprint(err), `"typo"`) {
		t.Errorf("a missing schema gave %v", err)
	}
}

func TestPublication(t *testing.T) {
	db := scratch(t)
	db.exec("CREATE EXTENSION vector; CREATE SCHEMA fresh")
	db.restore("schema-v1.sql")
	db.exec(`TRUNCATE seawall_rag_documents CASCADE; DROP INDEX seawall_rag_hnsw; UPDATE seawall_rag_meta SET model = NULL, dimensions = NULL;
		CREATE PUBLICATION everything FOR ALL TABLES`)
	for _, path := range []string{"public", "fresh"} {
		s := db.set("search_path", path).store(rag.IndexOptions{Embedder: new(storetest.Embedder)})
		must(t, s.Add(t.Context(), storetest.Fixture...))
		must(t, s.Migrate(t.Context()))
		must(t, s.Delete(t.Context(), "运费"))
		wantHits(t, s, "bike", "repairs")
	}
}

func TestRoleThatOwnsNothing(t *testing.T) {
	db := connect(t)
	o := rag.IndexOptions{Embedder: new(storetest.Embedder)}
	owner := db.store(o)
	db.exec(fmt.Sprintf(`CREATE ROLE %[1]s; GRANT USAGE ON SCHEMA %[1]s TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %[1]s TO %[1]s`, db.schema))
	t.Cleanup(func() { db.exec(fmt.Sprintf("DROP OWNED BY %[1]s; DROP ROLE %[1]s", db.schema)) })

	s := db.set("role", db.schema).store(o)
	must(t, s.Add(t.Context(), storetest.Fixture...))
	must(t, s.Delete(t.Context(), "运费"))
	wantHits(t, s, "bike", "repairs")
	if err := s.Migrate(t.Context()); !strings.Contains(fmt.Sprint(err), "owner") {
		t.Errorf("got %v, want an error that asks for the owner", err)
	}
	must(t, owner.Migrate(t.Context()))
	db.await("to_regclass('seawall_rag_hnsw') IS NOT NULL")
	must(t, s.Migrate(t.Context()))
}

func TestShorterStatementTimeoutStays(t *testing.T) {
	db := connect(t)
	db.filled(rag.IndexOptions{}, storetest.Fixture...)
	s := db.set("statement_timeout", "1s").store(rag.IndexOptions{})
	lock, err := db.Begin(t.Context())
	must(t, err)
	defer func() { must(t, lock.Rollback(t.Context())) }()
	_, err = lock.Exec(t.Context(), "LOCK seawall_rag_passages")
	must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err = s.Retrieve(ctx, rag.Query{Text: "tyres"})
	if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != "57014" || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the server's own timeout", err)
	}
}

// These are the modes for a pooler that does not keep prepared statements.
func TestWithoutPreparedStatements(t *testing.T) {
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		t.Run(mode.String(), func(t *testing.T) {
			db := connect(t).with(func(c *pgx.ConnConfig) { c.DefaultQueryExecMode = mode })
			db.restore("manual-v1.sql")
			o, _ := storetest.ManualOptions()
			must(t, db.store(o).Migrate(t.Context()))
			storetest.CheckManualV1(t, db.open, manual)
		})
	}
}
