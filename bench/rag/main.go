// Command rag measures package rag: its ranking on labelled sets and on Node's API
// pages, its floor on off-topic questions, its speed beside bleve and chromem-go,
// and its deadlines when the provider hangs. It prints Markdown, and fails if a
// target is missed. docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A row is one line of the report. Missed is set if the target was not met.
type row struct {
	measure, seawall, peer, target string
	missed                         bool
}

func main() {
	log.SetFlags(0)
	var (
		runs      = flag.String("run", "quality,options,floor,unchanged,keywords,vectors,hung", "comma-separated `names` of the measurements")
		data      = flag.String("data", "", "`folder` with a folder for each labelled set, holding corpus.jsonl and queries.jsonl")
		node      = flag.String("node", "", "`folder` of Node's API pages in Markdown")
		chinese   = flag.String("chinese", "", "`folder` of the Debian Reference and the Debian FAQ in simplified Chinese")
		passages  = flag.Int("passages", 100_000, "size of the index for keywords and vectors")
		questions = flag.Int("questions", 1000, "questions asked at once of the hung provider")
	)
	flag.Parse()
	if flag.NArg() > 0 || *passages < 100 || *questions < 1 {
		log.Fatal("give only flags, at least 100 passages and at least one question; see -help")
	}
	ctx := context.Background()
	fmt.Printf("%s, %s/%s, %d cores\n\n| Measure | seawall | Peer | Target |\n|---|--:|--:|---|\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	lacks := map[string]bool{
		"quality": *data == "", "options": *node == "", "unchanged": *node == "", "floor": *data == "" || *node == "" || *chinese == "",
	}
	missed := false
	for name := range strings.SplitSeq(*runs, ",") {
		if lacks[name] {
			log.Printf("%s: skipped, since a folder that it needs is not given; see -help", name)
			continue
		}
		var rows []row
		var err error
		switch name {
		case "quality":
			rows, err = quality(ctx, *data)
		case "options":
			rows, err = nodeOptions(ctx, *node)
		case "floor":
			rows, err = floor(ctx, *data, *node, *chinese)
		case "unchanged":
			rows, err = unchanged(ctx, *node)
		case "keywords":
			rows, err = keywordSpeed(ctx, *passages)
		case "vectors":
			rows, err = vectorSpeed(ctx, *passages)
		case "hung":
			rows, err = hung(ctx, *questions)
		default:
			err = errors.New("unknown name; see -help")
		}
		if err != nil {
			log.Fatalf("%s: %v", name, err)
		}
		for _, r := range rows {
			if r.missed {
				r.target += ", **missed**"
				missed = true
			}
			fmt.Printf("| %s | %s | %s | %s |\n", r.measure, r.seawall, r.peer, r.target)
		}
	}
	if missed {
		log.Fatal("a target was missed")
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
