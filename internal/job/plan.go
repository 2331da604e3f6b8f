package job

import (
	"context"

	"github.com/seawall-go/seawall/internal/checkpoint"
)

// Plan is what a run would send.
type Plan[Req any] struct {
	Notes []string
	// Of the Rows, some are Done already, and some Unaskable and will fail unsent.
	Rows, Done, Unaskable int
	// Ask is the number of rows to send, in about that many Requests.
	Ask, Requests int
	// First is the first row to send, or nil.
	First *Row[Req]
	// PromptTokens is an estimate. AnswerLimits is the sum of the rows' limits, and
	// Unlimited counts the rows that have none.
	PromptTokens, AnswerLimits int64
	Unlimited                  int
}

// Plan says what Run would do with the checkpoint at path, which need not exist and
// may be "". It sends nothing and writes nothing.
func (j *Job[Req]) Plan(ctx context.Context, path string, groupSize int) (Plan[Req], error) {
	stopping := Stopping(ctx)
	if path != "" {
		if err := checkpoint.Peek(stopping, path, j.describe(stopping)); err != nil {
			return Plan[Req]{}, Refuse(ctx, ErrOutput, err)
		}
	}
	p := Plan[Req]{Notes: j.notes(), Rows: j.rows, Done: j.index.Count(checkpoint.Answered)}
	err := j.unanswered(stopping, func(row Row[Req]) bool {
		if row.Unaskable != nil {
			p.Unaskable++
			return true
		}
		if p.First == nil {
			p.First = new(row)
		}
		p.Ask++
		p.PromptTokens += int64(row.PromptTokens)
		p.AnswerLimits += int64(row.AnswerLimit)
		if row.AnswerLimit == 0 {
			p.Unlimited++
		}
		return true
	})
	if err != nil {
		return Plan[Req]{}, Refuse(ctx, ErrInput, err)
	}
	perRequest := int(j.typicalGroup(groupSize))
	p.Requests = (p.Ask + perRequest - 1) / perRequest
	return p, nil
}
