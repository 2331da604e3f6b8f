package gemini

import (
	"net/url"
	"path"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
)

// Describe implements [wire.Checker]. The path ends in "model:method", and the
// body's names may be in either of the spellings that Google's JSON allows.
func (Checker) Describe(u *url.URL, body []byte, e wire.Estimator) wire.Description {
	model, method, _ := strings.Cut(path.Base(u.Path), ":")
	d := wire.Description{Model: model, Stream: method == "streamGenerateContent"}
	for name, value := range wire.Members(body) {
		switch string(name) {
		case "contents", "systemInstruction", "system_instruction":
			d.Size.AddPrompt(e.Content(value))
		case "content", "requests": // of embeddings
			d.Size.AddPrompt(e.Content(value))
		case "tools":
			d.Size.AddPrompt(e.Schema(value))
		case "generationConfig", "generation_config":
			describeConfig(&d.Size, value, e)
		}
	}
	return d
}

func describeConfig(size *wire.Size, config []byte, e wire.Estimator) {
	for name, value := range wire.Members(config) {
		switch string(name) {
		case "maxOutputTokens", "max_output_tokens":
			size.Limit = wire.Number(value)
		case "candidateCount", "candidate_count":
			size.Choices = wire.Number(value)
		case "responseSchema", "response_schema", "responseJsonSchema", "response_json_schema":
			size.AddPrompt(e.Schema(value))
		}
	}
}
