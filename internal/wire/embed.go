package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall/internal/dialect"
)

// EmbedRequest is a request for embeddings, with the fields of seawall's.
type EmbedRequest struct {
	Input      []string
	Dimensions int
	Extra      map[string]any
}

// Encode returns the body that asks to for r.
func (r *EmbedRequest) Encode(to Target) ([]byte, error) {
	e := newTextsEncoder(r.Input)
	e.OptionalText("model", ModelFor(to, r.Extra))
	if _, replaced := r.Extra["dimensions"]; !replaced {
		e.OptionalInt("dimensions", r.Dimensions)
	}
	// Some servers need the format. Others refuse it.
	if _, replaced := r.Extra["encoding_format"]; !replaced && !to.Quirks.Has(NoEncodingFormat) {
		e.Text("encoding_format", "float")
	}
	e.texts("input", r.Input)
	e.Extra(r.Extra, "input")
	e.Close("}")
	return e.Buf, e.Err
}

// Embeddings is the reply to an embedding request.
type Embeddings struct {
	Model   string
	Vectors [][]float32
	Usage   Usage
}

// vector is a list of numbers, or base64 of little-endian float32s. A null in the
// list, which is how servers write NaN, is read as NaN and not as zero.
type vector []float32

func (v *vector) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '[' {
		return v.readList(d)
	}
	var raw []byte
	if err := json.UnmarshalDecode(d, &raw); err != nil {
		return err
	}
	if len(raw)%4 != 0 {
		return dialect.ErrMalformed
	}
	*v = make(vector, len(raw)/4)
	_, err := binary.Decode(raw, binary.LittleEndian, []float32(*v))
	return err
}

func (v *vector) readList(d *jsontext.Decoder) error {
	list, err := d.ReadValue()
	if err != nil {
		return err
	}
	if bytes.Contains(list, []byte("null")) {
		*v = vector{float32(math.NaN())}
		return nil
	}
	*v = make(vector, 0, bytes.Count(list, []byte(","))+1)
	return json.Unmarshal(list, (*[]float32)(v))
}

func notFinite(f float32) bool { return math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) }

// Decode reads the reply to r, and returns one vector for each input, in their order.
func (r *EmbedRequest) Decode(body []byte) (*Embeddings, error) {
	out, err := parseEmbeddings(body, len(r.Input))
	if err != nil {
		return nil, err
	}
	want := r.Dimensions
	if v, replaced := r.Extra["dimensions"]; replaced {
		want = Number(ExtraJSON(v))
	}
	if got := len(out.Vectors[0]); want > 0 && got != want {
		return nil, fmt.Errorf("%w: its vectors have %d numbers, and Dimensions asked for %d; "+
			"leave Dimensions zero, or use a model that can shorten its vectors", dialect.ErrMalformed, got, want)
	}
	return out, nil
}

// parseEmbeddings reads the reply to a request of n inputs.
func parseEmbeddings(body []byte, n int) (*Embeddings, error) {
	var r struct {
		Envelope
		Usage *OpenAIUsage `json:"usage"`
		Model string       `json:"model"`
		Data  []struct {
			Index     *int   `json:"index"`
			Embedding vector `json:"embedding"`
		} `json:"data"`
	}
	if err := DecodeBody(body, &r); err != nil {
		return nil, err
	}
	if len(r.Data) == 0 {
		return nil, Missing(body, "embeddings")
	}
	if len(r.Data) != n {
		return nil, fmt.Errorf("%w: %d vectors for %d inputs", dialect.ErrMalformed, len(r.Data), n)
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
			return nil, fmt.Errorf("%w: embedding index %d is out of range or repeated", dialect.ErrMalformed, i)
		}
		if slices.ContainsFunc(d.Embedding, notFinite) {
			return nil, fmt.Errorf("%w: vector %d holds something that is not a finite number", dialect.ErrMalformed, i)
		}
		if len(d.Embedding) == 0 || len(d.Embedding) != len(r.Data[0].Embedding) {
			return nil, fmt.Errorf("%w: vector %d is empty or differs in size from the others", dialect.ErrMalformed, i)
		}
		out.Vectors[i] = d.Embedding
	}
	r.Usage.Into(&out.Usage)
	return out, nil
}
