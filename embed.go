package seawall

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall/internal/dialect"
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
	// Dimensions asks for shorter vectors, from models that can give them.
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
// to observers. If one fails, so does the whole, with an [*Error].
func (c *Client) Embed(ctx context.Context, req EmbedRequest) (*EmbedResponse, error) {
	req.Model = modelName(cmp.Or(req.Model, c.cfg.model), req.Extra)
	if i := slices.Index(req.Input, ""); i >= 0 {
		return nil, &Error{Err: badRequest("EmbedRequest.Input[%d] is empty, which providers refuse; leave it out", i)}
	}
	if total := req.Options.over(CallOptionsFrom(ctx)).Timeouts.over(c.cfg.timeouts).Total; total > 0 {
		var cancel context.CancelFunc
		ctx, cancel = withTotal(ctx, total)
		defer cancel()
	}

	batches := c.embedBatches(&req)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(min(embedWorkers, unlimited(c.cfg.concurrency.Limit))) // more would only fill the queue
	for i := range batches {
		g.Go(func() error { return c.embed(ctx, &req, &batches[i]) })
		if ctx.Err() != nil {
			break // the one just begun will say why
		}
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}

	resp := &EmbedResponse{Model: req.Model, Vectors: make([][]float32, 0, len(req.Input))}
	for _, b := range batches {
		if b.reply == nil {
			return nil, &Error{Meta: resp.Meta, Err: ended(ctx)}
		}
		b.meta.Attempts += resp.Meta.Attempts
		resp.Model, resp.Meta = cmp.Or(b.reply.Model, resp.Model), b.meta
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
}

// embedBatches splits the input so that each batch fits the provider and the quota.
func (c *Client) embedBatches(req *EmbedRequest) (batches []embedBatch) {
	size := unlimited(cmp.Or(c.cfg.embedBatch, dialect.EmbedBatchSize(c.cfg.embedURL.Hostname())))
	tokens := min(maxEmbedTokens, c.quotaFor(req.Model).tokenLimit())
	start, cost := 0, 0
	for i, text := range req.Input {
		n := wire.Estimator(c.cfg.estimate).Text(text)
		if i > start && (i-start == size || cost+n > tokens) {
			batches = append(batches, embedBatch{input: req.Input[start:i], cost: cost})
			start, cost = i, 0
		}
		cost += n
	}
	if start < len(req.Input) {
		batches = append(batches, embedBatch{input: req.Input[start:], cost: cost})
	}
	return batches
}

func (c *Client) embed(ctx context.Context, req *EmbedRequest, b *embedBatch) error {
	r := wire.EmbedRequest{Input: b.input, Dimensions: req.Dimensions, Extra: req.Extra}
	body, err := r.Encode(wire.Target{Model: req.Model})
	if err != nil {
		return &Error{Err: badRequest("%w", err)}
	}
	b.reply, b.meta, err = fetch(ctx, c, job{
		info:    CallInfo{Operation: "embeddings", Model: req.Model},
		options: req.Options,
		request: c.cfg.request(c.cfg.embedURL, body),
		cost:    b.cost,
	}, func(a *attempt, body []byte) (*wire.Embeddings, error) {
		reply, err := r.Decode(body)
		if err == nil {
			a.usage = Usage(reply.Usage)
		}
		return reply, err
	})
	return err
}
