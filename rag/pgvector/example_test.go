package pgvector_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/pgvector"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// This needs a server, so the tests only compile it.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop")
	check(err)
	defer pool.Close()
	store, err := pgvector.New(ctx, pool, pgvector.Options{})
	check(err)

	acme := map[string]string{"tenant": "acme"}
	check(store.Add(ctx, rag.Document{ID: "acme/returns", Text: "Items can be returned within 30 days.", Metadata: acme}))
	hits, err := store.Retrieve(ctx, rag.Query{Text: "returns", Filter: acme})
	check(err)
	fmt.Println(hits[0].Text)
}
