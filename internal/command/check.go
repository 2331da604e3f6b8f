package command

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/job"
)

// checkCommand says how far a request gets at each endpoint.
type checkCommand struct {
	provider providerFlags
	model    string
}

func (k *checkCommand) register(fs *flag.FlagSet) {
	k.provider.register(fs)
	fs.StringVar(&k.model, "model", "", "`name` of the model to look for")
}

func (k *checkCommand) resolve() error { return k.provider.resolve(true) }

func (k *checkCommand) run(ctx context.Context, c console) (failed int, _ error) {
	ctx = job.Stopping(ctx) // there is no answer worth waiting for
	if k.provider.demo {
		simulated := k.provider.simulate(c.out)
		defer simulated.Close()
		k.model = cmp.Or(k.model, simulatedModel)
	}
	for _, endpoint := range k.provider.endpoints {
		works, err := k.check(ctx, c.out, endpoint)
		if err != nil {
			return failed, err
		}
		if ctx.Err() != nil {
			return failed, job.Stopped(context.Cause(ctx))
		}
		if !works {
			failed++
		}
	}
	return failed, nil
}

// stages are what Client.Health passes, in order, under the names that its error gives.
var stages = []string{"DNS", "TCP", "TLS", "the server", "the key"}

func (k *checkCommand) check(ctx context.Context, w io.Writer, endpoint seawall.Endpoint) (works bool, _ error) {
	client, err := seawall.New(append(optionsFor(endpoint), seawall.WithRetry(seawall.Retry{MaxAttempts: 1}))...)
	if err != nil {
		return false, err
	}
	defer func() { _ = client.Close() }()
	address, err := url.Parse(strings.TrimSpace(endpoint.BaseURL))
	if err != nil {
		return false, errors.New("the base URL is not valid") // err may quote a password
	}
	printf(w, "%s\n", strings.TrimSpace(endpoint.Name+" "+address.Scheme+"://"+address.Host+address.Path))
	line := func(name, verdict string) { printf(w, "  %-7s %s\n", strings.TrimPrefix(name, "the "), verdict) }

	healthErr := client.Health(ctx)
	broken, reason := brokenStage(healthErr)
	for i, stage := range stages {
		switch {
		case i > broken:
			line(stage, "not reached")
		case i == broken:
			line(stage, "FAILS: "+job.Printable(reason))
		case stage == "DNS" && net.ParseIP(address.Hostname()) != nil:
			line(stage, "not needed for an IP address")
		case stage == "TLS" && address.Scheme == "http":
			line(stage, "not used with http://")
		case stage == "the key" && endpoint.APIKey == "" && !carriesKey(endpoint.Header):
			line(stage, "none is given, and none is asked for")
		default:
			line(stage, "works")
		}
	}
	if healthErr != nil {
		line("model", "not reached")
		if errors.Is(healthErr, seawall.ErrAuth) {
			printf(w, "%s\n", k.provider.keyAdvice())
		}
		return false, nil
	}
	verdict, works := k.checkModel(ctx, client, endpoint)
	line("model", verdict)
	return works, nil
}

// brokenStage returns the position of the stage that Health blames, and the rest of
// its words. For nil it returns the position after the last.
func brokenStage(err error) (position int, reason string) {
	if err == nil {
		return len(stages), ""
	}
	text := explain(err.Error())
	for i, stage := range stages {
		if reason, ok := strings.CutPrefix(text, stage+" failed: "); ok {
			return i, reason
		}
	}
	return slices.Index(stages, "the server"), text
}

// checkModel looks for the model in the provider's list. Deployments and aliases are
// often not listed, so it then tries the model with a request of a few tokens.
func (k *checkCommand) checkModel(ctx context.Context, client *seawall.Client, endpoint seawall.Endpoint) (verdict string, works bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	models, _ := client.Models(ctx) // not every provider has a list
	names := make([]string, len(models))
	for i, m := range models {
		names[i] = m.ID
	}
	listed := ""
	if len(names) > 0 {
		const shown = 10
		listed = fmt.Sprintf("; the provider lists %d, such as %s", len(names), job.Printable(strings.Join(names[:min(len(names), shown)], ", ")))
	}

	model := k.model
	if endpoint.Models != nil {
		model = endpoint.Models[k.model]
	}
	switch {
	case k.model == "":
		return "not checked: give -model" + listed, true
	case model == "":
		return fmt.Sprintf("not checked: the file does not send %s here", k.model), true
	case slices.Contains(names, model):
		return fmt.Sprintf("works: the provider lists %s", model), true
	}
	if err := tryModel(ctx, client, model); err != nil {
		return "FAILS: " + job.Printable(explain(err.Error())) + listed, false
	}
	return fmt.Sprintf("works: %s answered a request of a few tokens", model), true
}

// tryModel returns nil if the model takes any kind of request, and else the first error.
func tryModel(ctx context.Context, client *seawall.Client, model string) error {
	const tokens = 16 // the least that Responses takes
	req := seawall.ChatRequest{Model: model, Messages: []seawall.Message{seawall.User("Say OK.")}, MaxTokens: tokens}
	_, err := client.Chat(ctx, req)
	if !errors.Is(err, seawall.ErrBadRequest) {
		return err
	}
	req.MaxTokens = 0
	req.MaxCompletionTokens = tokens
	if _, err := client.Chat(ctx, req); err == nil {
		return nil
	}
	if _, err := client.Embed(ctx, seawall.EmbedRequest{Model: model, Input: []string{"OK"}}); err == nil {
		return nil
	}
	return err
}
