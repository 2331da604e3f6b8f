package wire

import (
	"github.com/go-json-experiment/json"

	"github.com/seawall-go/seawall/internal/dialect"
)

// Model is one entry of a model list.
type Model struct {
	ID      string `json:"id"`
	OwnedBy string `json:"owned_by"`
}

// ModelPage is a model list, or one page of it.
type ModelPage struct {
	Models []Model
	// After is the after_id that asks for the next page, or "" on the last.
	After string
}

// ParseModels reads a model list, OpenAI's or Anthropic's.
func ParseModels(body []byte) (ModelPage, error) {
	var bare []Model
	if json.Unmarshal(body, &bare, dialect.Lenient) == nil && len(bare) > 0 && bare[0].ID != "" {
		return ModelPage{Models: bare}, nil // Together
	}
	var r struct {
		Envelope
		Data    []Model `json:"data"`
		HasMore bool    `json:"has_more"`
		LastID  string  `json:"last_id"`
	}
	if err := DecodeBody(body, &r); err != nil {
		return ModelPage{}, err
	}
	if r.Data == nil && r.Object != "list" {
		return ModelPage{}, Missing(body, "list of models")
	}
	page := ModelPage{Models: r.Data}
	if r.HasMore && len(r.Data) > 0 {
		page.After = r.LastID
		if page.After == "" {
			page.After = r.Data[len(r.Data)-1].ID
		}
	}
	return page, nil
}
