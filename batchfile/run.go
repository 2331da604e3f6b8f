package batchfile

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/batch"
	"github.com/seawall-go/seawall/internal/checkpoint"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/prompts"
	"github.com/seawall-go/seawall/internal/table"
	"github.com/seawall-go/seawall/internal/textfile"
)

func run(ctx context.Context, c seawall.Chatter, in, out string, o *Options) (job.Summary, error) {
	ctx, release := withStop(ctx, o.Stop)
	defer release()
	if cause := context.Cause(job.Stopping(ctx)); cause != nil {
		return job.Summary{}, job.Stopped(cause)
	}

	file, err := textfile.Open(in, nil)
	if err != nil {
		return job.Summary{}, job.Refuse(ctx, ErrInput, err)
	}
	defer file.Close()
	if err := job.CheckDistinct(file, out); err != nil {
		return job.Summary{}, err
	}
	input, err := readInput(file, o)
	if err != nil {
		return job.Summary{}, job.Refuse(ctx, ErrInput, err)
	}
	task, err := job.Chat(c, job.ChatOptions{KeepFlawed: true, KeepDegraded: o.KeepDegraded})
	if err != nil {
		return job.Summary{}, err
	}

	j, err := job.Check(ctx, input, job.Options{
		Form:     checkpoint.Completions,
		Version:  checkpoint.Version1,
		Workers:  cmp.Or(o.Workers, batch.Client.Workers(c)),
		MaxPause: cmp.Or(o.MaxPause, batch.DefaultMaxPause),
		Shard:    o.Shard,
		Shards:   o.Shards,
		Progress: o.Progress,
	})
	if err != nil {
		return job.Summary{}, err
	}
	if err := j.Resume(ctx, out); err != nil {
		return job.Summary{}, err
	}
	err = j.Close(j.Run(ctx, task))
	return j.Summary(), err
}

// withStop returns a context for a job, which stops gently once asked is closed.
func withStop(ctx context.Context, asked <-chan struct{}) (_ context.Context, release func()) {
	ctx, stop := job.WithStop(ctx)
	select {
	case <-asked:
		stop(job.ErrAskedToStop)
	default:
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-asked:
			stop(job.ErrAskedToStop)
		case <-job.Stopping(ctx).Done():
		}
	})
	return ctx, func() {
		stop(nil)
		watcher.Wait()
	}
}

func readInput(file *textfile.File, o *Options) (job.Input[seawall.ChatRequest], error) {
	rows, err := openRows(file)
	if err != nil {
		return job.Input[seawall.ChatRequest]{}, err
	}
	chats, err := prompts.NewChats(rows, prompts.ChatOptions{
		Model:               o.Model,
		System:              o.System,
		MaxTokens:           o.MaxTokens,
		MaxCompletionTokens: o.MaxCompletionTokens,
		Tag:                 o.Tag,
	})
	if err != nil {
		return job.Input[seawall.ChatRequest]{}, err
	}
	return chats.Input(), nil
}

func openRows(file *textfile.File) (*table.Table, error) {
	kind, err := table.Sniff(file)
	if err != nil {
		return nil, err
	}
	switch kind {
	case table.KindJSONLines:
		return table.JSONLines(file), nil
	case table.KindPlainLines:
		return table.PlainLines(file), nil
	case table.KindJSONArray:
		return nil, fmt.Errorf("%s is a JSON array, not JSON Lines; %s (jq -c '.[]' converts an array of objects), "+
			"or run it with the seawall command", file.Path, table.JSONLinesAdvice)
	case table.KindDelimited:
		return nil, fmt.Errorf("%s is a table (CSV, TSV or Excel's tab-separated text), not JSON Lines or one prompt a line; "+
			"run it with the seawall command and -template, or %s", file.Path, table.JSONLinesAdvice)
	}
	return nil, fmt.Errorf("%s is not JSON Lines; %s, or if each line is a prompt, end the file's name in .txt", file.Path, table.JSONLinesAdvice)
}
