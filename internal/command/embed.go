package command

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/prompts"
	"github.com/seawall-go/seawall/internal/table"
)

const (
	defaultTextsPerRequest = 100
	maxTextsPerRequest     = 2048 // OpenAI's
)

// embedCommand gets a vector for each row.
type embedCommand struct {
	jobFlags
	model, column         string
	dimensions, batchSize int
}

func (e *embedCommand) register(fs *flag.FlagSet) {
	e.jobFlags.register(fs, "output `file`, as JSON Lines with an id and an embedding for each row")
	e.cost.inputOnly = true
	fs.StringVar(&e.model, "model", "", "`name` of the embedding model")
	fs.StringVar(&e.column, "column", "", "`name` of the column to embed; -template can join several")
	fs.IntVar(&e.dimensions, "dimensions", 0, "ask for shorter vectors, from a model that can give them")
	fs.IntVar(&e.batchSize, "batch-size", 0, "most texts in one request (default 100)")
}

func (e *embedCommand) resolve() error {
	if e.samples() && e.input.templateText == "" {
		e.column = cmp.Or(e.column, "body")
	}
	if e.provider.demo {
		e.model = cmp.Or(e.model, simulatedModel)
	}
	if err := e.jobFlags.resolve(); err != nil {
		return err
	}
	switch {
	case e.model == "":
		return errors.New("give -model")
	case e.column != "" && e.input.template != nil:
		return errors.New("give -column or -template, not both")
	case e.dimensions < 0:
		return errors.New("-dimensions cannot be negative")
	case e.batchSize < 0 || e.batchSize > maxTextsPerRequest:
		return fmt.Errorf("-batch-size must be from 1 to %d", maxTextsPerRequest)
	case tableWriters[extension(e.out)] != nil || slices.Contains(otherSpreadsheets, extension(e.out)):
		return fmt.Errorf("vectors are written as JSON Lines: end the name of %s in .jsonl", e.out)
	}
	if e.column != "" {
		e.input.template = prompts.ColumnTemplate(e.column)
	}
	return nil
}

func (e *embedCommand) run(ctx context.Context, c console) (failed int, _ error) {
	if e.samples() {
		return e.onSamples(c, "vectors.jsonl", func() (int, error) { return e.run(ctx, c) }, showLines)
	}

	const noColumn = "name the column to embed with -column"
	in, err := e.input.open(job.Stopping(ctx), noColumn)
	if err != nil {
		return 0, job.Refuse(ctx, job.ErrInput, e.input.withEncodingAdvice(err))
	}
	defer in.close()
	if err := job.CheckDistinct(in.file, e.out); err != nil {
		return 0, err
	}
	texts, err := prompts.Texts(in.table, prompts.TextOptions{
		Template:   cmp.Or(e.input.template, prompts.ColumnTemplate(table.PromptColumn)),
		ID:         e.input.id,
		Model:      e.model,
		Dimensions: e.dimensions,
		Tag:        e.tag(),
	})
	if err != nil && e.input.template == nil && !in.table.Has(table.PromptColumn) {
		err = fmt.Errorf("%w; %s", err, noColumn)
	}
	if err != nil {
		return 0, job.Refuse(ctx, job.ErrInput, err)
	}
	j, err := job.Check(ctx, texts, e.options(checkpoint.Embeddings, c.err))
	if err != nil {
		return 0, e.input.withEncodingAdvice(err)
	}
	if e.dryRun {
		plan, err := j.Plan(ctx, e.out, e.textsPerRequest())
		if err == nil {
			printPlan(c.out, &e.jobFlags, plan, func(text string) string { return text + "\n" }, 0)
		}
		return 0, err
	}
	return e.send(ctx, c, j)
}

func (e *embedCommand) textsPerRequest() int { return cmp.Or(e.batchSize, defaultTextsPerRequest) }

func (e *embedCommand) send(ctx context.Context, c console, j *job.Job[string]) (failed int, _ error) {
	// Without the flag, the client still splits a group for a provider that takes fewer.
	client, release, err := e.connect(ctx, c, []string{e.model}, seawall.WithEmbedBatchSize(e.batchSize))
	if err != nil {
		return 0, err
	}
	defer release()
	task := job.Embed(client, seawall.EmbedRequest{Model: e.model, Dimensions: e.dimensions}, e.textsPerRequest())
	task.Cost = e.cost.meter()
	if err := j.Resume(ctx, e.out); err != nil {
		return 0, err
	}
	err = j.Close(e.cost.explain(j.Run(ctx, task)))
	e.report(c.out, j.Summary(), err)
	return j.Summary().Failed, err
}
