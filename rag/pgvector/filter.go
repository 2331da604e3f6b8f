package pgvector

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/rag/internal/ingest"
	"github.com/seawall-go/seawall/rag/internal/where"
)

// parameters are the values of a statement. What a user gives is only ever one of these.
type parameters []any

// add returns the placeholder for value, as that SQL type.
func (p *parameters) add(value any, sqlType string) string {
	*p = append(*p, value)
	return "$" + strconv.Itoa(len(*p)) + "::" + sqlType
}

// admits returns the SQL that a passage must satisfy to pass filter and tests.
func (p *parameters) admits(filter map[string]string, tests where.Tests) string {
	parts := []string{"true"}
	if len(filter) > 0 {
		parts = append(parts, "metadata @> "+p.add(ingest.Object(filter), "text::jsonb"))
	}
	for _, t := range tests {
		parts = append(parts, p.passes(t))
	}
	return strings.Join(parts, " AND ")
}

// A cast that fails would fail the whole search, so a CASE guards each: unlike
// AND, it is evaluated in order.
const (
	anyMember = `EXISTS (
		SELECT FROM jsonb_array_elements_text(CASE WHEN %[1]s ~ %[2]s THEN %[1]s::jsonb ELSE jsonb_build_array(%[1]s) END) AS member
		WHERE %[3]s)`
	asNumber = `CASE WHEN member ~ %s THEN member::numeric END`
	asTime   = `CASE WHEN member ~ %s THEN
		CASE WHEN substr(member, 9, 2)::int <= extract(day FROM (left(member, 8) || '01')::date + interval '1 month -1 day')
		THEN member::timestamptz END END`

	inUTC = "timezone = 'UTC'" // for a date without a zone
)

// passes is [where.Tests.Matcher], for one test, in SQL.
func (p *parameters) passes(t where.Test) string {
	number := func() string { return fmt.Sprintf(asNumber, p.add(where.NumberPattern, "text")) }
	instant := func() string { return fmt.Sprintf(asTime, p.add(where.DatePattern, "text")) }
	parts := []string{"true"}
	if t.HasAnyOf {
		anyOf := "member = ANY (" + p.add(t.Texts, "text[]") + ")"
		if len(t.Numbers) > 0 {
			anyOf += " OR " + number() + " = ANY (" + p.add(t.Numbers, "text[]::numeric[]") + ")"
		}
		parts = append(parts, "("+anyOf+")")
	}
	if t.MinNumber != "" {
		parts = append(parts, number()+" >= "+p.add(t.MinNumber, "text::numeric"))
	}
	if t.MaxNumber != "" {
		parts = append(parts, number()+" <= "+p.add(t.MaxNumber, "text::numeric"))
	}
	if !t.MinTime.IsZero() {
		parts = append(parts, instant()+" >= "+p.add(t.MinTime.Format(time.RFC3339Nano), "text::timestamptz"))
	}
	if !t.MaxTime.IsZero() {
		parts = append(parts, instant()+" <= "+p.add(t.MaxTime.Format(time.RFC3339Nano), "text::timestamptz"))
	}
	value := "(metadata ->> " + p.add(t.Key, "text") + ")"
	return fmt.Sprintf(anyMember, value, p.add(where.ListPattern, "text"), strings.Join(parts, " AND "))
}
