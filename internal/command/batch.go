package command

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/internal/prompts"
	"github.com/seawall-go/seawall/internal/schema"
	"github.com/seawall-go/seawall/internal/textfile"
)

// batchCommand asks a chat model about each row.
type batchCommand struct {
	jobFlags
	chat       program.ChatFlags
	schemaPath string
	schema     []byte // nil if there is none
}

func (b *batchCommand) register(fs *flag.FlagSet) {
	b.jobFlags.register(fs, "output `file`: a table (.xlsx, .csv, .tsv, .txt, .json), or .jsonl for OpenAI's Batch format")
	b.chat.Register(fs)
	fs.StringVar(&b.schemaPath, "schema", "", "`file` with a JSON Schema that each answer must fit; its fields become columns")
}

func (b *batchCommand) resolve() error {
	if b.samples() && b.input.templateText == "" {
		b.input.templateText = sampleTemplate
		b.schema = []byte(sampleSchema)
	}
	if b.provider.demo {
		b.chat.Model = cmp.Or(b.chat.Model, simulatedModel)
	}
	if slices.Contains(otherSpreadsheets, extension(b.out)) || extension(b.out) == ".xlsm" {
		return fmt.Errorf("%s cannot be written in that format: end its name in .xlsx, .csv or .json", b.out)
	}
	if err := cmp.Or(b.jobFlags.resolve(), b.chat.Check()); err != nil {
		return err
	}
	if b.input.template != nil && b.chat.Model == "" {
		return errors.New("give -model: with a template, a column of that name is only data")
	}
	if b.schemaPath == "" {
		return nil
	}
	text, err := textfile.Read(b.schemaPath, maxSettingsFile)
	if err != nil {
		return fmt.Errorf("-schema: %w", err)
	}
	b.schema = []byte(text)
	if _, err := schema.Parse(b.schema); err != nil {
		return fmt.Errorf("-schema %s: %w", b.schemaPath, err)
	}
	return nil
}

func (b *batchCommand) run(ctx context.Context, c console) (failed int, _ error) {
	if b.samples() {
		return b.onSamples(c, "answers.csv", func() (int, error) { return b.run(ctx, c) }, showTable)
	}

	in, err := b.input.open(job.Stopping(ctx), "say what to ask with -template, as in -template 'Classify: {{.COLUMN}}'")
	if err != nil {
		return 0, job.Refuse(ctx, job.ErrInput, b.input.withEncodingAdvice(err))
	}
	defer in.close()
	chats, err := prompts.NewChats(in.table, prompts.ChatOptions{
		Model:               b.chat.Model,
		System:              b.chat.System,
		MaxTokens:           b.chat.MaxTokens,
		MaxCompletionTokens: b.chat.MaxCompletionTokens,
		Tag:                 b.tag(),
		Schema:              b.schema,
		Template:            b.input.template,
		ID:                  b.input.id,
	})
	if err != nil {
		return 0, job.Refuse(ctx, job.ErrInput, err)
	}
	j, err := job.Check(ctx, chats.Input(), b.options(checkpoint.Completions, c.err))
	if err != nil {
		return 0, b.input.withEncodingAdvice(err)
	}

	path := b.out
	export := newExport(b.out)
	if export != nil {
		if err := export.prepare(in, j.Rows(), b.schema); err != nil {
			return 0, job.Refuse(ctx, job.ErrOutput, err)
		}
		in.table.Notes = append(in.table.Notes, export.notes...)
		path = export.checkpointPath()
	}
	if err := job.CheckDistinct(in.file, path); err != nil {
		return 0, err
	}
	if b.dryRun {
		plan, err := j.Plan(ctx, path, 1)
		if err == nil {
			printPlan(c.out, &b.jobFlags, plan, showChat, assumedAnswerTokens)
		}
		return 0, err
	}
	return b.send(ctx, c, j, chats.Models(), path, export)
}

// send runs the job with its checkpoint at path. export is nil if there is no table.
func (b *batchCommand) send(
	ctx context.Context, c console, j *job.Job[seawall.ChatRequest], models []string, path string, export *export,
) (failed int, _ error) {
	client, release, err := b.connect(ctx, c, models)
	if err != nil {
		return 0, err
	}
	defer release()
	task, err := job.Chat(client, job.ChatOptions{Schema: b.schema})
	if err != nil {
		return 0, err
	}
	task.Cost = b.cost.meter()
	if err := j.Resume(ctx, path); err != nil {
		return 0, err
	}

	runErr := b.cost.explain(j.Run(ctx, task))
	summary := j.Summary()
	var exportErr error
	if export != nil {
		// The table is written however the run ended, since its answers are paid for.
		exportErr = export.write(context.WithoutCancel(ctx), j)
	}
	err = j.Close(errors.Join(runErr, exportErr))
	b.report(c.out, summary, err)
	if export != nil && exportErr == nil && !b.temporary {
		export.report(c.out)
	}
	return summary.Failed, err
}

func showChat(req seawall.ChatRequest) string {
	var text strings.Builder
	for _, m := range req.Messages {
		content := m.Content
		for _, part := range m.Parts {
			content += cmp.Or(part.Text, "[an image or a file]")
		}
		printf(&text, "%s: %s\n", m.Role, content)
	}
	return text.String()
}
