package seawall

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall/internal/dialect"
	"github.com/seawall-go/seawall/internal/pacer"
	"github.com/seawall-go/seawall/internal/wire"
)

const (
	// embedWorkers keeps one large call from taking every slot.
	embedWorkers = 4
	// maxEmbedTokens leaves room for a poor estimate under OpenAI's 300,000.
	maxEmbedTokens = 200_000
)

// EmbedRequest is a request for embeddings.
type EmbedRequest struct {
	// Model defaults to the one given by [WithModel].
	Model string
	// Input may be of any length, and must hold no empty string.
	Input []string
	// Dimensions asks for shorter vectors, from models that can give them. Vectors of
	// any other size are an [ErrProtocol].
	Dimensions int
	// Extra is merged into each body, as in [ChatRequest].
	Extra map[string]any
	// Options are not sent. Timeouts.Total covers all of the input.
	Options CallOptions
}

// EmbedResponse holds a vector for each input, in order. The caller owns it.
type EmbedResponse struct {
	Model   string
	Vectors [][]float32
	// Usage and Meta.Attempts are sums over the requests.
	Usage Usage
	Meta  Meta
}

// Embed returns the embeddings of req.Input. It splits the input into batches
// (see [WithEmbedBatchSize]) and sends up to four at once, each a call of its own
// to observers. If one fails, so does the whole, with an [*Error]. With endpoints,
// all batches go to those that have the same name for the model.
func (c *Client) Embed(ctx context.Context, req EmbedRequest) (*EmbedResponse, error) {
	req.Model = modelName(cmp.Or(req.Model, c.cfg.model), req.Extra)
	if err := c.cfg.checkTakesTexts("Embed"); err != nil {
		return nil, err
	}
	if i := slices.Index(req.Input, ""); i >= 0 {
		return nil, &Error{Err: badRequest("EmbedRequest.Input[%d] is empty, which providers refuse; leave it out", i)}
	}
	if total := req.Options.over(CallOptionsFrom(ctx)).Timeouts.over(c.cfg.timeouts).Total; total > 0 {
		var cancel context.CancelFunc
		ctx, cancel = withTotal(ctx, total)
		defer cancel()
	}

	if err := c.enterGroup(); err != nil {
		return nil, err
	}
	defer c.leaveGroup()

	batches := c.embedBatches(&req)
	if err := c.embedAll(ctx, &req, batches); err != nil {
		return nil, err
	}

	resp := &EmbedResponse{Model: req.Model, Vectors: make([][]float32, 0, len(req.Input))}
	for _, b := range batches {
		if b.reply == nil {
			return nil, &Error{Meta: resp.Meta, Err: ended(ctx)}
		}
		b.meta.Attempts += resp.Meta.Attempts
		resp.Model = cmp.Or(b.reply.Model, resp.Model)
		resp.Meta = b.meta
		resp.Vectors = append(resp.Vectors, b.reply.Vectors...)
		resp.Usage.PromptTokens += b.reply.Usage.PromptTokens
		resp.Usage.TotalTokens += b.reply.Usage.TotalTokens
		if first, this := len(resp.Vectors[0]), len(b.reply.Vectors[0]); first != this {
			return nil, &Error{Meta: resp.Meta, Err: &failure{kind: ErrProtocol, advice: fmt.Sprintf("vectors of %d and of %d numbers came for one input list", first, this)}}
		}
	}
	return resp, nil
}

type embedBatch struct {
	input []string
	cost  int
	reply *wire.Embeddings
	meta  Meta
	model string // the name under which it was sent
}

// embedBatches splits the input so that each batch fits every provider and quota.
func (c *Client) embedBatches(req *EmbedRequest) []embedBatch {
	size := math.MaxInt
	tokens := min(maxEmbedTokens, c.quotas.of(req.Model).tokenLimit())
	for _, e := range c.cfg.endpoints {
		if _, served := e.nameOf(req.Model); served && e.protocol != AnthropicMessages {
			size = min(size, unlimited(cmp.Or(c.cfg.embedBatch, dialect.EmbedBatchSize(e.embedURL.Hostname()))))
			tokens = min(tokens, e.account.quotas.of(req.Model).tokenLimit())
		}
	}

	var batches []embedBatch
	start := 0
	cost := 0
	for i, text := range req.Input {
		n := wire.Estimator(c.cfg.estimate).Text(text)
		if i > start && (i-start == size || cost+n > tokens) {
			batches = append(batches, embedBatch{input: req.Input[start:i], cost: cost})
			start = i
			cost = 0
		}
		cost += n
	}
	if start < len(req.Input) {
		batches = append(batches, embedBatch{input: req.Input[start:], cost: cost})
	}
	return batches
}

// embedAll fills in the batches' replies.
func (c *Client) embedAll(ctx context.Context, req *EmbedRequest, batches []embedBatch) error {
	// Vectors of different models cannot be compared, so the first batch chooses for all.
	only := (*target).takesTexts
	if len(batches) > 1 && c.cfg.namesDiffer(req.Model) {
		first := &batches[0]
		if err := c.embed(ctx, req, first, only); err != nil {
			return err
		}
		only = func(t *target) bool { return t.takesTexts() && t.model == first.model }
		batches = batches[1:]
	}

	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(min(embedWorkers, unlimited(c.cfg.concurrency.Limit))) // more would only fill the queue
	for i := range batches {
		g.Go(func() error { return c.embed(ctx, req, &batches[i], only) })
		if ctx.Err() != nil {
			break // the one just begun will say why
		}
	}
	return g.Wait()
}

func (c *Client) embed(ctx context.Context, req *EmbedRequest, b *embedBatch, only func(*target) bool) error {
	r := wire.EmbedRequest{Input: b.input, Dimensions: req.Dimensions, Extra: req.Extra}
	j := job{
		info:    CallInfo{Operation: "embeddings", Model: req.Model},
		options: req.Options,
		cost:    pacer.Cost{Input: b.cost},
		texts:   b.input,
		mend:    mendQuirks,
		only:    only,
		grouped: true,
		encode: func(_ *call, t *target, to wire.Target) (*http.Request, error) {
			body, err := r.Encode(to)
			return t.endpoint.request(t.endpoint.embedURL, body), err
		},
	}
	type answer struct {
		*wire.Embeddings
		model string
	}
	got, meta, err := fetch(ctx, c, j, func(a *attempt, body []byte) (answer, error) {
		reply, err := r.Decode(body)
		if err != nil {
			a.noteUnusable(body)
			return answer{}, err
		}
		a.usage = Usage(reply.Usage)
		a.responseModel = reply.Model
		return answer{reply, a.target.model}, nil
	})
	b.reply = got.Embeddings
	b.model = got.model
	b.meta = meta
	return err
}
