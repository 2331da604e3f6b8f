package batchfile

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
)

// A record's id is idPrefix, the format's version, "-" and the fingerprint in hex.
// Keeping these in a field of OpenAI's leaves strict readers nothing to refuse.
const (
	idPrefix      = "batch_req_seawall"
	formatVersion = 1
	linePrefix    = `{"id":"` + idPrefix
)

// record is a line of the output or of the errors file, in OpenAI's Batch format.
type record struct {
	ID       string    `json:"id"`
	CustomID string    `json:"custom_id"`
	Response *response `json:"response"`
	Error    *problem  `json:"error"`
}

type response struct {
	StatusCode int            `json:"status_code"`
	RequestID  string         `json:"request_id"`
	Body       jsontext.Value `json:"body"`
}

type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// lenient lets a provider's body through as the client does.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func newRecord(l label, r seawall.BatchResult) (rec record) {
	if r.Err != nil {
		rec = failureRecord(r.Err)
	} else {
		rec.Response = &response{http.StatusOK, r.Response.Meta.RequestID, completion(r.Response)}
	}
	rec.ID, rec.CustomID = fmt.Sprintf("%s%d-%016x", idPrefix, formatVersion, l.sum), l.id
	return rec
}

func failureRecord(err error) record {
	if final, ok := errors.AsType[finalError](err); ok {
		err = final.error
	}
	if errors.Is(err, errDegraded) {
		return record{Error: &problem{"degraded", err.Error()}}
	}
	rec := record{Error: &problem{kindOf(err), err.Error()}}
	if api, ok := errors.AsType[*seawall.APIError](err); ok {
		rec.Response = &response{StatusCode: api.StatusCode, Body: api.Body}
		if !isObject(api.Body) {
			rec.Response.Body = encode(map[string]any{"error": problem{api.Code, api.Message}})
		}
		if e, ok := errors.AsType[*seawall.Error](err); ok {
			rec.Response.RequestID = e.RequestID
		}
	}
	return rec
}

// kindOf looks past a breaker that opened between attempts, to what the row met.
func kindOf(err error) string {
	if errors.Is(err, seawall.ErrCircuitOpen) {
		for _, kind := range rowFaults {
			if errors.Is(err, kind) {
				return seawall.ErrorKind(kind)
			}
		}
	}
	return seawall.ErrorKind(err)
}

// rowFaults are the errors that may pass, but that a row can also bring on itself.
var rowFaults = []error{seawall.ErrServer, seawall.ErrReadTimeout, seawall.ErrInterrupted}

func isObject(v jsontext.Value) bool { return v.Kind() == '{' && v.IsValid(lenient) }

// completion returns the provider's body, or one like it for an answer that has none.
func completion(r *seawall.ChatResponse) jsontext.Value {
	if isObject(r.Raw) {
		return r.Raw
	}
	choices := make([]map[string]any, len(r.Choices))
	for i, c := range r.Choices {
		if c.Message.Role == "" {
			c.Message.Role = "assistant"
		}
		choices[i] = map[string]any{"index": i, "message": c.Message, "finish_reason": c.FinishReason}
	}
	return encode(map[string]any{
		"id": r.ID, "object": "chat.completion", "model": r.Model, "choices": choices,
		"usage": map[string]int{
			"prompt_tokens": r.Usage.PromptTokens, "completion_tokens": r.Usage.CompletionTokens, "total_tokens": r.Usage.TotalTokens,
		},
	})
}

// encode returns v on one line. If it cannot, the result is a value that fails
// again in line.
func encode(v any) jsontext.Value {
	data, err := json.Marshal(v, lenient, json.Deterministic(true))
	if err != nil {
		return jsontext.Value{}
	}
	return data
}

func (r record) line() ([]byte, error) {
	data, err := json.Marshal(r, lenient)
	return append(data, '\n'), err
}

var errNotOurs = errors.New("this line was not written by a seawall batch, or has been damaged")

// parseRecord reads a line and its fingerprint.
func parseRecord(line []byte) (rec record, sum uint64, _ error) {
	// The id comes first: a newer format may differ in all else.
	err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &rec, lenient)
	rest, ours := strings.CutPrefix(rec.ID, idPrefix)
	number, hex, _ := strings.Cut(rest, "-")
	version, _ := strconv.Atoi(number)
	if ours && version > formatVersion {
		return rec, 0, fmt.Errorf("it is in format %d, and this release reads up to %d; upgrade seawall", version, formatVersion)
	}
	sum, hexErr := strconv.ParseUint(hex, 16, 64)
	if err != nil || hexErr != nil || !ours || version < 1 || rec.Response == nil && rec.Error == nil {
		return rec, 0, errNotOurs
	}
	return rec, sum, nil
}

// symptom is what two failures have in common if they are the same failure.
type symptom struct {
	kind   string
	status int
}

func (r record) symptom() symptom {
	if r.Response == nil {
		return symptom{kind: r.Error.Code}
	}
	return symptom{r.Error.Code, r.Response.StatusCode}
}
