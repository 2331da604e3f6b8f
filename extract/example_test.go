package extract_test

import (
	"context"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/extract"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleChat() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Text: `{"seller":"Acme"}`}, seawalltest.Reply{Text: `{"seller":"Acme","cents":1250,"note":null}`})
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()
	ctx := context.Background()

	type invoice struct {
		Seller string `json:"seller"`
		Cents  int    `json:"cents" jsonschema:"the total, with tax"`
		Note   string `json:"note,omitempty"`
	}
	req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User("Read this invoice: Acme, $12.50")}}
	got, resp, err := extract.Chat[invoice](ctx, client, req, extract.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(got.Seller, got.Cents, resp.Meta.Attempts)
	// Output: Acme 1250 2
}

func ExampleSchema() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	provider.Script(seawalltest.Reply{Text: "```json\n{\"mood\":\"glad\"}\n```"})
	client, _ := seawall.New(seawall.WithBaseURL(provider.URL), seawall.WithModel("test-model"))
	defer client.Close()

	schema := []byte(`{"type":"object","properties":{"mood":{"enum":["glad","sad"]}},"required":["mood"]}`)
	checked, err := extract.Schema(client, schema, extract.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	resp, err := checked.Chat(context.Background(), seawall.ChatRequest{Messages: []seawall.Message{seawall.User("What a day!")}})
	fmt.Println(resp.Text(), err)
	// Output: {"mood":"glad"} <nil>
}
