package command

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

const (
	simulatedModel = "simulated"
	sampleTemplate = "Classify this support ticket: {{.body}}"
	sampleSchema   = `{"type": "object", "required": ["category", "urgent"], "properties": {
		"category": {"type": "string", "enum": ["billing", "login", "bug", "other"]}, "urgent": {"type": "boolean"}}}`
)

// sampleTickets are a demo's rows, and what the simulated provider says to them.
var sampleTickets = []struct{ body, answer string }{
	{"I was charged twice for March.", `{"category": "billing", "urgent": true}`},
	{"The reset link has expired, and I cannot log in.", `{"category": "login", "urgent": true}`},
	{"Export to PDF cuts off the last column.", `{"category": "bug", "urgent": false}`},
	{"请问如何开具发票？", `{"category": "billing", "urgent": false}`},
	{"Thank you for the quick help!", `{"category": "other", "urgent": false}`},
	{"应用一打开就闪退。", `{"category": "bug", "urgent": true}`},
}

// demoRetry shortens the waits after the simulated provider's failures.
var demoRetry = seawall.WithRetry(seawall.Retry{BaseDelay: 100 * time.Millisecond})

// simulate starts a provider on loopback, and makes it the one that the flags name.
// The caller must close it.
func (f *providerFlags) simulate(w io.Writer) *seawalltest.Server {
	printf(w, program.SimulatedNotice)
	server := seawalltest.NewServer(seawalltest.Options{Delay: 20 * time.Millisecond, Sigma: 0.3, Keep: -1, Answer: simulatedAnswer})
	f.endpoints = []seawall.Endpoint{{BaseURL: server.URL}}
	return server
}

// failAtFirst gives a demo's retries something to do.
func failAtFirst(server *seawalltest.Server) {
	server.Script(
		seawalltest.Reply{Status: http.StatusInternalServerError},
		seawalltest.Reply{Status: http.StatusTooManyRequests, RetryAfter: 200 * time.Millisecond},
	)
}

func simulatedAnswer(r seawalltest.Request) seawalltest.Reply {
	if r.Messages == nil {
		return seawalltest.Reply{} // embeddings, or the list of models
	}
	var body struct {
		ResponseFormat struct {
			JSONSchema struct {
				Schema jsontext.Value `json:"schema"`
			} `json:"json_schema"`
		} `json:"response_format"`
	}
	_ = json.Unmarshal(r.Body, &body) // the client wrote it
	schema := body.ResponseFormat.JSONSchema.Schema
	if schema == nil {
		return seawalltest.Reply{Text: "This is a simulated answer."}
	}
	if bytes.Contains(schema, []byte(`["billing","login","bug","other"]`)) {
		for _, ticket := range sampleTickets {
			if strings.HasSuffix(r.Prompt, ticket.body) {
				return seawalltest.Reply{Text: ticket.answer}
			}
		}
	}
	return seawalltest.Reply{Text: string(exampleOf(newSchemaNode(schema, schema), 0))}
}

// exampleOf returns a value with the schema's shape. It may miss a limit such as a pattern.
func exampleOf(n schemaNode, depth int) jsontext.Value {
	if value := n.get("const"); value != nil {
		return value
	}
	if values := n.list("enum"); len(values) > 0 {
		return values[0]
	}
	if depth == maxSchemaDepth {
		return jsontext.Value("null")
	}
	kind := n.get("type")
	if kinds := n.list("type"); len(kinds) > 0 {
		kind = kinds[0]
	}
	if parts := n.parts(); len(parts) > 0 && n.get("properties") == nil {
		return exampleOf(parts[0], depth+1)
	}
	switch {
	case string(kind) == `"object"` || n.get("properties") != nil:
		object := map[string]jsontext.Value{}
		for _, property := range n.properties() {
			object[property.Name] = exampleOf(newSchemaNode(n.root, property.Value), depth+1)
		}
		text, _ := json.Marshal(object, json.Deterministic(true)) // each value is valid
		return text
	case string(kind) == `"array"`:
		return jsontext.Value("[" + string(exampleOf(newSchemaNode(n.root, n.get("items")), depth+1)) + "]")
	case string(kind) == `"number"` || string(kind) == `"integer"`:
		return jsontext.Value("1")
	case string(kind) == `"boolean"`:
		return jsontext.Value("true")
	case string(kind) == `"null"`:
		return jsontext.Value("null")
	}
	return jsontext.Value(`"simulated"`)
}

// onSamples calls run with the sample tickets for the input. Unless the user named an
// output, it goes in a temporary folder under the given name, and show prints it.
func (f *jobFlags) onSamples(c console, name string, run func() (int, error), show func(io.Writer, []byte) error) (failed int, err error) {
	dir, err := os.MkdirTemp("", "seawall-demo-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	records := [][]string{{"id", "body"}}
	for i, ticket := range sampleTickets {
		records = append(records, []string{"T-" + strconv.Itoa(i+1), ticket.body})
	}
	var content bytes.Buffer
	if err := csv.NewWriter(&content).WriteAll(records); err != nil {
		return 0, err
	}
	f.input.in = filepath.Join(dir, "tickets.csv")
	if err := os.WriteFile(f.input.in, content.Bytes(), 0o600); err != nil {
		return 0, err
	}
	if f.out != "" || f.dryRun {
		return run()
	}

	f.out = filepath.Join(dir, name)
	f.temporary = true
	failed, err = run()
	if err != nil {
		return failed, err
	}
	written, err := os.ReadFile(f.out)
	if err != nil {
		return failed, err
	}
	printf(c.out, "\n")
	if err := show(c.out, written); err != nil {
		return failed, err
	}
	printf(c.out, "\nThose were sample tickets. Give -in and -out for your own; \"seawall\" alone shows how.\n")
	return failed, nil
}

// showTable prints a CSV file in columns. The tickets come last, since Chinese
// characters are wider than tabwriter counts.
func showTable(w io.Writer, content []byte) error {
	records, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(content, []byte("\ufeff")))).ReadAll()
	if err != nil {
		return err
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range records {
		printf(columns, "%s\t%s\t%s\n", r[0], strings.Join(r[2:], "\t"), r[1])
	}
	return columns.Flush()
}

// showLines prints the start of each line.
func showLines(w io.Writer, content []byte) error {
	for line := range bytes.Lines(content) {
		printf(w, "%.100s...\n", bytes.TrimSpace(line))
	}
	return nil
}
