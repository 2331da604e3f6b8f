package command_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/seawalltest"
)

const embed = "embed -in in.csv -out out.jsonl -model m -column body"

// vectors returns those of an output by id, which must be there once.
func (d *desk) vectors(path string) map[string][]float32 {
	d.Helper()
	vectors := map[string][]float32{}
	for line := range strings.Lines(d.read(path)) {
		var row struct {
			ID        string
			Embedding []float32
		}
		d.must(json.Unmarshal([]byte(line), &row))
		if vectors[row.ID] != nil {
			d.Fatalf("row %s is there twice", row.ID)
		}
		vectors[row.ID] = row.Embedding
	}
	return vectors
}

func TestEmbedGivesEachRowItsOwnVector(t *testing.T) {
	var refuse atomic.Bool
	refuse.Store(true)
	d := newDesk(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if refuse.Load() && slices.Contains(r.Input, "问123") {
			return seawalltest.Reply{Status: http.StatusBadRequest}
		}
		return seawalltest.Reply{}
	}})
	d.write("in.csv", tickets(450))
	d.run(embed, program.SomeFailed, `Row "123" failed`, "449 of 450 rows done")
	if d.requests() != 5+10+10 || !strings.Contains(d.read("out.errors.jsonl"), `"id":"123"`) {
		t.Errorf("%d requests, with the failures %s", d.requests(), d.read("out.errors.jsonl"))
	}
	refuse.Store(false)
	d.run(embed, program.AllDone, "(1 in this run)")

	client, err := seawall.New()
	d.must(err)
	defer client.Close()
	want, err := client.Embed(t.Context(), seawall.EmbedRequest{Model: "m", Input: d.column("in.csv", "body")})
	d.must(err)
	got := d.vectors("out.jsonl")
	for i, id := range d.column("in.csv", "id") {
		if !slices.Equal(got[id], want.Vectors[i]) {
			t.Fatalf("row %s has %v, want %v", id, got[id], want.Vectors[i])
		}
	}

	d.refused(embed+" -model other", "have changed")
	d.refused(embed+" -dimensions 8", "have changed")
	d.refused("batch -in in.csv -out out.jsonl -model m -template {{.body}}", "not written by a seawall batch of this kind")
}

func TestEmbedFindsTheSizeThatAProviderTakes(t *testing.T) {
	d := newDesk(t, seawalltest.Options{Answer: func(r seawalltest.Request) seawalltest.Reply {
		if len(r.Input) > 32 {
			return seawalltest.Reply{Status: http.StatusRequestEntityTooLarge}
		}
		return seawalltest.Reply{}
	}})
	d.write("in.csv", tickets(200))
	d.run(embed, program.AllDone)
	before := d.requests()
	d.run(embed+" -out sized.jsonl -batch-size 32", program.AllDone)
	if len(d.vectors("out.jsonl")) != 200 || d.requests()-before != 7 {
		t.Errorf("%d requests, and then %d", before, d.requests()-before)
	}
}

func TestEmbedRefusals(t *testing.T) {
	d := newDesk(t, seawalltest.Options{})
	d.write("in.csv", tickets(1))
	d.write("in.jsonl", `{"text": "a"}`)
	for flags, words := range map[string]string{
		"-column text":                            `the columns are "id", "body"`,
		"-column=":                                "with -column",
		"-column= -in in.jsonl":                   "with -column",
		"-template {{.body}}":                     "not both",
		"-out vectors.xlsx":                       ".jsonl",
		"-in in.jsonl -out in.jsonl -column text": "is the input",
		"-model=":                                 "give -model",
	} {
		d.refused(embed+" "+flags, words)
	}
}
