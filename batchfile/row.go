package batchfile

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
)

// label ties a result to its row.
type label struct {
	id  string
	sum uint64 // the fingerprint
}

type row struct {
	label
	line    int
	request seawall.ChatRequest
}

type object map[string]jsontext.Value

var numbers = strings.Fields(`max_tokens max_completion_tokens temperature top_p seed n
	presence_penalty frequency_penalty top_logprobs`)

// parameters may stand beside "prompt" or "messages". Any other field there is
// taken for the user's own, since a provider would refuse it.
var parameters = append(strings.Fields(`model stop logit_bias logprobs reasoning_effort response_format
	tools tool_choice parallel_tool_calls`), numbers...)

// parse reads the nth row.
func (in *input) parse(text []byte, n int) (r row, err error) {
	fields := object{}
	if in.text {
		fields["prompt"] = quote(string(text))
	} else if fields, err = readFields(text); err != nil {
		return r, err
	}
	if r.id, err = takeID(fields, n); err != nil {
		return r, err
	}
	body, err := takeBody(fields)
	if err != nil {
		return r, err
	}
	for _, name := range numbers {
		if value := body[name]; value != nil && value.Kind() != '0' {
			return r, fmt.Errorf("%q is %.40q, which is not a number; write one without quotes, or leave it out", name, cmp.Or(unquote(value), string(value)))
		}
	}
	if err := in.complete(body, fields.take("system")); err != nil {
		return r, err
	}
	for name := range fields {
		in.remark(fmt.Sprintf(`the field %.40q is not sent; to send it, put the request in "body"`, name))
	}
	whole, err := json.Marshal(body)
	if err != nil {
		return r, err
	}
	if err := r.request.UnmarshalJSON(whole); err != nil {
		return r, fmt.Errorf("%w; correct the row", err)
	}
	if err := checkRequest(&r.request); err != nil {
		return r, err
	}
	if in.options.Model != "" && r.request.Model != in.options.Model {
		in.remark(fmt.Sprintf("rows that name the model %.80q use that, not %q", r.request.Model, in.options.Model))
	}
	r.sum, err = fingerprint(in.options.Tag, r.id, whole)
	return r, err
}

// readFields returns a line's fields, with their names in lower case and no nulls.
func readFields(text []byte) (object, error) {
	if text[0] != '{' {
		return nil, fmt.Errorf("the line is not a JSON object; %s", toJSONLines)
	}
	var given object
	if err := json.Unmarshal(text, &given); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("the JSON is broken at byte %d: %w; correct it, with one object on the line", syntax.ByteOffset+1, syntax.Err)
		}
		return nil, errors.New(`the JSON is cut short; keep each row on one line, and write a line break in a text as \n`)
	}
	fields := make(object, len(given))
	for name, value := range given {
		if name = strings.ToLower(strings.TrimSpace(name)); fields[name] != nil {
			return nil, fmt.Errorf("the field %.40q is given twice; keep one", name)
		}
		fields[name] = value
	}
	fields.dropNulls()
	return fields, nil
}

func (o object) dropNulls() {
	for name, value := range o {
		if value.Kind() == 'n' {
			delete(o, name)
		}
	}
}

func (o object) take(name string) jsontext.Value {
	value := o[name]
	delete(o, name)
	return value
}

func takeID(fields object, n int) (string, error) {
	value := fields.take("custom_id")
	if value == nil {
		value = fields.take("id")
	}
	switch id := unquote(value); {
	case value == nil:
		return "row-" + strconv.Itoa(n), nil
	case value.Kind() == '0':
		// As written, since a float64 would round a long one; but tables turn 7 into 7.0.
		return strings.TrimSuffix(string(value), ".0"), nil
	case id != "":
		return id, nil
	}
	return "", errors.New("the id is empty, or neither text nor a number; correct it or leave it out")
}

