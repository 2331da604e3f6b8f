package prompts

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/table"
)

// Template makes a text of a row's cells. It is a text/template whose data maps the
// names of columns to their text, and in which {{.NAME}} may have any name.
type Template struct {
	parsed *template.Template
	names  []string
}

const templateAdvice = `name a column as {{.body}}, {{.Ticket text}} or {{index . "Ticket text"}}`

// columnAction is an action that only names a column.
var columnAction = regexp.MustCompile(`\{\{(-\s)?\s*\.([^\s{}|][^{}|]*?)\s*?(\s-)?\}\}`)

// ParseTemplate fails unless text names at least one column.
func ParseTemplate(text string) (*Template, error) {
	// text/template takes only identifiers after a dot.
	text = columnAction.ReplaceAllStringFunc(text, func(action string) string {
		m := columnAction.FindStringSubmatch(action)
		name, err := strconv.Unquote(m[2])
		if err != nil {
			name = m[2]
		}
		return "{{" + m[1] + "index $ " + strconv.Quote(name) + m[3] + "}}"
	})
	parsed, err := template.New("prompt").Option("missingkey=error").Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, templateAdvice)
	}
	t := &Template{parsed: parsed}
	for _, defined := range parsed.Templates() {
		if err := t.collect(defined.Root); err != nil {
			return nil, err
		}
	}
	if len(t.names) == 0 {
		return nil, errors.New("it names no column, so every row would be the same; " + templateAdvice)
	}
	return t, nil
}

// ColumnTemplate returns the template that gives one column's text.
func ColumnTemplate(name string) *Template {
	parsed := template.Must(template.New("column").Parse("{{index . " + strconv.Quote(name) + "}}"))
	return &Template{parsed: parsed, names: []string{name}}
}

// Names returns the columns that t uses. The caller must not change them.
func (t *Template) Names() []string { return t.names }

// collect adds the names that the nodes use, also in branches that no row may take.
func (t *Template) collect(nodes ...parse.Node) error {
	for _, node := range nodes {
		var inner []parse.Node
		switch n := node.(type) {
		case *parse.ListNode:
			if n != nil {
				inner = n.Nodes
			}
		case *parse.PipeNode:
			if n != nil {
				for _, command := range n.Cmds {
					inner = append(inner, command)
				}
			}
		case *parse.ActionNode:
			inner = []parse.Node{n.Pipe}
		case *parse.TemplateNode:
			inner = []parse.Node{n.Pipe}
		case *parse.IfNode:
			inner = []parse.Node{n.Pipe, n.List, n.ElseList}
		case *parse.WithNode:
			inner = []parse.Node{n.Pipe, n.List, n.ElseList}
		case *parse.RangeNode:
			inner = []parse.Node{n.Pipe, n.List, n.ElseList}
		case *parse.FieldNode:
			t.add(n.Ident[0])
		case *parse.VariableNode:
			if len(n.Ident) > 1 {
				t.add(n.Ident[1])
			}
		case *parse.CommandNode:
			inner = n.Args
			if err := t.collectIndex(n); err != nil {
				return err
			}
		}
		if err := t.collect(inner...); err != nil {
			return err
		}
	}
	return nil
}

// collectIndex adds the name in a command such as: index . "name".
func (t *Template) collectIndex(command *parse.CommandNode) error {
	if command.Args[0].String() != "index" {
		return nil
	}
	name, ok := command.Args[len(command.Args)-1].(*parse.StringNode)
	if !ok {
		return fmt.Errorf("{{%s}} has no name in quotes; %s", command, templateAdvice)
	}
	t.add(name.Text)
	return nil
}

func (t *Template) add(name string) {
	if !slices.Contains(t.names, name) {
		t.names = append(t.names, name)
	}
}

// bind returns the position of each of t's names among the table's columns.
func (t *Template) bind(in *table.Table) ([]int, error) {
	columns := make([]int, len(t.names))
	for i, name := range t.names {
		column, err := in.Column(name)
		if err != nil {
			return nil, err
		}
		columns[i] = column
	}
	return columns, nil
}

// render returns the row's text, or the reason why there is nothing to send.
func (t *Template) render(row table.Row, columns []int) (string, *checkpoint.Problem, error) {
	values := make(map[string]string, len(columns))
	filled := false
	for i, name := range t.names {
		values[name] = row.Cells[columns[i]].Clean()
		filled = filled || values[name] != ""
	}
	var text strings.Builder
	if err := t.parsed.Execute(&text, values); err != nil {
		return "", nil, fmt.Errorf("%w; correct the template", err)
	}
	if !filled || strings.TrimSpace(text.String()) == "" {
		return "", nothingToAsk(t.names), nil
	}
	return text.String(), nil, nil
}
