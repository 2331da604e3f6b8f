package rag_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/rag"
	"github.com/seawall-go/seawall/rag/internal/storetest"
)

func TestIndexConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), "index")
		last := newIndex(t, rag.IndexOptions{})
		return func(o rag.IndexOptions) (storetest.Store, error) {
			must(t, last.Save(path))
			next, err := rag.LoadIndex(path, o)
			last = cmp.Or(next, last)
			return next, err
		}
	})
}

func newIndex(t *testing.T, o rag.IndexOptions, docs ...rag.Document) *rag.Index {
	t.Helper()
	x, err := rag.NewIndex(o)
	must(t, err)
	must(t, x.Add(t.Context(), docs...))
	return x
}

func TestResultsDoNotDependOnHistory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := func(n int) (text string) {
		for range n {
			text += fmt.Sprintf("w%d ", random.IntN(30))
		}
		return text
	}
	o := rag.IndexOptions{PassageTokens: 8, Embedder: &storetest.Embedder{Dimensions: 9}}
	x, live := newIndex(t, o), make(map[string]rag.Document)
	for step := range 600 {
		id := fmt.Sprint(random.IntN(60))
		if random.IntN(600) < step { // it grows, then shrinks
			delete(live, id)
			must(t, x.Delete(t.Context(), id))
		} else {
			live[id] = rag.Document{ID: id, Text: words(1 + random.IntN(25))}
			must(t, x.Add(t.Context(), live[id]))
		}
		if step%10 == 0 {
			q := rag.Query{Text: words(3), K: 1 + random.IntN(30)}
			got, err1 := x.Retrieve(t.Context(), q)
			want, err2 := newIndex(t, o, slices.Collect(maps.Values(live))...).Retrieve(t.Context(), q)
			if must(t, errors.Join(err1, err2)); !reflect.DeepEqual(got, want) {
				t.Fatalf("step %d: got %v, but a new index gives %v", step, got, want)
			}
		}
	}
}

type embedFunc func(texts []string) [][]float32

func (f embedFunc) Embed(_ context.Context, req seawall.EmbedRequest) (*seawall.EmbedResponse, error) {
	return &seawall.EmbedResponse{Vectors: f(req.Input)}, nil
}

func TestVectorSearchIsExact(t *testing.T) {
	// Passage n is n steps round from the question, and the further, the longer.
	const total = 5003
	arc := embedFunc(func(texts []string) (vectors [][]float32) {
		for _, text := range texts {
			var n float64
			_, _ = fmt.Sscan(text, &n) // the question is no number, so it is 0
			sin, cos := math.Sincos(0.5 + 2*n/total)
			if text == "question" {
				sin, cos = 0, 1
			}
			vectors = append(vectors, []float32{float32(sin * (n + 1)), 0, float32(cos * (n + 1))})
		}
		return vectors
	})
	var docs []rag.Document
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(total) {
		docs = append(docs, rag.Document{ID: fmt.Sprint(n), Text: fmt.Sprint(n)})
	}
	x := newIndex(t, rag.IndexOptions{Embedder: arc, MinSimilarity: seawall.Off}, docs...)
	for _, k := range []int{1, 30, total} {
		hits, err := x.Retrieve(t.Context(), rag.Query{Text: "question", K: k})
		if must(t, err); len(hits) != k {
			t.Fatalf("got %d hits, want %d", len(hits), k)
		}
		for n, h := range hits {
			if h.ID != fmt.Sprint(n) {
				t.Fatalf("hit %d of %d is %s", n, k, h.ID)
			}
		}
	}
}

func TestBadVectorsAreRefused(t *testing.T) {
	for _, vectors := range [][][]float32{nil, {{1}}, {{}, {}}, {{1}, {1, 2}}, {{1}, {float32(math.NaN())}}} {
		x := newIndex(t, rag.IndexOptions{Embedder: embedFunc(func([]string) [][]float32 { return vectors })})
		err := x.Add(t.Context(), rag.Document{ID: "a", Text: "one"}, rag.Document{ID: "b", Text: "two"})
		if !errors.Is(err, seawall.ErrProtocol) && !errors.Is(err, rag.ErrMismatch) {
			t.Errorf("vectors %v: got %v", vectors, err)
		}
	}
}

