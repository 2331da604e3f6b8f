package job

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/extract"
	"github.com/seawall-go/seawall/internal/chatter"
	"github.com/seawall-go/seawall/internal/checkpoint"
)

// ChatOptions say which answers a chat job keeps.
type ChatOptions struct {
	// Schema, unless nil, is a JSON Schema that every answer must fit, after one repair.
	Schema []byte
	// KeepFlawed keeps answers that are truncated, refused, filtered or off their
	// row's own schema. Otherwise those rows fail. An answer that is empty for
	// any other reason than a refusal or a filter always does.
	KeepFlawed bool
	// KeepDegraded keeps the answers of a fallback.
	KeepDegraded bool
}

type chatTask struct {
	ChatOptions
	provider seawall.Chatter
	asker    seawall.Chatter // ask, under the job's schema if it has one
	formats  formatChecker
}

// Chat returns the task of asking c each row. It fails if the schema is faulty.
func Chat(c seawall.Chatter, o ChatOptions) (Task[seawall.ChatRequest], error) {
	t := &chatTask{ChatOptions: o, provider: c}
	t.asker = seawall.ChatFunc(t.ask)
	var err error
	if o.Schema != nil {
		t.asker, err = extract.Schema(t.asker, o.Schema, extract.Options{Repairs: 1})
	}
	client, _ := c.(*seawall.Client)
	return Task[seawall.ChatRequest]{Call: t.call, GroupSize: 1, Client: client}, err
}

// replies are those that one row has had, a repair's included. They travel in the
// context, since extract returns none beside an error.
type replies struct {
	last  *seawall.ChatResponse
	total chatter.Total
}

type repliesKey struct{}

var errDegraded = errors.New("a fallback answered, so the answer was not kept")

// ask sends one request. It turns a degraded answer into its cause. Otherwise an outage
// would run every row through the fallback, to pay for answers that are thrown away.
func (t *chatTask) ask(ctx context.Context, req seawall.ChatRequest) (*seawall.ChatResponse, error) {
	resp, err := t.provider.Chat(ctx, req)
	if err != nil {
		return nil, err
	}
	if resp == nil {
		return nil, chatter.ErrNoAnswer
	}
	if resp.Meta.Degraded && !t.KeepDegraded {
		if resp.Meta.Cause == nil {
			return nil, errDegraded
		}
		return nil, fmt.Errorf("%w: %w", errDegraded, resp.Meta.Cause)
	}
	had := ctx.Value(repliesKey{}).(*replies)
	had.last = resp
	had.total.Add(resp)
	return resp, nil
}

func (t *chatTask) call(ctx context.Context, requests []seawall.ChatRequest) (Outcome, error) {
	req := requests[0]
	var had replies
	resp, err := t.asker.Chat(context.WithValue(ctx, repliesKey{}, &had), req)
	invalid := t.Schema != nil && errors.Is(err, extract.ErrInvalid)
	if err != nil && !invalid {
		return Outcome{}, err
	}

	offSchema := err
	if invalid {
		resp = had.last
	} else if t.Schema == nil {
		offSchema = t.formats.check(req.ResponseFormat, resp)
	}
	flaws, problem := judge(resp, offSchema)
	rec := checkpoint.Record{Status: http.StatusOK, RequestID: resp.Meta.RequestID, Body: completion(resp)}
	if problem != nil && (!t.KeepFlawed || flaws == Flaws{}) {
		rec.Error = problem
		flaws = Flaws{}
	}
	return Outcome{Records: []checkpoint.Record{rec}, Usage: had.total.Usage, Flaws: flaws}, nil
}
