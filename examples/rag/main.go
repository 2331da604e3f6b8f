// Command rag serves answers from documents over HTTP, always within 12 seconds,
// and a page to ask on.
//
//	go run ./examples/rag                    # a demo: no key, no server
//	go run ./examples/rag -fault slow-model  # watch it degrade
//	go run ./examples/rag -docs FOLDER -base-url URL -model NAME
//
// The key comes from OPENAI_API_KEY. See docs/rag.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/rag"
)

const defaultMinMatch = 0.3

type settings struct {
	addr, docs, baseURL, model, embedModel, index, postgres, fault string
	rewriteModel, rerankModel                                      string
	rpm                                                            int
	minMatch                                                       float64
	resplit                                                        bool
}

func main() {
	var s settings
	flag.StringVar(&s.addr, "addr", "127.0.0.1:8080", "`address` to listen on")
	flag.StringVar(&s.docs, "docs", "", "`folder` of .md, .mdx, .html and .txt files, or a file of JSON Lines (default: what is stored, or else a shop's FAQ)")
	flag.StringVar(&s.baseURL, "base-url", "", "`URL` of an OpenAI-compatible API (default: a simulated one)")
	flag.StringVar(&s.model, "model", "", "`name` of the chat model")
	flag.StringVar(&s.embedModel, "embed-model", "", "`name` of an embedding model (default: search by keywords alone)")
	flag.StringVar(&s.rewriteModel, "rewrite-model", "", "`name` of a fast chat model to make follow-ups whole (default: add the earlier questions' words)")
	flag.StringVar(&s.rerankModel, "rerank-model", "", "`name` of a reranking model")
	flag.Float64Var(&s.minMatch, "min-match", defaultMinMatch, "how much of a question the best passage must match, from 0 to 1")
	flag.BoolVar(&s.resplit, "resplit", false, "upgrade an index of version 1, and split and embed its documents again")
	flag.StringVar(&s.index, "index", "", "`file` to keep the index in; it is made to match -docs")
	flag.StringVar(&s.postgres, "postgres", "", "`URL` of a database to keep the index in; it is made to match -docs")
	flag.StringVar(&s.fault, "fault", "", "`name` of a fault to simulate: "+faultNames())
	flag.IntVar(&s.rpm, "rpm", 1200, "questions a minute from one client address")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("%q is not a flag; give documents with -docs", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, s, log.New(os.Stdout, "", 0)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, s settings, out *log.Logger) error {
	fault, known := faults[s.fault]
	switch {
	case s.fault != "" && !known:
		return fmt.Errorf("-fault %q is unknown; choose from %s", s.fault, faultNames())
	case s.fault != "" && s.baseURL != "":
		return errors.New("-fault needs the simulated provider; leave out -base-url")
	case s.baseURL != "" && s.model == "":
		return errors.New("-base-url needs -model, the name of the chat model")
	case s.baseURL == "" && s.rewriteModel+s.rerankModel != "":
		return errors.New("-rewrite-model and -rerank-model need a real provider; give -base-url")
	case s.index != "" && s.postgres != "":
		return errors.New("-index and -postgres are two places for one index; give one")
	}
	// A port that is taken should show before any embedding is paid for.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.addr)
	if err != nil {
		return fmt.Errorf("%w; choose another with -addr", err)
	}
	defer listener.Close()

	key := os.Getenv("OPENAI_API_KEY")
	startFault := func() {}
	if s.baseURL == "" {
		provider := simulate()
		defer provider.Close()
		key = ""
		s.baseURL = provider.URL
		s.model = simulatedChat
		// Under a real model's name, made-up vectors would later pass for real ones.
		if s.embedModel != "" || fault.Model == simulatedEmbed {
			s.embedModel = simulatedEmbed
		}
		startFault = func() { provider.SetFaults(fault.Fault) }
		out.Print("The provider is SIMULATED: it only quotes the best source. For a real one, give -base-url and -model.")
	}
	client, err := seawall.New(seawall.WithBaseURL(s.baseURL), seawall.WithAPIKey(key), seawall.WithModel(s.model))
	if err != nil {
		return err
	}
	defer client.Close()

	store, closeStore, err := openStore(ctx, s, client)
	if err != nil {
		return err
	}
	defer closeStore()
	if err := fill(ctx, store, s, out); err != nil {
		return err
	}
	startFault()
	if known {
		out.Printf("Fault %s: %s.", s.fault, fault.effect)
	}
	pipeline, err := rag.New(cmp.Or[rag.Retriever](fault.retriever, store), client, s.options(client))
	if err != nil {
		return err
	}
	handler, err := routes(pipeline, s.rpm, out)
	if err != nil {
		return err
	}
	out.Printf("Listening on http://%[1]s\nOpen that in a browser, or try:\n\n  curl -X POST \"http://%[1]s/rag/query?question=How+do+I+return+an+item\"\n\n", listener.Addr())
	return serve(ctx, listener, handler)
}

func (s settings) options(client *seawall.Client) rag.Options {
	o := rag.Options{Rewrite: rag.Rewrite{History: true}, MinMatch: s.minMatch}
	if s.rewriteModel != "" {
		o.Rewrite.Chatter = fallback.Model(client, s.rewriteModel)
	}
	if s.rerankModel != "" {
		o.Rerank = rag.Rerank{Reranker: client, Model: s.rerankModel}
	}
	return o
}

// serve runs until ctx ends, then lets the questions in flight finish.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.WriteTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}
