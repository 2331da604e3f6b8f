package prompts

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/table"
)

// maxModels bounds the names that Chats remembers.
const maxModels = 1000

// ChatOptions are what a job adds to its rows.
type ChatOptions struct {
	// Model, System and the limits are for rows that have none of their own.
	Model, System                  string
	MaxTokens, MaxCompletionTokens int
	// Tag and Schema are other things that the answers depend on. Schema is nil or JSON.
	Tag    string
	Schema []byte
	// Template, unless nil, makes the prompt, and every column is then only data.
	// Otherwise a row has a prompt, messages or a body, and may have parameters.
	Template *Template
	ID       ID
}

// Chats makes chat requests of a table's rows.
type Chats struct {
	ChatOptions
	table        *table.Table
	ids          idReader
	columns      []int // of the template's names
	schema       jsontext.Value
	schemaTokens int
	notes        notes
	models       map[string]bool
}

// NewChats fails if the table lacks a column that o names.
func NewChats(t *table.Table, o ChatOptions) (c *Chats, err error) {
	c = &Chats{ChatOptions: o, table: t, models: map[string]bool{}}
	c.ids, err = o.ID.reader(t)
	if err != nil {
		return nil, err
	}
	if o.Template != nil {
		c.columns, err = o.Template.bind(t)
		if err != nil {
			return nil, err
		}
	}
	if o.Schema != nil {
		c.schema = slices.Clone(o.Schema)
		if err := canonicalize(&c.schema); err != nil {
			return nil, fmt.Errorf("the schema: %w", err)
		}
		c.schemaTokens = seawall.EstimateTokens(string(c.schema))
	}
	return c, nil
}

// Input returns the input for a job.
func (c *Chats) Input() job.Input[seawall.ChatRequest] {
	in := job.Input[seawall.ChatRequest]{Table: c.table, Parse: c.parse, Notes: c.notes.list}
	if c.table.Columns != nil {
		in.DuplicateAdvice = duplicateAdvice
	}
	return in
}

// Models returns the models of the rows that have been read.
func (c *Chats) Models() []string { return slices.Sorted(maps.Keys(c.models)) }

func (c *Chats) parse(source table.Row, n, version int) (row job.Row[seawall.ChatRequest], err error) {
	var fields object
	switch {
	case c.Template != nil:
		var prompt string
		prompt, row.Unaskable, err = c.Template.render(source, c.columns)
		fields = object{"prompt": quote(prompt)}
	case source.Fields != nil:
		fields, err = jsonFields(source.Fields)
	default:
		fields, err = cellFields(c.table.Columns, source.Cells)
	}
	if err != nil {
		return row, err
	}
	if c.Template == nil && source.Fields != nil && c.ID == (ID{}) {
		row.ID, err = takeID(fields, n)
	} else {
		row.ID, err = c.ids.read(source, n, &c.notes)
	}
	if err != nil {
		return row, err
	}
	if row.Unaskable != nil {
		row.Sum, err = fingerprint(c.Tag, row.ID, jsontext.Value("null"), c.schema)
		return row, err
	}

	body, err := c.body(fields)
	if err != nil {
		return row, err
	}
	// From version 2 on, the job's limits are added after the fingerprint's text is made.
	takesLimits := body["max_tokens"] == nil && body["max_completion_tokens"] == nil
	if takesLimits && version == checkpoint.Version1 {
		c.addLimits(body)
	}
	text, err := json.Marshal(body)
	if err != nil {
		return row, err
	}
	req := &row.Request
	if err := req.UnmarshalJSON(text); err != nil {
		return row, fmt.Errorf("%w; correct the row", err)
	}
	if takesLimits {
		req.MaxTokens = c.MaxTokens
		req.MaxCompletionTokens = c.MaxCompletionTokens
	}
	if err := checkRequest(req); err != nil {
		return row, err
	}
	c.noteModel(req.Model)
	row.PromptTokens = promptTokens(req) + c.schemaTokens
	row.AnswerLimit = max(req.MaxTokens, req.MaxCompletionTokens) * max(req.N, 1)
	row.Sum, err = fingerprint(c.Tag, row.ID, text, c.schema)
	return row, err
}

// body returns the request in OpenAI's form, without the job's limits.
func (c *Chats) body(fields object) (object, error) {
	body, err := takeBody(fields)
	if err != nil {
		return nil, err
	}
	if err := checkNumbers(body); err != nil {
		return nil, err
	}
	if body["model"] == nil || string(body["model"]) == `""` {
		body["model"] = quote(c.Model)
	}
	if err := c.addSystem(body, fields.take("system")); err != nil {
		return nil, err
	}
	fields.take(fieldName(c.ID.Column))
	for name := range fields {
		c.notes.add(fmt.Sprintf(`the field %.40q is not sent; to send it, put the request in "body"`, name))
	}
	return body, nil
}

func (c *Chats) noteModel(model string) {
	if c.models[model] || len(c.models) == maxModels {
		return
	}
	c.models[model] = true
	if c.Model != "" && model != c.Model {
		c.notes.add(fmt.Sprintf("rows that name the model %.80q use that, not %q", model, c.Model))
	}
}

// promptTokens estimates the text of a request's messages. It is for plans and the
// time left; the client makes its own estimate for a quota.
func promptTokens(req *seawall.ChatRequest) (n int) {
	const perMessage = 3 // the role, and the markers around a message
	for _, m := range req.Messages {
		n += perMessage + seawall.EstimateTokens(m.Content)
		for _, part := range m.Parts {
			n += seawall.EstimateTokens(part.Text)
		}
	}
	return n
}
