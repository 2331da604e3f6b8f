package prompts

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/table"
)

// TextOptions say what to embed.
type TextOptions struct {
	// Template makes each row's text.
	Template *Template
	ID       ID
	// Model, Dimensions and Tag are what the vectors depend on besides.
	Model      string
	Dimensions int
	Tag        string
}

// Texts returns the input of a job that embeds a text for each row. It fails if the
// table lacks a column that o names.
func Texts(t *table.Table, o TextOptions) (job.Input[string], error) {
	ids, err := o.ID.reader(t)
	if err != nil {
		return job.Input[string]{}, err
	}
	columns, err := o.Template.bind(t)
	if err != nil {
		return job.Input[string]{}, err
	}

	var notes notes
	parse := func(source table.Row, n, _ int) (row job.Row[string], err error) {
		row.ID, err = ids.read(source, n, &notes)
		if err != nil {
			return row, err
		}
		row.Request, row.Unaskable, err = o.Template.render(source, columns)
		if err != nil {
			return row, err
		}
		body, err := json.Marshal(struct {
			Model      string         `json:"model"`
			Dimensions int            `json:"dimensions,omitzero"`
			Input      jsontext.Value `json:"input"`
		}{o.Model, o.Dimensions, quote(row.Request)})
		if err != nil {
			return row, err
		}
		row.PromptTokens = seawall.EstimateTokens(row.Request)
		row.Sum, err = fingerprint(o.Tag, row.ID, body, nil)
		return row, err
	}
	return job.Input[string]{Table: t, Parse: parse, Notes: notes.list, DuplicateAdvice: duplicateAdvice}, nil
}
