package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The versions of the format. They differ in what a line's fingerprint covers.
const (
	// Version1 covers all of the request.
	Version1 = 1
	// Version2 leaves out the job's token limits, and adds its schema.
	Version2 = 2
)

// Record is a line of the output or of the errors file.
type Record struct {
	Version int
	// Sum is the fingerprint of the request.
	Sum uint64
	// ID is the row's.
	ID string
	// Status and RequestID are those of the provider's reply. Status is zero if
	// there was none.
	Status    int
	RequestID string
	// Body is the provider's reply, or in the Embeddings form a vector.
	Body jsontext.Value
	// Error is nil for an answer.
	Error *Problem
}

// Problem says why a row failed.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Lenient lets a provider's body through as the client does.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Form is a way to write records as lines of JSON. Each line begins with a stamp,
// "VERSION-FINGERPRINT", by which a torn line can be told from another program's.
type Form interface {
	// prefix is how every line begins, up to its stamp.
	prefix() string
	encode(r Record, stamp string) any
	// decode returns the stamp even with an error: a newer version may differ in all else.
	decode(line []byte) (r Record, stamp string, err error)
}

var (
	// Completions is OpenAI's Batch output format. The stamp is inside OpenAI's "id",
	// which leaves strict readers nothing to refuse.
	Completions Form = completions{}
	// Embeddings has the row's "id" and its "embedding".
	Embeddings Form = embeddings{}
)

type completions struct{}

const completionIDPrefix = "batch_req_seawall"

type completionLine struct {
	ID       string              `json:"id"`
	CustomID string              `json:"custom_id"`
	Response *completionResponse `json:"response"`
	Error    *Problem            `json:"error"`
}

type completionResponse struct {
	StatusCode int            `json:"status_code"`
	RequestID  string         `json:"request_id"`
	Body       jsontext.Value `json:"body"`
}

func (completions) prefix() string { return `{"id":"` + completionIDPrefix }

func (completions) encode(r Record, stamp string) any {
	line := completionLine{ID: completionIDPrefix + stamp, CustomID: r.ID, Error: r.Error}
	if r.Body != nil {
		line.Response = &completionResponse{r.Status, r.RequestID, r.Body}
	}
	return line
}

func (completions) decode(text []byte) (Record, string, error) {
	var line completionLine
	err := json.Unmarshal(text, &line, Lenient)
	stamp, ours := strings.CutPrefix(line.ID, completionIDPrefix)
	if !ours {
		return Record{}, "", errNotOurs
	}
	r := Record{ID: line.CustomID, Error: line.Error}
	if line.Response != nil {
		r.Status = line.Response.StatusCode
		r.RequestID = line.Response.RequestID
		r.Body = line.Response.Body
	}
	return r, stamp, err
}

type embeddings struct{}

type embeddingLine struct {
	Stamp      string         `json:"seawall"`
	ID         string         `json:"id"`
	Embedding  jsontext.Value `json:"embedding,omitzero"`
	StatusCode int            `json:"status_code,omitzero"`
	Error      *Problem       `json:"error,omitzero"`
}

func (embeddings) prefix() string { return `{"seawall":"` }

func (embeddings) encode(r Record, stamp string) any {
	if r.Error != nil {
		return embeddingLine{Stamp: stamp, ID: r.ID, StatusCode: r.Status, Error: r.Error}
	}
	return embeddingLine{Stamp: stamp, ID: r.ID, Embedding: r.Body}
}

func (embeddings) decode(text []byte) (Record, string, error) {
	var line embeddingLine
	err := json.Unmarshal(text, &line, Lenient)
	return Record{ID: line.ID, Status: line.StatusCode, Body: line.Embedding, Error: line.Error}, line.Stamp, err
}

// format is a Form, and the newest version that a job reads. It writes that version.
type format struct {
	form    Form
	version int
}

func (f format) line(r Record) ([]byte, error) {
	data, err := json.Marshal(f.form.encode(r, fmt.Sprintf("%d-%016x", r.Version, r.Sum)), Lenient)
	return append(data, '\n'), err
}

var errNotOurs = errors.New("this line was not written by a seawall batch of this kind, or has been damaged")

func (f format) parse(line []byte) (Record, error) {
	r, stamp, err := f.form.decode(bytes.TrimPrefix(line, []byte("\ufeff")))
	number, hex, _ := strings.Cut(stamp, "-")
	r.Version, _ = strconv.Atoi(number)
	if r.Version > f.version {
		return r, fmt.Errorf("it is in format %d, and this program reads up to %d; "+
			"resume it with the seawall command that wrote it, or upgrade seawall", r.Version, f.version)
	}
	if err != nil || r.Version < Version1 || (r.Body == nil && r.Error == nil) {
		return r, errNotOurs
	}
	r.Sum, err = strconv.ParseUint(hex, 16, 64)
	if err != nil {
		return r, errNotOurs
	}
	return r, nil
}

// Symptom is what two failures have in common if they are the same failure.
type Symptom struct {
	code   string
	status int
}

// Symptom returns that of r, which must have an Error.
func (r Record) Symptom() Symptom { return Symptom{r.Error.Code, r.Status} }
