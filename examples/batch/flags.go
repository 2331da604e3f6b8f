package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/seawall-go/seawall/internal/program"
)

// settings are the flags. Most are those of the seawall command, with the same code.
type settings struct {
	program.RunFlags
	program.ChatFlags
	in, out, baseURL string
	demo             bool
}

// parseFlags exits if the flags are wrong.
func parseFlags() *settings {
	s := new(settings)
	flag.StringVar(&s.in, "in", "", "`file` of prompts: JSON Lines, or .txt with one a line (default: sample questions)")
	flag.StringVar(&s.out, "out", "", "`file` of answers, in OpenAI's Batch format; the same command resumes it")
	flag.StringVar(&s.baseURL, "base-url", "", "`URL` of the API, such as https://api.openai.com/v1 (default OPENAI_BASE_URL); the key is OPENAI_API_KEY")
	flag.BoolVar(&s.demo, "demo", false, "answer -in from a simulated provider")
	s.RunFlags.Register(flag.CommandLine)
	s.ChatFlags.Register(flag.CommandLine)
	flag.Parse()
	if err := s.resolve(); err != nil {
		printf(os.Stderr, "%v; see -help\n", err)
		os.Exit(refused)
	}
	return s
}

func (s *settings) resolve() error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag: give files with -in and -out, and quote text that has spaces", flag.Arg(0))
	}
	samples := s.in == ""
	if samples && s.baseURL == "" && s.Model == "" {
		s.demo = true
	}
	switch {
	case samples != (s.out == ""):
		return errors.New("give both -in and -out")
	case s.demo && s.baseURL != "":
		return errors.New("-demo simulates the provider: drop it or -base-url")
	case samples && s.Shards > 0:
		return errors.New("-shard divides a file: give -in and -out too")
	}

	if s.demo {
		s.Model = cmp.Or(s.Model, "simulated")
		s.Timeout = cmp.Or(s.Timeout, time.Second)
	}
	if s.demo && samples {
		s.Concurrency = cmp.Or(s.Concurrency, 3)
	}
	if samples { // somebody is watching
		s.MaxPause = cmp.Or(s.MaxPause, 20*time.Second)
	}
	if err := cmp.Or(s.Resolve(), s.Check()); err != nil {
		return err
	}

	s.baseURL = cmp.Or(s.baseURL, os.Getenv("OPENAI_BASE_URL"))
	switch {
	case s.baseURL == "" && !s.demo:
		return errors.New("give -base-url, such as https://api.openai.com/v1, or -demo for simulated answers")
	case samples && s.Model == "":
		return errors.New("give -model too")
	}
	return nil
}
