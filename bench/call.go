package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
)

// noDeadline stands for a deadline where a call has none.
const noDeadline time.Duration = -1

// A call is one arrival and, once made, what became of it.
type call struct {
	at        time.Duration // since the start
	deadline  time.Duration // if set, replaces that of its load
	prompt    int           // tokens; zero is a short question
	maxTokens int
	stream    bool
	model     string
	tenant    string
	affinity  string
	order

	ok    bool
	err   error
	took  time.Duration // from at, so that a late start counts against the client
	first time.Duration // the same, to a stream's first text; zero if none came
	id    string
}

// An order heads a prompt, and tells a provider at real times how to answer it.
type order struct {
	number   int // of the call in its load
	answer   int // tokens; zero is no order
	poisoned bool
}

const orderFormat = "%d %d %t ."

// orderIn reads the order at the head of a prompt.
func orderIn(prompt string) order {
	var o order
	if _, err := fmt.Sscanf(prompt, orderFormat, &o.number, &o.answer, &o.poisoned); err != nil {
		panic(fmt.Errorf("the prompt has no order: %w", err))
	}
	return o
}

var prose = strings.Repeat("The tide came in over the flats and stopped at the wall. ", 300)

func (c *call) text() string {
	if c.prompt == 0 {
		return "When is high tide?"
	}
	if c.answer == 0 {
		return prose[:4*c.prompt]
	}
	head := fmt.Sprintf(orderFormat, c.number, c.answer, c.poisoned)
	return head + prose[:max(4*c.prompt-len(head), 0)]
}

// make sends the call, which is due now, and fills in its outcome.
func (c *call) make(ctx context.Context, with client, start time.Time, deadline time.Duration) {
	due := start.Add(c.at)
	deadline = cmp.Or(c.deadline, deadline)
	if deadline != noDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, due.Add(deadline))
		defer cancel()
	}
	ctx = withModel(ctx, c.model)
	if c.tenant != "" || c.affinity != "" {
		ctx = seawall.WithCallOptions(ctx, seawall.CallOptions{Tenant: c.tenant, Affinity: c.affinity})
	}

	answered := false
	if c.stream {
		c.err = with.stream(ctx, c.text(), func(text string) {
			if text != "" && !answered {
				answered = true
				c.first = time.Since(due)
			}
		})
	} else {
		var text string
		c.id, text, c.err = with.chat(ctx, c.text(), c.maxTokens)
		answered = text != ""
	}
	c.took = time.Since(due)
	inTime := deadline == noDeadline || c.took <= deadline
	c.ok = c.err == nil && answered && inTime
}

type modelKey struct{}

// withModel asks the clients for a model other than the usual one, unless name
// is empty. Seawall, plain retry and openai-go's plain calls obey it.
func withModel(ctx context.Context, name string) context.Context {
	if name == "" {
		return ctx
	}
	return context.WithValue(ctx, modelKey{}, name)
}

func modelOf(ctx context.Context) string {
	name, _ := ctx.Value(modelKey{}).(string)
	return cmp.Or(name, model)
}
