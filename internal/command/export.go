package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/atomicfile"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/table"
	"github.com/seawall-go/seawall/internal/xlsx"
)

type newWriter func(w io.Writer, columns []string) (table.Writer, error)

func delimitedWriter(delimiter rune) newWriter {
	return func(w io.Writer, columns []string) (table.Writer, error) {
		return table.NewDelimitedWriter(w, delimiter, columns)
	}
}

// tableWriters are by the output's extension.
var tableWriters = map[string]newWriter{
	".xlsx": xlsx.NewWriter,
	".csv":  delimitedWriter(','),
	".tsv":  delimitedWriter('\t'),
	".txt":  delimitedWriter('\t'),
	".json": table.NewJSONWriter,
}

// export is the table that a chat job writes from its input and its checkpoint.
type export struct {
	path      string
	newWriter newWriter
	columns   []string
	fields    []string // of the schema; if there are none, the answer has one column
	schema    bool     // the answers are JSON
	notes     []string
	tooLong   int // cells that Excel cannot hold
}

// newExport returns nil if the output at path is the checkpoint itself. That includes
// a checkpoint that examples/batch wrote under a table's name.
func newExport(path string) *export {
	write := tableWriters[extension(path)]
	if write == nil || checkpoint.Holds(path, checkpoint.Completions) {
		return nil
	}
	return &export{path: path, newWriter: write}
}

func (e *export) checkpointPath() string { return e.path + ".jsonl" }

func (e *export) workbook() bool { return extension(e.path) == ".xlsx" }

// prepare names the columns, and checks that the table can be written, with nothing lost.
func (e *export) prepare(in *input, rows int, schema []byte) error {
	if in.file.Is(e.path) {
		return fmt.Errorf("%s is the input, and would be written to; choose another output", e.path)
	}
	if err := e.checkReplaceable(); err != nil {
		return err
	}

	e.schema = schema != nil
	e.fields = schemaFields(schema)
	added := e.fields
	if len(added) == 0 {
		added = []string{"answer"}
	}
	var names table.Names
	for _, name := range in.table.Columns {
		names.Add(name)
	}
	e.columns = slices.Clone(in.table.Columns)
	for _, name := range slices.Concat(added, []string{"error"}) {
		unique := names.Add(name)
		if unique != name {
			e.notes = append(e.notes, fmt.Sprintf("there is a column %q already, so the new one is %q", name, unique))
		}
		e.columns = append(e.columns, unique)
	}
	if e.workbook() && (rows > xlsx.MaxRows || len(e.columns) > table.MaxColumns) {
		return fmt.Errorf("a sheet holds %d rows and %d columns, and %s would have %d and %d; end its name in .csv",
			xlsx.MaxRows, table.MaxColumns, e.path, rows, len(e.columns))
	}
	return nil
}

// checkReplaceable refuses a file that no job made. A job makes its checkpoint
// before its table.
func (e *export) checkReplaceable() error {
	info, err := os.Stat(e.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a folder, a pipe or a device; choose a file for the output", e.path)
	case info.Size() == 0:
		return nil
	}
	if _, err := os.Stat(e.checkpointPath()); err != nil {
		return fmt.Errorf("%s exists without its checkpoint %s, and would be lost; move or delete it, or choose another output",
			e.path, e.checkpointPath())
	}
	return nil
}

// write replaces the table. The job's lock must be held.
func (e *export) write(ctx context.Context, j *job.Job[seawall.ChatRequest]) error {
	atomicfile.RemoveLeftovers(e.path)
	err := atomicfile.Replace(e.path, 0o666, func(file io.Writer) error {
		w, err := e.newWriter(file, e.columns)
		if err != nil {
			return err
		}
		err = j.Results(ctx, func(row table.Row, rec *checkpoint.Record) error { return w.Write(e.cells(row, rec)) })
		return errors.Join(err, w.Close())
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w; the answers are safe in %s, so close the table if it is open, and run the same command again",
			e.path, err, e.checkpointPath())
	}
	return nil
}

var null = table.Cell{JSON: jsontext.Value("null")}

// cells returns the table's row: the input's cells, the answer's, and the error.
func (e *export) cells(row table.Row, rec *checkpoint.Record) []table.Cell {
	cells := slices.Grow(row.Cells, len(e.columns)-len(row.Cells))
	for i, cell := range cells {
		if row.Fields != nil && cell.JSON == nil {
			cells[i] = null // a field that this row lacks
		}
	}
	for len(cells) < len(e.columns) {
		cells = append(cells, null)
	}
	last := len(cells) - 1
	switch {
	case rec == nil:
		cells[last] = table.Cell{Text: "not answered yet"}
	case rec.Error != nil:
		cells[last] = table.Cell{Text: rec.Error.Code + ": " + explain(rec.Error.Message)}
	default:
		e.fillAnswer(cells[len(row.Cells):last], job.AnswerText(rec.Body))
	}

	for i, cell := range cells {
		if _, cut := xlsx.Fit(cell.Text); !cut {
			continue
		}
		e.tooLong++
		if e.workbook() && cells[last].Text == "" {
			cells[last] = table.Cell{Text: fmt.Sprintf("cut: the text in %q is too long for a cell", e.columns[i])}
		}
	}
	return cells
}

func (e *export) fillAnswer(cells []table.Cell, text string) {
	value := jsontext.Value(text)
	if !e.schema || !value.IsValid(checkpoint.Lenient) {
		cells[0] = table.Cell{Text: text}
		return
	}
	fields, err := table.Fields(value)
	if err != nil || len(e.fields) == 0 {
		cells[0] = table.JSONCell(value)
		return
	}
	for _, field := range fields {
		if i := slices.Index(e.fields, field.Name); i >= 0 {
			cells[i] = table.JSONCell(field.Value)
		}
	}
}

// report says where the table is, and what did not fit it.
func (e *export) report(w io.Writer) {
	printf(w, "The table is in %s, and its checkpoint in %s.\n", e.path, e.checkpointPath())
	switch {
	case e.tooLong == 0 || extension(e.path) == ".json":
	case e.workbook():
		printf(w, "Texts cut at a cell's limit of %d characters: %d. Each is marked, and is whole in the input or the checkpoint.\n",
			xlsx.MaxCell, e.tooLong)
	default:
		printf(w, "Texts over Excel's limit of %d characters for a cell: %d. They are whole in the file, but Excel will not show them so.\n",
			xlsx.MaxCell, e.tooLong)
	}
}
