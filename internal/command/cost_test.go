package command_test

import (
	"strings"
	"testing"

	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

func TestMaxCostStopsARunThatThenResumes(t *testing.T) {
	// At these prices, a row costs 0.01.
	const flags = " -price 500,1000 -max-tokens 8"
	d := newDesk(t, seawalltest.Options{Answer: func(seawalltest.Request) seawalltest.Reply {
		return seawalltest.Reply{Body: `{"choices":[{"message":{"content":"Yes."},"finish_reason":"stop"}],"usage":{"prompt_tokens":4,"completion_tokens":8}}`}
	}})
	d.write("in.csv", tickets(300))
	said := d.run(classify+flags+" -max-cost 0.5", program.Stopped, "0 failed", "Stopped at -max-cost")
	if strings.Contains(said, "tenant") {
		t.Errorf("it speaks of the client's cap: %s", said)
	}
	paid := d.requests()
	if paid < 45 || paid > 51 || d.column("out.csv", "answer")[0] != "Yes." {
		t.Errorf("%d rows were paid for under a cap of 50", paid)
	}
	d.run(classify+flags+" -limit 100", program.AllDone)
	d.run(classify+flags, program.AllDone, "This run cost 2.00.")
	if d.requests() != 300 {
		t.Errorf("%d requests", d.requests())
	}
}

func TestMaxCostStopsEmbeddings(t *testing.T) {
	d := newDesk(t, seawalltest.Options{CountTokens: func(texts string) int { return 2 * strings.Count(texts, "问") }})
	d.write("in.csv", tickets(2000))
	d.run(embed+" -price 1000 -max-cost 1", program.Stopped, "0 failed", "Stopped at -max-cost")
	if n := len(d.vectors("out.jsonl")); n == 0 || n > 600 {
		t.Errorf("%d texts of 2 tokens were embedded under a cap of 1000", n)
	}
}
