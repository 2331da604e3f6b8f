package rag

import (
	"maps"
	"slices"

	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/where"
)

// check returns q with its default K, and its conditions.
func (q Query) check() (Query, where.Tests, error) {
	k, err := ingest.CheckQuery(q.Text, q.K)
	if err != nil {
		return q, nil, err
	}
	q.K = k
	tests, err := where.Compile(q.Where)
	return q, tests, err
}

// clone returns a copy that shares nothing with q.
func (q Query) clone() Query {
	q.Filter = maps.Clone(q.Filter)
	q.Where = slices.Clone(q.Where)
	for i := range q.Where {
		q.Where[i].AnyOf = slices.Clone(q.Where[i].AnyOf)
	}
	return q
}
