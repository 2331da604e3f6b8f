package pgvector

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/terms"
	"github.com/seawall-go/seawall/rag/internal/where"
)

// Retrieve returns the best passages for q, as [rag.Index.Retrieve] does,
// including the keyword hits with [rag.ErrPartial] when embedding is late.
//
// Two things are approximate, to stay fast on large tables. Vectors are searched
// by HNSW, and exactly only if that finds fewer than K that pass the filter.
// Keywords score the first 2,000 matches, taking the rarest terms first.
func (s *Store) Retrieve(ctx context.Context, q rag.Query) ([]rag.Hit, error) {
	k, err := ingest.CheckQuery(q.Text, q.K)
	if err == nil {
		_, err = where.Compile(q.Where)
	}
	if err != nil {
		return nil, fmt.Errorf("pgvector: %w", err)
	}
	for key, value := range q.Filter {
		if !ingest.Storable(key) || !ingest.Storable(value) {
			return nil, nil // no document can have it
		}
	}
	var hits []rag.Hit
	if s.opts.Embedder == nil || strings.TrimSpace(q.Text) == "" {
		q.K = k
		hits, err = s.keywords(ctx, q)
	} else {
		q.K = max(k, hybridDepth)
		hits, err = s.hybrid.Retrieve(ctx, q)
	}
	hits = oneVersion(hits)
	return hits[:min(len(hits), k)], err
}

const (
	// hybridDepth is as many hits as rag.Fuse has to hand anyway. They take the
	// place of any that oneVersion drops.
	hybridDepth = 20

	// digestKey carries a document's digest through rag.Fuse, in a hit's metadata.
	// No document can have a key with NUL.
	digestKey = "\x00digest"
)

// oneVersion keeps, of each document, the version that has the best hit. The two
// halves of a hybrid search can fall on either side of an update. One snapshot for
// both would hold a connection while the question is embedded.
func oneVersion(hits []rag.Hit) (kept []rag.Hit) {
	versions := make(map[string]string)
	for _, h := range hits {
		digest := h.Metadata[digestKey]
		delete(h.Metadata, digestKey)
		if len(h.Metadata) == 0 {
			h.Metadata = nil
		}
		versions[h.ID] = cmp.Or(versions[h.ID], digest)
		if versions[h.ID] == digest {
			kept = append(kept, h)
		}
	}
	return kept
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
		ELSE greatest(count(*), (SELECT reltuples::bigint FROM pg_class WHERE oid = $4::text::regclass)) END AS total,
		coalesce(avg(length), 0)::float8 AS mean
	FROM (SELECT length FROM {passages} LIMIT $3) sample
), common AS MATERIALIZED (
	SELECT term, share
	FROM pg_stats, unnest(most_common_elems::text::text[], most_common_elem_freqs) AS e (term, share)
	WHERE (SELECT total FROM corpus) >= $3 AND schemaname = $5 AND tablename = '{prefix}_passages' AND attname = 'terms'
		AND term = ANY ($1)
)
SELECT total, mean, ARRAY(
	SELECT coalesce(
		(SELECT (share * total)::bigint FROM common WHERE common.term = q.term AND share * total > $3),
		(SELECT count(*) FROM (SELECT FROM {passages} WHERE terms @@ q.quoted::tsquery LIMIT $3) found))
	FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS q (term, quoted, n) ORDER BY n)
FROM corpus`

// hitColumns are those of a hit but for its place, score and match.
const hitColumns = `document, title, text, metadata, (SELECT digest FROM {documents} WHERE id = document)`

// bm25 is needed because ts_rank does not know how rare a term is. Marking the
// question's terms and keeping those is the quick way to read their counts. It
// takes the columns of the place, and the filter.
const bm25 = `
SELECT ` + hitColumns + `, %s, score, match
FROM {passages} p, LATERAL (
	SELECT sum(($2::float8[])[i] * count / (count + $5::float8 + $6::float8 * length)) AS score,
		sum(($3::real[])[i]) AS evidence, sum(($4::float8[])[i]) AS match
	FROM (SELECT array_position($1::text[], lexeme) AS i, cardinality(positions) AS count
		FROM unnest(ts_filter(setweight(terms, 'A', $1), '{a}'))) matched) sums
WHERE evidence >= 1 AND p.ctid = ANY (ARRAY(
	SELECT found.ctid FROM unnest($7::text[]) AS quoted, LATERAL (
		SELECT ctid FROM {passages} WHERE terms @@ quoted::tsquery AND %s LIMIT $8) found
	LIMIT $8))
