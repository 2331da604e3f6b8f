package seawalltest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"strings"
	"unicode"
)

const (
	defaultDimensions = 256
	maxDimensions     = 16384
)

var embedAPI = &api{vendor: openAI, parse: parseEmbed, render: embeddings}

func parseEmbed(c *call) error {
	var body struct {
		Model          string `json:"model"`
		Input          any    `json:"input"`
		Dimensions     int    `json:"dimensions"`
		EncodingFormat string `json:"encoding_format"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	c.Model = body.Model
	c.base64 = body.EncodingFormat == "base64"
	c.dimensions = cmp.Or(body.Dimensions, defaultDimensions)
	if c.dimensions < 0 || c.dimensions > maxDimensions {
		return fmt.Errorf("dimensions must be between 1 and %d", maxDimensions)
	}
	for _, item := range list(body.Input) {
		text, ok := item.(string)
		if !ok {
			return errors.New("input must be a string or a list of strings")
		}
		c.Input = append(c.Input, text)
	}
	return nil
}

func embeddings(c *call, _ Reply) body {
	data := make([]object, len(c.Input))
	for i, text := range c.Input {
		vector := embed(text, c.dimensions)
		data[i] = object{"object": "embedding", "index": i, "embedding": vector}
		if c.base64 {
			var raw bytes.Buffer
			_ = binary.Write(&raw, binary.LittleEndian, vector) // a Buffer never fails
			data[i]["embedding"] = base64.StdEncoding.EncodeToString(raw.Bytes())
		}
	}
	return plain(object{
		"object": "list", "model": c.model(), "data": data,
		"usage": object{"prompt_tokens": c.promptTokens, "total_tokens": c.promptTokens},
	}, 0)
}

// embed hashes a text's words and Chinese characters into a unit vector, so
// texts are near when they share words. Each word marks several places, so
// that one collision does not make two words the same.
func embed(text string, dimensions int) []float32 {
	vector := make([]float32, dimensions)
	separator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }
	for field := range strings.FieldsFuncSeq(strings.ToLower(text), separator) {
		for _, word := range tokenize(field) {
			h := fnv.New64a()
			for range 4 {
				_, _ = h.Write([]byte(word)) // a hash never fails
				x := h.Sum64() * 0x9e3779b97f4a7c15 >> 32
				vector[x>>1%uint64(dimensions)] += float32(x&1)*2 - 1
			}
		}
	}
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	if squares == 0 {
		vector[0] = 1
		squares = 1
	}
	for i := range vector {
		vector[i] /= float32(math.Sqrt(squares))
	}
	return vector
}
