package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/job"
)

// costFlags price a run and cap it. They also add up what it has cost.
type costFlags struct {
	price   *seawall.Price // nil if none was given
	maxCost float64
	capped  bool
	// inputOnly lets -price be one number, for a job that has no output tokens.
	inputOnly bool

	mu        sync.Mutex
	spent     float64
	estimated bool // for some call, since the provider reported no usage

	month        time.Month // of the latest call
	spentEarlier float64    // before that month
}

func (f *costFlags) register(fs *flag.FlagSet) {
	fs.Func("price", "`IN,OUT`: the prices of a million input and output tokens, such as 0.15,0.60", f.setPrice)
	fs.Func("max-cost", "stop this run once it has cost this `amount`; needs -price", func(text string) (err error) {
		f.maxCost, err = parseAmount(text)
		f.capped = true
		return err
	})
}

func (f *costFlags) setPrice(text string) error {
	in, out, both := strings.Cut(text, ",")
	if !both && f.inputOnly {
		out = "0"
	}
	input, errIn := parseAmount(in)
	output, errOut := parseAmount(out)
	if errIn != nil || errOut != nil {
		return errors.New("want IN,OUT for a million tokens, with decimal points, such as 0.15,0.60")
	}
	f.price = &seawall.Price{Input: input, Output: output}
	return nil
}

func parseAmount(text string) (float64, error) {
	amount, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		return 0, errors.New("want a number with no currency sign, such as 2.50")
	}
	return amount, nil
}

func (f *costFlags) resolve() error {
	switch {
	case f.capped && f.price == nil:
		return errors.New("-max-cost needs -price IN,OUT")
	case f.capped && f.maxCost == 0:
		return errors.New("-max-cost 0 would send nothing: give an amount, or -dry-run")
	}
	return nil
}

// of returns the price of that many tokens.
func (f *costFlags) of(input, output int64) float64 {
	return (float64(input)*f.price.Input + float64(output)*f.price.Output) / 1e6
}

// options returns those that make a client price the models, and keep to the cap.
func (f *costFlags) options(models []string) []seawall.Option {
	if f.price == nil {
		return nil
	}
	prices := map[string]seawall.Price{}
	for _, model := range models {
		prices[model] = *f.price
	}
	options := []seawall.Option{seawall.WithPrices(prices), seawall.WithObserver(seawall.Observer{CallDone: f.add})}
	if f.capped {
		options = append(options, seawall.WithSpend(seawall.Spend{Limit: f.limit}))
	}
	return options
}

// limit returns the cap for this month. The client counts from zero in each month,
// but -max-cost is for the whole run.
func (f *costFlags) limit(context.Context, string) (float64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if month := time.Now().UTC().Month(); month != f.month {
		f.month = month
		f.spentEarlier = f.spent
	}
	return max(f.maxCost-f.spentEarlier, 0), nil
}

var errMaxCost = errors.New("the run has reached -max-cost")

// explain replaces the client's error for the cap, which speaks of tenants and months.
func (f *costFlags) explain(runErr error) error {
	if errors.Is(runErr, seawall.ErrSpendLimit) {
		return fmt.Errorf("%w %v", errMaxCost, f.maxCost)
	}
	return runErr
}

func (f *costFlags) add(_ context.Context, e seawall.CallEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spent += e.Cost
	f.estimated = f.estimated || e.CostEstimated
}

// meter returns a function that gives the cost so far, or nil if there is no price.
func (f *costFlags) meter() func() float64 {
	if f.price == nil {
		return nil
	}
	return func() float64 {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.spent
	}
}

func (f *costFlags) report(w io.Writer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.price == nil:
	case f.estimated:
		printf(w, "This run cost about %s; the provider did not report the tokens of every request.\n", job.Money(f.spent))
	default:
		printf(w, "This run cost %s.\n", job.Money(f.spent))
	}
}
