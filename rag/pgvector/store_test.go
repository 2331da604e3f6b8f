package pgvector_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/storetest"
	"github.com/seawall-go/seawall/rag/pgvector"
)

func TestMain(m *testing.M) {
	// Older pgx pools sleep for half a second after they drop a connection, even once closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/jackc/pgx/v5/pgxpool.(*Pool).triggerHealthCheck.func1"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A database is a pool whose tables go in a schema that ends with the test.
type database struct {
	*pgxpool.Pool
	t      *testing.T
	schema string
}

func connect(t *testing.T) *database {
	t.Helper()
	url := os.Getenv("SEAWALL_TEST_POSTGRES")
	if url == "" {
		t.Skip("SEAWALL_TEST_POSTGRES is not set")
	}
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	db := &database{t: t, schema: "test_" + strings.ToLower(rand.Text())}
	config.ConnConfig.RuntimeParams["search_path"] = db.schema + ", public"
	config.ConnConfig.RuntimeParams["application_name"] = db.schema
	db.Pool, err = pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(db.Close)
	// In the test's schema the extension would vanish under other tests.
	db.exec(`SELECT pg_advisory_xact_lock(hashtext('seawall/rag/pgvector'));
		CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA ` + db.schema)
	t.Cleanup(func() { db.exec("DROP SCHEMA " + db.schema + " CASCADE") })
	return db
}

func (db *database) exec(sql string) {
	db.t.Helper()
	_, err := db.Exec(context.WithoutCancel(db.t.Context()), sql)
	must(db.t, err)
}

func (db *database) restore(name string) {
	db.t.Helper()
	dump, err := os.ReadFile("testdata/" + name)
	must(db.t, err)
	db.exec(string(dump))
}

// await waits until a condition in SQL holds.
func (db *database) await(condition string) {
	db.t.Helper()
	ctx, cancel := context.WithTimeout(db.t.Context(), 30*time.Second)
	defer cancel()
	for holds := false; !holds; time.Sleep(10 * time.Millisecond) {
		if err := db.QueryRow(ctx, "SELECT "+condition).Scan(&holds); err != nil {
			db.t.Fatalf("waiting for %s: %v", condition, err)
		}
	}
}

func (db *database) open(o rag.IndexOptions) (storetest.Store, error) {
	return pgvector.New(db.t.Context(), db.Pool, pgvector.Options{IndexOptions: o})
}

func (db *database) filled(o rag.IndexOptions, docs ...rag.Document) storetest.Store {
	db.t.Helper()
	s, err := db.open(o)
	must(db.t, err)
	must(db.t, s.Add(db.t.Context(), docs...))
	return s
}

func TestConformance(t *testing.T) {
	connect(t) // to skip once
	storetest.Run(t, func(t *testing.T) storetest.Opener { return connect(t).open })
}

func TestSchemaVersion1(t *testing.T) {
	db := connect(t)
	db.restore("schema-v1.sql")
	storetest.CheckFixture(t, db.open)

	db.exec("UPDATE seawall_rag_meta SET version = 3")
	if _, err := db.open(rag.IndexOptions{}); !errors.Is(err, rag.ErrFormat) || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later schema gave %v, want ErrFormat and the remedy", err)
	}
}

func TestProcessesStartTogether(t *testing.T) {
	db := connect(t)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			s, err := db.open(rag.IndexOptions{Embedder: new(storetest.Embedder)})
			if err == nil {
				err = s.Add(t.Context(), rag.Document{ID: fmt.Sprint(i), Text: "kettle"})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	db.await("count(*) = 8 FROM seawall_rag_passages")
}

func TestPrefix(t *testing.T) {
	db := connect(t)
	db.filled(rag.IndexOptions{}, storetest.Fixture...)
	other, err := pgvector.New(t.Context(), db.Pool, pgvector.Options{Prefix: "other"})
	must(t, err)
	if ids, err := other.IDs(t.Context()); err != nil || len(ids) != 0 {
		t.Errorf("a store with another prefix holds %q (%v)", ids, err)
	}
	for _, bad := range []string{"a; b", "Upper", "1st", strings.Repeat("a", 41)} {
		if _, err := pgvector.New(t.Context(), db.Pool, pgvector.Options{Prefix: bad}); err == nil || !strings.Contains(err.Error(), "Prefix") {
			t.Errorf("prefix %q gave %v", bad, err)
		}
	}
}

func TestLargeVectors(t *testing.T) {
	s := connect(t).filled(rag.IndexOptions{Embedder: &storetest.Embedder{Dimensions: 3072}}, storetest.Fixture...)
	if hits, err := s.Retrieve(t.Context(), rag.Query{Text: "bike"}); err != nil || len(hits) != 1 {
		t.Errorf("3,072 dimensions: got %v, %v", hits, err)
	}
	s = connect(t).filled(rag.IndexOptions{Embedder: &storetest.Embedder{Dimensions: 4096}})
	if err := s.Add(t.Context(), storetest.Fixture...); !errors.Is(err, rag.ErrMismatch) || !strings.Contains(err.Error(), "Dimensions") {
		t.Errorf("4,096 dimensions: got %v, want ErrMismatch and the remedy", err)
	}
}

// This table is past the size at which keyword statistics are estimated.
func TestLargeTable(t *testing.T) {
	db := connect(t)
	docs := make([]rag.Document, 2500)
	for i := range docs {
		docs[i] = rag.Document{ID: fmt.Sprint(i), Text: fmt.Sprintf("common w%d", i)}
	}
	s := db.filled(rag.IndexOptions{}, docs...)
	for _, stage := range []string{"SELECT", "ANALYZE seawall_rag_passages"} {
		db.exec(stage)
		hits, err := s.Retrieve(t.Context(), rag.Query{Text: "common w2499"})
		if must(t, err); len(hits) != 5 || hits[0].ID != "2499" {
			t.Errorf("after %s: got %q, want 2499 first of five", stage, storetest.IDs(hits))
		}
	}
}

func TestSearchUsesHNSW(t *testing.T) {
	db := connect(t)
	docs := make([]rag.Document, 2000)
	for i := range docs {
		docs[i] = rag.Document{ID: fmt.Sprint(i), Text: fmt.Sprint("w", i)}
	}
	s := db.filled(rag.IndexOptions{Embedder: &storetest.Embedder{Dimensions: 8}, MinSimilarity: seawall.Off}, docs...)
	db.exec("ANALYZE seawall_rag_passages")
	if hits, err := s.Retrieve(t.Context(), rag.Query{Text: "bike"}); err != nil || len(hits) != 5 {
		t.Fatalf("got %v, %v", hits, err)
	}
	db.Reset() // a connection reports its counts when it closes
	db.await("pg_stat_get_numscans('seawall_rag_hnsw'::regclass) > 0")
}

func TestStatementEndsWithItsContext(t *testing.T) {
	db := connect(t)
	s := db.filled(rag.IndexOptions{}, storetest.Fixture...)
	lock, err := db.Begin(t.Context())
	must(t, err)
	defer func() { must(t, lock.Rollback(t.Context())) }()
	_, err = lock.Exec(t.Context(), "LOCK seawall_rag_passages")
	must(t, err)
	blocked := "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = '" + db.schema + "')"

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := s.Retrieve(ctx, rag.Query{Text: "tyres"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want DeadlineExceeded", err)
	}
	db.await("NOT " + blocked)

	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := s.Retrieve(ctx, rag.Query{Text: "tyres"})
		result <- err
	}()
	db.await(blocked)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want Canceled", err)
	}
	db.await("NOT " + blocked)
}