// takeBody returns the request in OpenAI's form.
func takeBody(fields object) (object, error) {
	prompt, messages, given := fields.take("prompt"), fields.take("messages"), fields.take("body")
	fields.take("method")
	body := object{}
	switch {
	case prompt != nil && messages != nil || given != nil && (prompt != nil || messages != nil):
		return nil, errors.New(`the row has more than one of "prompt", "messages" and "body"; keep the one to send`)
	case given != nil:
		if url := unquote(fields.take("url")); url != "" && !strings.Contains(url, "chat/completions") {
			return nil, fmt.Errorf("the url is %.80q; only /v1/chat/completions can be run", url)
		}
		if json.Unmarshal(given, &body) != nil || body["messages"] == nil {
			return nil, errors.New(`the prompt is missing: "body" must be an object with "messages"`)
		}
		body.dropNulls()
		return body, nil
	case messages != nil:
		body["messages"] = messages
	case prompt.Kind() == '"':
		body["messages"] = slices.Concat([]byte(`[{"role":"user","content":`), prompt, []byte(`}]`))
	case prompt != nil:
		return nil, errors.New(`"prompt" is not text; put it in quotes, or give a list of messages as "messages"`)
	case fields["response"] != nil:
		return nil, errors.New("the prompt is missing: this is a batch's output; give the file of prompts as the input")
	default:
		return nil, errors.New(`the prompt is missing; name its field "prompt", or give "messages" or "body"`)
	}
	for _, name := range parameters {
		if value := fields.take(name); value != nil {
			body[name] = value
		}
	}
	return body, nil
}

// complete adds to body what the row leaves to the options.
func (in *input) complete(body object, system jsontext.Value) error {
	o := in.options
	if body["model"] == nil || string(body["model"]) == `""` {
		body["model"] = quote(o.Model)
	}
	if body["max_tokens"] == nil && body["max_completion_tokens"] == nil {
		if o.MaxTokens > 0 {
			body["max_tokens"] = strconv.AppendInt(nil, int64(o.MaxTokens), 10)
		}
		if o.MaxCompletionTokens > 0 {
			body["max_completion_tokens"] = strconv.AppendInt(nil, int64(o.MaxCompletionTokens), 10)
		}
	}

	own := unquote(system)
	if system != nil && system.Kind() != '"' {
		return errors.New(`"system" is not text; put it in quotes`)
	}
	if own == "" && o.System == "" {
		return nil
	}
	var messages []struct {
		Role string `json:"role"`
	}
	if json.Unmarshal(body["messages"], &messages) != nil || len(messages) == 0 {
		return nil //nolint:nilerr // reading the request explains what is wrong
	}
	for _, m := range messages {
		if !instructs(m.Role) {
			continue
		}
		if own != "" {
			return errors.New(`the row has both "system" and a system message; keep one`)
		}
		in.remark("rows that have a system message keep their own")
		return nil
	}
	if own == "" {
		system = quote(o.System)
	}
	body["messages"] = slices.Concat([]byte(`[{"role":"system","content":`), system, []byte(`},`), body["messages"][1:])
	return nil
}

func instructs(role string) bool { return role == "system" || role == "developer" }

func checkRequest(req *seawall.ChatRequest) error {
	asks := false
	for i, m := range req.Messages {
		if m.Role == "" {
			return fmt.Errorf(`message %d has no "role"; write each as {"role": "user", "content": "..."}`, i+1)
		}
		if plain := strings.ToLower(strings.TrimSpace(m.Role)); m.Role != plain {
			return fmt.Errorf("message %d has the role %.40q; write %.40q", i+1, m.Role, plain)
		}
		asks = asks || (!instructs(m.Role) || len(req.Messages) == 1) && (strings.TrimSpace(m.Content) != "" || len(m.Parts) > 0)
	}
	if !asks {
		return errors.New("the prompt is empty; fill it in or remove the row")
	}
	if req.Model == "" {
		return errors.New(`the row has no model; give one for the job (-model, or Options.Model), or in the row as "model"`)
	}
	return nil
}

// fingerprint covers all that an answer depends on. It is stored, so it goes by a
// standard form (RFC 8785, but with integers as written), not by how ChatRequest
// encodes itself, and must never change. It overwrites body.
func fingerprint(tag, id string, body jsontext.Value) (uint64, error) {
	if err := body.Canonicalize(jsontext.CanonicalizeRawInts(false)); err != nil {
		return 0, err
	}
	h := sha256.New()
	_, _ = fmt.Fprintf(h, "%d:%s%d:%s", len(tag), tag, len(id), id) // a hash takes every write
	h.Write(body)
	return binary.BigEndian.Uint64(h.Sum(nil)), nil
}

// quote replaces bytes that are not UTF-8, as the client does.
func quote(s string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, s)
	return quoted
}

// unquote returns "" for a value that is not a string.
func unquote(v jsontext.Value) string {
	if v.Kind() != '"' {
		return ""
	}
	s, _ := jsontext.AppendUnquote(nil, v) // the line has been validated
	return string(s)
}