const fixture = "testdata/index-v1.bin"

func TestSavedIndexVersion1(t *testing.T) {
	storetest.CheckFixture(t, func(o rag.IndexOptions) (storetest.Store, error) { return rag.LoadIndex(fixture, o) })
}

func TestSavedManual(t *testing.T) {
	for version, check := range []func(*testing.T, storetest.Opener, string){storetest.CheckManualV1, storetest.CheckManualV2} {
		t.Run(fmt.Sprint("version ", version+1), func(t *testing.T) {
			path := fmt.Sprintf("testdata/manual-v%d.bin", version+1)
			var last *rag.Index
			check(t, func(o rag.IndexOptions) (_ storetest.Store, err error) {
				if last != nil {
					path = filepath.Join(t.TempDir(), "index")
					must(t, last.Save(path))
				}
				last, err = rag.LoadIndex(path, o)
				return last, err
			}, "testdata/manual")
		})
	}
}

func TestLoadRefusesDamage(t *testing.T) {
	for version, file := range []string{fixture, "testdata/manual-v2.bin"} {
		good, err := os.ReadFile(file)
		must(t, err)
		refusesDamage(t, good, byte(version+1))
	}
}

func refusesDamage(t *testing.T, good []byte, version byte) {
	path := filepath.Join(t.TempDir(), "index")
	load := func(content []byte) error {
		must(t, os.WriteFile(path, content, 0o600)) //nolint:gosec // the path is the test's own
		_, err := rag.LoadIndex(path, rag.IndexOptions{Embedder: new(storetest.Embedder)})
		if !errors.Is(err, rag.ErrFormat) || !strings.Contains(err.Error(), path) {
			t.Fatalf("got %v, want ErrFormat with the path", err)
		}
		return err
	}
	for i := 0; i < len(good); i += 1 + i/50 {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1 << (i % 8)
		_, _ = load(flipped), load(good[:i])
	}
	_ = load(append(bytes.Clone(good), 0))
	wantText(t, load([]byte(`{"id": "a", "text": "documents"}`)).Error(), "not a saved index")
	wantText(t, load(bytes.Replace(good, []byte{'\n', version}, []byte("\n\x03"), 1)).Error(), "version 3", "upgrade")

	_, err := rag.LoadIndex(path+".missing", rag.IndexOptions{})
	wantError(t, err, os.ErrNotExist)
}

func TestLoadRefusesToAddVectorsToAKeywordIndex(t *testing.T) {
	path := filepath.Join(t.TempDir(), "index")
	must(t, newIndex(t, rag.IndexOptions{}, storetest.Fixture...).Save(path))
	_, err := rag.LoadIndex(path, rag.IndexOptions{Embedder: new(storetest.Embedder)})
	wantError(t, err, rag.ErrMismatch)
}

func TestSaveIsAtomic(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "index")
	x := newIndex(t, rag.IndexOptions{}, rag.Document{ID: "a", Text: strings.Repeat("Some text. ", 10_000)})
	must(t, x.Save(path))
	// A write in place would show through the second name.
	must(t, os.Link(path, path+".old"))
	must(t, x.Delete(t.Context(), "a"))
	must(t, x.Save(path))
	for name, want := range map[string]int{path: 0, path + ".old": 1} {
		loaded, err := rag.LoadIndex(name, rag.IndexOptions{})
		must(t, err)
		if ids, _ := loaded.IDs(t.Context()); len(ids) != want {
			t.Errorf("%s holds %q, want %d documents", name, ids, want)
		}
	}

	must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	if x.Save(filepath.Join(dir, "folder")) == nil {
		t.Error("saving over a folder succeeded")
	}
	if left, _ := os.ReadDir(dir); len(left) != 3 {
		t.Errorf("a temporary file was left: %v", left)
	}
}
