package wire

// A Description is what the defenses need to know of someone else's request.
type Description struct {
	Model  string
	Stream bool
	// Once says that the request leaves state on the server, so it is not safe to
	// send twice.
	Once bool
	// Background says that the answer is made whether or not the caller stays. The
	// caller needs the stream's first event at once, for the id in it.
	Background bool
	// Size is the estimate in tokens.
	Size Size
}

// DescribeBody reads a request of chat completions, embeddings, Responses or
// Messages. They share many names, and none uses another's for something else.
// It decodes only the model's name, and finds nothing in what is not JSON.
func DescribeBody(body []byte, e Estimator) Description {
	var d Description
	for name, value := range Members(body) {
		switch string(name) {
		case "model":
			d.Model = String(value)
		case "stream":
			d.Stream = string(value) == "true"
		case "conversation", "thread": // Responses' and Messages'
			d.Once = d.Once || string(value) != "null"
		case "background":
			d.Background = string(value) == "true"
		case "messages", "system", "input", "instructions":
			d.Size.AddPrompt(e.Content(value))
		case "tools", "functions", "response_format":
			d.Size.AddPrompt(e.Schema(value))
		case "text", "output_config":
			d.Size.AddPrompt(e.Schema(Member(value, "format")))
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			d.Size.Limit = max(d.Size.Limit, Number(value))
		case "n":
			d.Size.Choices = Number(value)
		}
	}
	d.Once = d.Once || d.Background
	return d
}

// AddPrompt adds an estimate to s.Prompt, within the bound on counts.
func (s *Size) AddPrompt(tokens int) { s.Prompt = add(s.Prompt, tokens) }
