package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"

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

// An embedding is the vector of one input, or why the embedder refused it.
type embedding struct {
	input   string
	vector  []float32
	refusal error
}

// A refusal is a document with a passage that the embedder would not take.
type refusal struct {
	id    string
	line  int
	cause error
}

// embedAll gives a vector to every passage in docs that has none, and returns their
// space, which is zero if no call was needed. It does not pay again for text that
// is in old, the earlier versions of these documents.
func (o Options) embedAll(ctx context.Context, docs []Document, old map[string]Document) (Space, []refusal, error) {
	known := make(map[string]*embedding)
	for _, d := range old {
		for _, p := range d.Passages {
			if p.embedded() {
				known[d.input(p)] = &embedding{vector: p.Vector}
			}
		}
	}
	var missing []*embedding
	for _, d := range docs {
		for _, p := range d.Passages {
			if input := d.input(p); !p.embedded() && known[input] == nil {
				known[input] = &embedding{input: input}
				missing = append(missing, known[input])
			}
		}
	}
	space, err := o.embedBatches(ctx, slices.Collect(slices.Chunk(missing, o.EmbedBatchSize)))
	if err != nil {
		return Space{}, nil, err
	}

	var refusals []refusal
	for i := range docs {
		d := &docs[i]
		whole := true
		for j, p := range d.Passages {
			if p.embedded() {
				continue
			}
			e := known[d.input(p)]
			d.Passages[j].Vector = e.vector
			if e.refusal != nil && whole {
				whole = false
				refusals = append(refusals, refusal{d.ID, p.Line, e.refusal})
			}
		}
		if !whole {
			d.Digest += "!" // no source has this digest, so the next Add tries again
		}
	}
	return space, refusals, nil
}

// input is the text that stands for p, one of d's passages.
func (d Document) input(p Passage) string { return InContext(d.Title, p.Headings, p.Text) }

func (p Passage) embedded() bool {
	return slices.ContainsFunc(p.Vector, func(x float32) bool { return x != 0 })
}

func (o Options) embedBatches(ctx context.Context, batches [][]*embedding) (Space, error) {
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
			spaces[i], err = o.embedBatch(ctx, batch)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return Space{}, err
	}
	var all Space
	for _, space := range spaces {
		var err error
		all, err = all.Admit(space)
		if err != nil {
			return Space{}, err
		}
	}
	return all, nil
}

// embedBatch fills in batch. If the embedder refuses it but takes a plain word,
// the fault is in some of the inputs, and bisection finds which.
func (o Options) embedBatch(ctx context.Context, batch []*embedding) (Space, error) {
	space, failure := o.fill(ctx, batch)
	if failure == nil || !mayBeRefusal(failure) {
		return space, failure
	}
	_, space, err := o.embed(ctx, []string{"test"})
	if err != nil {
		return Space{}, failure
	}
	return space, o.bisect(ctx, batch, failure, space)
}

// bisect embeds what it can of a batch that has failed as a whole.
func (o Options) bisect(ctx context.Context, batch []*embedding, failure error, space Space) error {
	if len(batch) == 1 {
		batch[0].vector = make([]float32, space.Dimensions)
		batch[0].refusal = failure
		return nil
	}
	for half := range slices.Chunk(batch, (len(batch)+1)/2) {
		got, err := o.fill(ctx, half)
		if err == nil {
			_, err = space.Admit(got)
		} else if mayBeRefusal(err) {
			err = o.bisect(ctx, half, err, space)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayBeRefusal reports whether the input could be the cause of err. An error of no
// known kind could: embedders other than a client have their own.
func mayBeRefusal(err error) bool {
	others := []error{
		context.Canceled, context.DeadlineExceeded, ErrMismatch,
		seawall.ErrAuth, seawall.ErrQuotaExhausted, seawall.ErrRateLimited, seawall.ErrServer, seawall.ErrConnection,
		seawall.ErrInterrupted, seawall.ErrProtocol, seawall.ErrCircuitOpen, seawall.ErrOverloaded, seawall.ErrClosed, seawall.ErrTimeout,
	}
	return !slices.ContainsFunc(others, func(kind error) bool { return errors.Is(err, kind) })
}

// fill embeds batch in one call.
func (o Options) fill(ctx context.Context, batch []*embedding) (Space, error) {
	inputs := make([]string, len(batch))
	for i, e := range batch {
		inputs[i] = e.input
	}
	vectors, space, err := o.embed(ctx, inputs)
	for i, vector := range vectors {
		batch[i].vector = vector
	}
	return space, err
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
		vectors[i], ok = unit(v)
		if !ok {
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
