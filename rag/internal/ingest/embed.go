package ingest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall"
)

// embedCalls is how many requests one Add has in flight.
const embedCalls = 4

// A Space says which vectors can be compared. The zero Space has no vectors.
type Space struct {
	Model      string
	Dimensions int
}

func (s Space) String() string {
	return fmt.Sprintf("%d dimensions from model %q", s.Dimensions, s.Model)
}

// Admit returns the space of a store in s once vectors of other are added.
func (s Space) Admit(other Space) (Space, error) {
	if s != (Space{}) && other != (Space{}) && s != other {
		return s, fmt.Errorf("%w: the stored ones have %v, the new ones %v; use the same model, or index the documents afresh",
			ErrMismatch, s, other)
	}
	return cmp.Or(s, other), nil
}

// Fits reports whether o can serve a store that holds passages in s.
func (o Options) Fits(s Space) error {
	switch {
	case o.Embedder == nil && s == Space{}:
		return nil
	case o.Embedder == nil:
		return fmt.Errorf("%w: the stored ones have %v, but there is no embedder; give one for that model", ErrMismatch, s)
	case s == Space{}:
		return fmt.Errorf("%w: the documents were indexed without an embedder; leave it out, or index them afresh", ErrMismatch)
	}
	_, err := s.Admit(Space{cmp.Or(o.EmbedModel, s.Model), cmp.Or(o.Dimensions, s.Dimensions)})
	return err
}

// Embed gives every passage in docs a vector, and returns their space, which is
// zero if no call was needed. It does not pay again for text that is in old, the
// earlier versions of these documents. Without an embedder it does nothing.
func (o Options) Embed(ctx context.Context, docs, old []Document) (Space, error) {
	if o.Embedder == nil {
		return Space{}, nil
	}
	known := make(map[string][]float32)
	for _, d := range old {
		for _, p := range d.Passages {
			known[d.input(p)] = p.Vector
		}
	}
	var inputs []string
	for _, d := range docs {
		for _, p := range d.Passages {
			input := d.input(p)
			if _, ok := known[input]; !ok {
				known[input] = nil
				inputs = append(inputs, input)
			}
		}
	}

	batches := slices.Collect(slices.Chunk(inputs, o.EmbedBatchSize))
	vectors := make([][][]float32, len(batches))
	spaces := make([]Space, len(batches))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(embedCalls)
	for i, batch := range batches {
		g.Go(func() (err error) {
			// A panic here would be out of the reach of the caller's recover.
			defer func() {
				if p := recover(); p != nil {
					err = fmt.Errorf("%w: %v\n%s", ErrPanic, p, debug.Stack())
				}
			}()
			vectors[i], spaces[i], err = o.embed(ctx, batch)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return Space{}, err
	}

	var space Space
	for i, batch := range batches {
		var err error
		if space, err = space.Admit(spaces[i]); err != nil {
			return Space{}, err
		}
		for j, input := range batch {
			known[input] = vectors[i][j]
		}
	}
	for _, d := range docs {
		for i, p := range d.Passages {
			d.Passages[i].Vector = known[d.input(p)]
		}
	}
	return space, nil
}

// input is the text that stands for p, one of d's passages.
func (d Document) input(p Passage) string {
	if strings.HasPrefix(p.Text, d.Title) {
		return p.Text
	}
	return d.Title + "\n" + p.Text
}

// EmbedQuestion returns the vector to compare with those of a store in s.
func (o Options) EmbedQuestion(ctx context.Context, question string, s Space) ([]float32, error) {
	vectors, space, err := o.embed(ctx, []string{question})
	if err != nil {
		return nil, err
	}
	_, err = s.Admit(space)
	return vectors[0], err
}

// embed makes one call and checks its reply.
func (o Options) embed(ctx context.Context, inputs []string) ([][]float32, Space, error) {
	if err := ctx.Err(); err != nil {
		return nil, Space{}, fmt.Errorf("rag: embedding: %w", err)
	}
	resp, err := o.Embedder.Embed(ctx, seawall.EmbedRequest{Model: o.EmbedModel, Input: inputs, Dimensions: o.Dimensions})
	if err != nil {
		return nil, Space{}, fmt.Errorf("rag: embedding: %w", err)
	}
	if resp == nil || len(resp.Vectors) != len(inputs) || len(resp.Vectors[0]) == 0 {
		return nil, Space{}, fmt.Errorf("rag: embedding: %w: the reply lacks one vector for each of %d inputs", seawall.ErrProtocol, len(inputs))
	}
	// Gateways report one model under several names, so the name asked for wins.
	space := Space{cmp.Or(o.EmbedModel, resp.Model), cmp.Or(o.Dimensions, len(resp.Vectors[0]))}
	vectors := make([][]float32, len(inputs))
	for i, v := range resp.Vectors {
		if len(v) != space.Dimensions {
			return nil, Space{}, fmt.Errorf("%w: expected %v, got %d dimensions; check that the model offers that size", ErrMismatch, space, len(v))
		}
		var ok bool
		if vectors[i], ok = unit(v); !ok {
			return nil, Space{}, fmt.Errorf("rag: embedding: %w: a vector holds NaN or infinity", seawall.ErrProtocol)
		}
	}
	return vectors, space, nil
}

// unit returns a copy of v scaled to length 1, so that a dot product is a
// cosine. A zero vector stays zero. It reports whether v is finite.
func unit(v []float32) ([]float32, bool) {
	var sum float64
	for _, x := range v {
		sum += float64(x) * float64(x)
	}
	scale := 1 / cmp.Or(math.Sqrt(sum), 1)
	out := make([]float32, len(v))
	for i, x := range v {
		out[i] = float32(float64(x) * scale)
	}
	return out, !math.IsNaN(sum) && !math.IsInf(sum, 0)
}
