package pgvector_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/pgvector"
)

// This needs a server, so the tests only compile it.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop")
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	store, err := pgvector.New(ctx, pool, pgvector.Options{})
	if err != nil {
		panic(err)
	}

	acme := map[string]string{"tenant": "acme"}
	if err := store.Add(ctx, rag.Document{ID: "acme/returns", Text: "Items can be returned within 30 days.", Metadata: acme}); err != nil {
		panic(err)
	}
	hits, err := store.Retrieve(ctx, rag.Query{Text: "returns", Filter: acme})
	if err != nil {
		panic(err)
	}
	fmt.Println(hits[0].Text)
}
