// Package ingest turns documents into passages and vectors, so that every store
// accepts the same input and keeps the same passages.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/seawall-go/seawall"
)

// Package rag exports and documents these.
var (
	ErrInvalid  = errors.New("rag: invalid input")
	ErrMismatch = errors.New("rag: vectors do not match")
	ErrPanic    = errors.New("rag: panic")
	ErrPartial  = errors.New("rag: partial results")
)

const (
	maxID    = 1 << 10
	maxTitle = 2 << 10
	maxQuery = 64 << 10

	// MaxMetadata is the most bytes in the keys and values of a document's metadata.
	MaxMetadata = 64 << 10

	// MaxText is the longest text of a document, in bytes.
	MaxText = 64 << 20

	// DefaultK is the number of hits that a query's zero K stands for.
	DefaultK = 5
)

// Options is rag.IndexOptions, field for field, so that one converts to the other.
type Options struct {
	Embedder interface {
		Embed(context.Context, seawall.EmbedRequest) (*seawall.EmbedResponse, error)
	}
	EmbedModel     string
	Dimensions     int
	EmbedBatchSize int
	MinSimilarity  float64
	PassageTokens  int
	Resplit        bool
}

// Resolve checks o and fills in the defaults.
func (o Options) Resolve() (Options, error) {
	switch {
	case o.Embedder == nil && (o.EmbedModel != "" || o.Dimensions != 0):
		return o, fmt.Errorf("%w: IndexOptions.EmbedModel and Dimensions need an Embedder, such as a *seawall.Client", ErrInvalid)
	case o.Dimensions < 0:
		return o, fmt.Errorf("%w: IndexOptions.Dimensions is %d; use 0 for the model's own", ErrInvalid, o.Dimensions)
	case o.EmbedBatchSize < 0:
		return o, fmt.Errorf("%w: IndexOptions.EmbedBatchSize is %d; use 0 for the default", ErrInvalid, o.EmbedBatchSize)
	case o.MinSimilarity != seawall.Off && !(0 <= o.MinSimilarity && o.MinSimilarity <= 1):
		return o, fmt.Errorf("%w: IndexOptions.MinSimilarity is %v; use 0 to 1, or seawall.Off", ErrInvalid, o.MinSimilarity)
	case o.PassageTokens < 8 && o.PassageTokens != 0 && o.PassageTokens != seawall.Off:
		return o, fmt.Errorf("%w: IndexOptions.PassageTokens is %d; use at least 8, 0 for the default, or seawall.Off", ErrInvalid, o.PassageTokens)
	}
	o.EmbedBatchSize = cmp.Or(o.EmbedBatchSize, 32)
	o.MinSimilarity = cmp.Or(o.MinSimilarity, 0.25)
	o.PassageTokens = cmp.Or(o.PassageTokens, 400)
	return o, nil
}

// A Source is a rag.Document.
type Source struct {
	ID, Title, Text string
	Metadata        map[string]string
	File            File
}

// Sources converts a []rag.Document, whose File other packages cannot reach.
// Package rag sets it.
var Sources func(documents any) []Source

// A Document is what a store keeps. One with no passages only displaces its
// earlier version.
type Document struct {
	ID, Title string
	Metadata  map[string]string
	Passages  []Passage

	// Digest identifies what the passages were made from, so that the same source
	// need not be split again.
	Digest string
}

// A Passage is the unit that is searched and returned.
type Passage struct {
	Text     string
	Headings []string // outermost first; shared between passages
	Anchor   string
	Line     int       // from 1; 0 if it was split as in version 1
	Vector   []float32 // of length 1, or all zeros if the embedder refused the text, or nil
}

// Path returns the title and the headings that a passage stands under, without
// a heading that repeats the title.
func Path(title string, headings []string) []string {
	if title == "" || (len(headings) > 0 && headings[0] == title) {
		return headings
	}
	return append([]string{title}, headings...)
}

// InContext returns a passage under its path, for a model that sees it alone.
func InContext(title string, headings []string, text string) string {
	path := strings.Join(Path(title, headings), " > ")
	if strings.HasPrefix(text, path) {
		return text
	}
	return path + "\n" + text
}

// Check returns what is wrong with s and what to do about it, or "".
func Check(s Source) string {
	metadata := 0
	for k, v := range s.Metadata {
		metadata += len(k) + len(v)
		if !Storable(k) || !Storable(v) {
			return fmt.Sprintf("has NUL or invalid UTF-8 in its metadata at %.60q; encode binary values as text", k)
		}
	}
	switch {
	case s.ID == "":
		return "has no ID; give each a unique one, such as its path"
	case len(s.ID) > maxID || !Storable(s.ID):
		return "needs an ID of at most 1 KiB of UTF-8 without NUL"
	case len(s.Title) > maxTitle:
		return "has a title over 2 KiB; move it into Text"
	case metadata > MaxMetadata:
		return "has over 64 KiB of metadata; keep only what filters and sources need"
	case len(s.Text) > MaxText:
		return "has over 64 MiB of text; divide it into several documents"
	case !utf8.ValidString(s.Title) || !utf8.ValidString(s.Text):
		return "is not valid UTF-8; convert it from its encoding first"
	}
	return ""
}

// Storable reports whether s could be an ID, or a key or value of metadata.
func Storable(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// CheckQuery checks a query's text and K, and returns how many hits it wants.
func CheckQuery(text string, k int) (int, error) {
	switch {
	case k < 0:
		return 0, fmt.Errorf("%w: Query.K is %d; use 0 for the default", ErrInvalid, k)
	case len(text) > maxQuery:
		return 0, fmt.Errorf("%w: the question is over 64 KiB; shorten it", ErrInvalid)
	case !utf8.ValidString(text):
		return 0, fmt.Errorf("%w: the question is not valid UTF-8; convert it from its encoding first", ErrInvalid)
	}
	return cmp.Or(k, DefaultK), nil
}
