package job

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
)

// rowFaults are the errors that may pass, but that a row can also bring on itself.
var rowFaults = []error{seawall.ErrServer, seawall.ErrReadTimeout, seawall.ErrInterrupted}

// failureRecord returns the record of a call that failed.
func failureRecord(err error) checkpoint.Record {
	if errors.Is(err, errDegraded) {
		return checkpoint.Record{Error: &checkpoint.Problem{Code: "degraded", Message: err.Error()}}
	}
	rec := checkpoint.Record{Error: &checkpoint.Problem{Code: kindOf(err), Message: err.Error()}}
	api, ok := errors.AsType[*seawall.APIError](err)
	if !ok {
		return rec
	}
	rec.Status = api.StatusCode
	rec.Body = api.Body
	if !isObject(api.Body) {
		rec.Body = encode(map[string]any{"error": checkpoint.Problem{Code: api.Code, Message: api.Message}})
	}
	if e, ok := errors.AsType[*seawall.Error](err); ok {
		rec.RequestID = e.RequestID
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

func isObject(v jsontext.Value) bool { return v.Kind() == '{' && v.IsValid(checkpoint.Lenient) }

// encode returns v on one line. If it cannot, the result is a value that the
// checkpoint will refuse.
func encode(v any) jsontext.Value {
	data, err := json.Marshal(v, checkpoint.Lenient, json.Deterministic(true))
	if err != nil {
		return jsontext.Value{}
	}
	return data
}
