package rag_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/storetest"
)

func TestFuse(t *testing.T) {
	var (
		quick  = finding(10*ms, nil, "a", "b", "c", "d")
		hung   = finding(time.Hour, nil, "z")
		panics = rag.RetrieverFunc(func(context.Context, rag.Query) ([]rag.Hit, error) { panic("boom") })
	)
	for name, c := range map[string]struct {
		fused   rag.Retriever
		want    string
		cause   error
		partial bool
		took    time.Duration
	}{
		"agreement wins":     {rag.Fuse(quick, finding(30*ms, nil, "e", "d")), "d a e", nil, false, 30 * ms},
		"repeats count once": {rag.Fuse(finding(0, nil, "a", "b", "b")), "a b", nil, false, 0},
		"one is late":        {rag.Fuse(hung, quick), "a b c", context.DeadlineExceeded, true, 400 * ms},
		"one panics":         {rag.Fuse(panics, quick), "a b c", rag.ErrPanic, true, 10 * ms},
		"nested":             {rag.Fuse(rag.Fuse(hung, quick), hung), "a b c", context.DeadlineExceeded, true, 400 * ms},
		"nothing so far":     {rag.Fuse(finding(0, nil), hung), "", context.DeadlineExceeded, true, 400 * ms},
		"all fail":           {rag.Fuse(finding(0, errBroken, "a"), panics), "", errBroken, false, 0},
	} {
		virtual(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 500*ms)
			defer cancel()
			start := time.Now()
			hits, err := c.fused.Retrieve(ctx, rag.Query{Text: "q", K: 3})
			if got := storetest.IDs(hits); !slices.Equal(got, strings.Fields(c.want)) || time.Since(start) != c.took {
				t.Errorf("got %q after %v, want %s after %v", got, time.Since(start), c.want, c.took)
			}
			if !errors.Is(err, c.cause) || errors.Is(err, rag.ErrPartial) != c.partial {
				t.Errorf("got error %v, want %v with partial %v", err, c.cause, c.partial)
			}
		})
	}
	for _, bad := range []rag.Retriever{rag.Fuse(), rag.Fuse(quick, nil)} {
		if _, err := bad.Retrieve(t.Context(), rag.Query{Text: "q"}); err == nil {
			t.Error("a missing retriever looks like no match")
		}
	}
}
