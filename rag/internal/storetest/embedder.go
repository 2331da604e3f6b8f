package storetest

import (
	"cmp"
	"context"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/seawall-go/seawall"
)

// An Embedder puts texts near each other when they share words, and knows that a
// bike is a bicycle. The stored fixtures hold its vectors, so they must not change.
type Embedder struct {
	Dimensions int                         // default 255, which no loop's stride divides
	Model      string                      // the name in its replies
	Fault      func(context.Context) error // runs before each call; set it while none is running
	Refuse     string                      // if set, a call fails when one of its texts has this
	Inputs     atomic.Int64                // texts embedded so far
}

// Embed implements rag.Embedder.
func (e *Embedder) Embed(ctx context.Context, req seawall.EmbedRequest) (*seawall.EmbedResponse, error) {
	if e.Fault != nil {
		if err := e.Fault(ctx); err != nil {
			return nil, err
		}
	}
	if e.Refuse != "" && strings.Contains(strings.Join(req.Input, " "), e.Refuse) {
		return nil, seawall.ErrContextLength
	}
	e.Inputs.Add(int64(len(req.Input)))
	resp := &seawall.EmbedResponse{Model: e.Model}
	for _, text := range req.Input {
		vector := make([]float32, cmp.Or(e.Dimensions, 255))
		for word := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(text), "bike", "bicycle")) {
			random := rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(strings.Trim(word, ".?")))), 1)
			for i := range vector {
				vector[i] += float32(random.Uint64()>>56) - 127.5
			}
		}
		resp.Vectors = append(resp.Vectors, vector)
	}
	return resp, nil
}
