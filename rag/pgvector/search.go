package pgvector

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
)

// Retrieve returns the best passages for q, as [rag.Index.Retrieve] does,
// including the keyword hits with [rag.ErrPartial] when embedding is late.
//
// Two things are approximate, to stay fast on large tables. Vectors are searched
// by HNSW, and exactly only if that finds fewer than K that pass the filter.
// Keywords score the first 2,000 matches, taking the rarest terms first.
func (s *Store) Retrieve(ctx context.Context, q rag.Query) ([]rag.Hit, error) {
	var err error
	if q.K, err = ingest.CheckQuery(q.Text, q.K); err != nil {
		return nil, fmt.Errorf("pgvector: %w", err)
	}
	for key, value := range q.Filter {
		if !ingest.Storable(key) || !ingest.Storable(value) {
			return nil, nil // no document can have it
		}
	}
	if s.opts.Embedder == nil || strings.TrimSpace(q.Text) == "" {
		return s.keywords(ctx, q)
	}
	return s.hybrid.Retrieve(ctx, q)
}

// The best plan depends on the filter's value. Compiling it costs more than a
// search is allowed.
const (
	customPlan = "plan_cache_mode = force_custom_plan"
	noJIT      = "jit = off"
)

// maxMatches bounds the rows that a keyword search counts for each term, and
// that it scores in all.
const maxMatches = 2000

// statistics finds how many passages there are, their mean length, and how many
// have each term. Beyond maxMatches it relies on the planner's estimates.
const statistics = `
WITH corpus AS (
	SELECT CASE WHEN count(*) < $3::int THEN count(*)
		ELSE greatest(count(*), (SELECT reltuples::bigint FROM pg_class WHERE oid = '{}_passages'::regclass)) END AS total,
		coalesce(avg(length), 0)::float8 AS mean
	FROM (SELECT length FROM {}_passages LIMIT $3) sample
), common AS MATERIALIZED (
	SELECT term, share
	FROM pg_stats, unnest(most_common_elems::text::text[], most_common_elem_freqs) AS e (term, share)
	WHERE (SELECT total FROM corpus) >= $3 AND tablename = '{}_passages' AND attname = 'terms' AND term = ANY ($1)
		AND schemaname = (SELECT nspname FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace WHERE c.oid = '{}_passages'::regclass)
)
SELECT total, mean, ARRAY(
	SELECT coalesce(
		(SELECT (share * total)::bigint FROM common WHERE common.term = q.term AND share * total > $3),
		(SELECT count(*) FROM (SELECT FROM {}_passages WHERE terms @@ q.quoted::tsquery LIMIT $3) found))
	FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS q (term, quoted, n) ORDER BY n)
FROM corpus`

// bm25 is needed because ts_rank does not know how rare a term is. Marking the
// question's terms and keeping those is the quick way to read their counts.
const bm25 = `
SELECT document, title, text, metadata, score
FROM {}_passages p, LATERAL (
	SELECT sum(($2::float8[])[i] * count / (count + $4::float8 + $5::float8 * length)) AS score,
		sum(($3::real[])[i]) AS evidence
	FROM (SELECT array_position($1::text[], lexeme) AS i, cardinality(positions) AS count
		FROM unnest(ts_filter(setweight(terms, 'A', $1), '{a}'))) matched) sums
WHERE evidence >= 1 AND p.ctid = ANY (ARRAY(
	SELECT found.ctid FROM unnest($6::text[]) AS quoted, LATERAL (
		SELECT ctid FROM {}_passages
		WHERE terms @@ quoted::tsquery AND ($7::text = '{}' OR metadata @> $7::jsonb) LIMIT $8) found
	LIMIT $8))
ORDER BY score DESC, document, position LIMIT $9`

