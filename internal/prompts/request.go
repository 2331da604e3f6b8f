package prompts

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/table"
)

// object is a row's fields, or a request's body.
type object map[string]jsontext.Value

var numbers = strings.Fields(`max_tokens max_completion_tokens temperature top_p seed n
	presence_penalty frequency_penalty top_logprobs`)

// parameters may stand beside "prompt" or "messages". Any other field there is
// taken for the user's own, since a provider would refuse it.
var parameters = append(strings.Fields(`model stop logit_bias logprobs reasoning_effort response_format
	tools tool_choice parallel_tool_calls`), numbers...)

// jsonFields returns a row's fields, with their names in lower case and no nulls.
func jsonFields(given []table.Field) (object, error) {
	fields := make(object, len(given))
	for _, field := range given {
		name := fieldName(field.Name)
		if fields[name] != nil {
			return nil, fmt.Errorf("the field %.40q is given twice; keep one", name)
		}
		fields[name] = field.Value
	}
	fields.dropNulls()
	return fields, nil
}

func fieldName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// cellFields returns the fields that a spreadsheet's row gives to its request. Cells
// have no types, so a parameter that reads as JSON, such as 0.5, is taken as that.
func cellFields(columns []string, cells []table.Cell) (object, error) {
	var given []table.Field
	for i, column := range columns {
		name := fieldName(column)
		text := cells[i].Clean()
		switch {
		case name == "prompt" || name == "system" || name == "model":
			given = append(given, table.Field{Name: name, Value: quote(text)})
		case text == "" || !slices.Contains(parameters, name):
		case jsontext.Value(text).IsValid():
			given = append(given, table.Field{Name: name, Value: jsontext.Value(text)})
		default:
			given = append(given, table.Field{Name: name, Value: quote(text)})
		}
	}
	return jsonFields(given)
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
	if value == nil {
		return numberedID(n), nil
	}
	return jsonID(value)
}

// takeBody returns the request in OpenAI's form.
func takeBody(fields object) (object, error) {
	prompt := fields.take("prompt")
	messages := fields.take("messages")
	given := fields.take("body")
	fields.take("method")
	body := object{}
	switch {
	case prompt != nil && messages != nil, given != nil && (prompt != nil || messages != nil):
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

func checkNumbers(body object) error {
	for _, name := range numbers {
		if value := body[name]; value != nil && value.Kind() != '0' {
			return fmt.Errorf("%q is %.40q, which is not a number; write one without quotes, or leave it out", name, cmp.Or(unquote(value), string(value)))
		}
	}
	return nil
}

// addLimits puts the job's token limits in body.
func (c *Chats) addLimits(body object) {
	if c.MaxTokens > 0 {
		body["max_tokens"] = strconv.AppendInt(nil, int64(c.MaxTokens), 10)
	}
	if c.MaxCompletionTokens > 0 {
		body["max_completion_tokens"] = strconv.AppendInt(nil, int64(c.MaxCompletionTokens), 10)
	}
}

// addSystem puts the row's own system prompt, or else the job's, before its messages.
func (c *Chats) addSystem(body object, system jsontext.Value) error {
	own := unquote(system)
	if system != nil && system.Kind() != '"' {
		return errors.New(`"system" is not text; put it in quotes`)
	}
	if own == "" && c.System == "" {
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
		c.notes.add("rows that have a system message keep their own")
		return nil
	}
	if own == "" {
		system = quote(c.System)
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
		filled := strings.TrimSpace(m.Content) != "" || len(m.Parts) > 0
		if filled && (!instructs(m.Role) || len(req.Messages) == 1) {
			asks = true
		}
	}
	if !asks {
		return errors.New("the prompt is empty; fill it in or remove the row")
	}
	if req.Model == "" {
		return errors.New(`the row has no model; give one for the job (-model, or Options.Model), or in the row as "model"`)
	}
	return nil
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
