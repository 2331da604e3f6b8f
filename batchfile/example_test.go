package batchfile_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/batchfile"
	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleRun() {
	provider := seawalltest.NewServer(seawalltest.Options{})
	defer provider.Close()
	client, err := seawall.New(seawall.WithBaseURL(provider.URL))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = client.Close() }()
	dir, err := os.MkdirTemp("", "batch")
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ctx := context.Background()
	in := "testdata/prompts.txt"
	out := filepath.Join(dir, "answers.jsonl")

	for range 2 { // the second run finds nothing left to do
		s, err := batchfile.Run(ctx, client, in, out, batchfile.Options{Model: "test-model"})
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%d done, %d of them earlier, %d failed\n", s.Done, s.Resumed, s.Failed)
	}
	// Output:
	// 3 done, 0 of them earlier, 0 failed
	// 3 done, 3 of them earlier, 0 failed
}
