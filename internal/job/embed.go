package job

import (
	"context"
	"net/http"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/checkpoint"
)

// Embed returns the task of embedding each row's text, up to groupSize in a request.
// The request gives all but the Input.
func Embed(client *seawall.Client, request seawall.EmbedRequest, groupSize int) Task[string] {
	call := func(ctx context.Context, texts []string) (Outcome, error) {
		req := request
		req.Input = texts
		resp, err := client.Embed(ctx, req)
		if err != nil {
			return Outcome{}, err
		}
		outcome := Outcome{Usage: resp.Usage, Records: make([]checkpoint.Record, len(texts))}
		for i, vector := range resp.Vectors {
			outcome.Records[i] = checkpoint.Record{Status: http.StatusOK, Body: encode(vector)}
		}
		return outcome, nil
	}
	return Task[string]{Call: call, GroupSize: groupSize, Client: client}
}