func (s *Store) keywords(ctx context.Context, q rag.Query) (hits []rag.Hit, err error) {
	var (
		question = terms.Query(q.Text)
		texts    = make([]string, len(question))
		quoted   = make([]string, len(question))
		evidence = make([]float32, len(question))
		weights  = make([]float64, len(question))
	)
	for i, t := range question {
		texts[i], quoted[i], evidence[i] = t.Text, quote(t.Text), t.Evidence
	}
	err = s.transact(ctx, "keyword search", func(ctx context.Context, tx pgx.Tx) error {
		var (
			total   int
			mean    float64
			matches []int
		)
		if err := tx.QueryRow(ctx, s.sql(statistics), texts, quoted, maxMatches).Scan(&total, &mean, &matches); err != nil {
			return err
		}
		rarity := make(map[string]int, len(question))
		for i, t := range question {
			weights[i], rarity[quoted[i]] = t.Weight(min(matches[i], total), total), matches[i]
		}
		slices.SortStableFunc(quoted, func(a, b string) int { return cmp.Compare(rarity[a], rarity[b]) })
		hits, err = collect(tx.Query(ctx, s.sql(bm25), texts, weights, evidence,
			terms.K1*(1-terms.B), terms.K1*terms.B/cmp.Or(mean, 1), quoted, object(q.Filter), max(maxMatches, q.K), q.K))
		return err
	}, customPlan, noJIT, "enable_seqscan = off") // a LIMIT tempts the planner to scan for a term that is not there
	return hits, err
}

// similar takes the dimensions, and what to add to the distance: nothing lets
// the planner use HNSW, and "+ 0" keeps it from doing so.
const similar = `
SELECT document, title, text, metadata, -(embedding::halfvec(%[1]d) <#> $1::real[]::halfvec(%[1]d))
FROM {}_passages WHERE $2::text = '{}' OR metadata @> $2::jsonb
ORDER BY (embedding::halfvec(%[1]d) <#> $1::real[]::halfvec(%[1]d)) %[2]s LIMIT $3`

func (s *Store) nearest(ctx context.Context, q rag.Query) (hits []rag.Hit, err error) {
	space, err := s.loadSpace(ctx)
	if space == nil {
		return nil, err
	}
	vector, err := s.opts.EmbedQuestion(ctx, q.Text, *space)
	if err != nil {
		return nil, fmt.Errorf("pgvector: %w", err)
	}
	err = s.transact(ctx, "vector search", func(ctx context.Context, tx pgx.Tx) error {
		// HNSW filters what it has found, and gives up after a while. If it comes
		// back short, few rows pass the filter, so comparing them all is cheap.
		for _, addend := range []string{"", "+ 0"} {
			hits, err = collect(tx.Query(ctx, fmt.Sprintf(s.sql(similar), space.Dimensions, addend), vector, object(q.Filter), q.K))
			if err != nil || len(hits) == q.K {
				break
			}
		}
		return err
	}, customPlan, noJIT, "hnsw.iterative_scan = relaxed_order", "hnsw.ef_search = 100", "hnsw.max_scan_tuples = 5000")
	if err != nil {
		return nil, err
	}
	slices.SortFunc(hits, func(a, b rag.Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.ID, b.ID)) })
	least := s.opts.MinSimilarity
	return slices.DeleteFunc(hits, func(h rag.Hit) bool { return least != seawall.Off && h.Score < least }), nil
}

func collect(rows pgx.Rows, err error) ([]rag.Hit, error) {
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (h rag.Hit, err error) {
		err = row.Scan(&h.ID, &h.Title, &h.Text, &h.Metadata, &h.Score)
		if len(h.Metadata) == 0 {
			h.Metadata = nil
		}
		return h, err
	})
}

var escapes = strings.NewReplacer(`'`, `''`, `\`, `\\`)

// quote writes a term as tsvector and tsquery literals want it. These bypass the
// server's own parser, to which a Chinese sentence is one word.
func quote(term string) string { return "'" + escapes.Replace(term) + "'" }

// tsvector stores each count as that many positions, of which a term can have 255.
func tsvector(counts map[string]int) string {
	var b strings.Builder
	for term, count := range counts {
		b.WriteString(" " + quote(term) + ":1")
		for i := 2; i <= min(count, 255); i++ {
			b.WriteString("," + strconv.Itoa(i))
		}
	}
	return b.String()
}