ORDER BY score DESC, document, position LIMIT $9`

func (s *Store) keywords(ctx context.Context, q rag.Query) (hits []rag.Hit, err error) {
	tests, err := where.Compile(q.Where)
	if err != nil {
		return nil, err
	}
	err = s.transact(ctx, "keyword search", func(ctx context.Context, tx pgx.Tx) error {
		version, err := s.loadVersion(ctx, tx)
		if err != nil {
			return err
		}
		analyzer := terms.Analyzer{KeepScript: version == 1}
		values, err := s.weigh(ctx, tx, analyzer.Query(q.Text))
		if err != nil {
			return err
		}
		values = append(values, max(maxMatches, q.K), q.K)
		statement := fmt.Sprintf(bm25, placeColumns(version), values.admits(q.Filter, tests))
		hits, err = collect(tx.Query(ctx, s.sql(statement), values...))
		return err
	}, customPlan, noJIT, inUTC, "enable_seqscan = off") // a LIMIT tempts the planner to scan for a term that is not there
	return hits, err
}

// weigh returns the first seven parameters of bm25.
func (s *Store) weigh(ctx context.Context, tx pgx.Tx, question []terms.Term) (parameters, error) {
	var (
		texts    = make([]string, len(question))
		quoted   = make([]string, len(question))
		evidence = make([]float32, len(question))
		weights  = make([]float64, len(question))
		rarity   = make(map[string]int, len(question))

		total   int
		mean    float64
		matches []int
	)
	for i, t := range question {
		texts[i] = t.Text
		quoted[i] = quote(t.Text)
		evidence[i] = t.Evidence
	}
	err := tx.QueryRow(ctx, s.sql(statistics), texts, quoted, maxMatches, s.table("passages"), s.schema).Scan(&total, &mean, &matches)
	if err != nil {
		return nil, err
	}
	for i, t := range question {
		rarity[quoted[i]] = matches[i]
		matches[i] = min(matches[i], total)
		weights[i] = t.Weight(matches[i], total)
	}
	slices.SortStableFunc(quoted, func(a, b string) int { return cmp.Compare(rarity[a], rarity[b]) })
	shares := terms.Shares(question, matches, total)
	return parameters{texts, weights, evidence, shares, terms.K1 * (1 - terms.B), terms.K1 * terms.B / cmp.Or(mean, 1), quoted}, nil
}

// distance is the negated cosine, and takes the dimensions.
const distance = `(embedding::{vector}.halfvec(%[1]d) OPERATOR({vector}.<#>) $1::real[]::{vector}.halfvec(%[1]d))`

// similar takes the distance, the columns of the place, the filter, and what to add
// to the distance: nothing lets the planner use HNSW, and "+ 0" keeps it from doing so.
const similar = `
SELECT ` + hitColumns + `, %[2]s, -%[1]s, -%[1]s
FROM {passages} WHERE %[3]s ORDER BY %[1]s %[4]s LIMIT $2`

func (s *Store) nearest(ctx context.Context, q rag.Query) (hits []rag.Hit, err error) {
	tests, err := where.Compile(q.Where)
	if err != nil {
		return nil, err
	}
	space, err := s.loadSpace(ctx)
	if space == nil {
		return nil, err
	}
	vector, err := s.opts.EmbedQuestion(ctx, q.Text, *space)
	if err != nil {
		return nil, fmt.Errorf("pgvector: %w", err)
	}
	values := parameters{vector, q.K}
	filter := values.admits(q.Filter, tests)
	err = s.transact(ctx, "vector search", func(ctx context.Context, tx pgx.Tx) error {
		version, err := s.loadVersion(ctx, tx)
		if err != nil {
			return err
		}
		// HNSW filters what it has found, and gives up after a while. If it comes
		// back short, few rows pass the filter, so comparing them all is cheap.
		for _, addend := range []string{"", "+ 0"} {
			statement := fmt.Sprintf(similar, fmt.Sprintf(distance, space.Dimensions), placeColumns(version), filter, addend)
			hits, err = collect(tx.Query(ctx, s.sql(statement), values...))
			if err != nil || len(hits) == q.K {
				break
			}
		}
		return err
	}, customPlan, noJIT, inUTC, "hnsw.iterative_scan = relaxed_order", "hnsw.ef_search = 100", "hnsw.max_scan_tuples = 5000")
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
		var digest []byte
		err = row.Scan(&h.ID, &h.Title, &h.Text, &h.Metadata, &digest, &h.Headings, &h.Anchor, &h.Line, &h.Score, &h.Match)
		if h.Metadata == nil {
			h.Metadata = make(map[string]string)
		}
		h.Metadata[digestKey] = string(digest)
		h.Match = min(max(h.Match, 0), 1)
		return h, err
	})
}
