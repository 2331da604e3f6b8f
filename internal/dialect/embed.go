package dialect

import (
	"encoding/binary"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Embeddings is the reply to an embedding request.
type Embeddings struct {
	Model   string
	Vectors [][]float32
	Usage   Usage
}

// vector is a list of numbers, or base64 of little-endian float32s.
type vector []float32

func (v *vector) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return json.UnmarshalDecode(d, (*[]float32)(v))
	}
	var raw []byte
	if err := json.UnmarshalDecode(d, &raw); err != nil {
		return err
	}
	if len(raw)%4 != 0 {
		return ErrMalformed
	}
	*v = make(vector, len(raw)/4)
	_, err := binary.Decode(raw, binary.LittleEndian, []float32(*v))
	return err
}

// ParseEmbeddings reads the reply to a request of n inputs, and returns one
// vector for each, in their order.
func ParseEmbeddings(body []byte, n int) (*Embeddings, error) {
	var r struct {
		envelope
		Model string `json:"model"`
		Data  []struct {
			Index     *int   `json:"index"`
			Embedding vector `json:"embedding"`
		} `json:"data"`
	}
	if err := decode(body, &r); err != nil {
		return nil, err
	}
	if len(r.Data) == 0 {
		return nil, missing(body, "embeddings")
	}
	if len(r.Data) != n {
		return nil, fmt.Errorf("%w: %d vectors for %d inputs", ErrMalformed, len(r.Data), n)
	}
	indexed := false
	for _, d := range r.Data {
		indexed = indexed || d.Index != nil
	}
	out := &Embeddings{Model: r.Model, Vectors: make([][]float32, n)}
	for i, d := range r.Data {
		if d.Index != nil {
			i = *d.Index
		} else if indexed {
			i = 0 // Gemini omits a zero
		}
		if i < 0 || i >= n || out.Vectors[i] != nil {
			return nil, fmt.Errorf("%w: embedding index %d is out of range or repeated", ErrMalformed, i)
		}
		if len(d.Embedding) == 0 || len(d.Embedding) != len(r.Data[0].Embedding) {
			return nil, fmt.Errorf("%w: vector %d is empty or differs in size from the others", ErrMalformed, i)
		}
		out.Vectors[i] = d.Embedding
	}
	r.Usage.into(&out.Usage)
	return out, nil
}
