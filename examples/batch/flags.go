package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/batchfile"
)

type settings struct {
	in, out, baseURL, redis string
	rpm, tpm                int
	timeout                 time.Duration
	demo                    bool
	job                     batchfile.Options
}

// parseFlags exits if the flags are wrong.
func parseFlags() *settings {
	s := new(settings)
	flag.StringVar(&s.in, "in", "", "`file` of prompts: JSON Lines, or .txt with one a line (default: sample questions)")
	flag.StringVar(&s.out, "out", "", "`file` of answers, in OpenAI's Batch format; the same command resumes it")
	flag.StringVar(&s.baseURL, "base-url", "", "`URL` of the API, such as https://api.openai.com/v1 (default OPENAI_BASE_URL); the key is OPENAI_API_KEY")
	flag.StringVar(&s.job.Model, "model", "", "`name` of the model, for rows that name none")
	flag.StringVar(&s.job.System, "system", "", "system `prompt`, for rows that have none")
	flag.IntVar(&s.job.MaxTokens, "max-tokens", 0, "limit on an answer, for rows that have none")
	flag.IntVar(&s.job.MaxCompletionTokens, "max-completion-tokens", 0, "-max-tokens under the name that OpenAI's reasoning models take")
	flag.IntVar(&s.job.Workers, "concurrency", 0, "requests at once (default 50)")
	flag.IntVar(&s.rpm, "rpm", 0, "requests a minute (default: no limit)")
	flag.IntVar(&s.tpm, "tpm", 0, "tokens a minute (default: no limit)")
	flag.DurationVar(&s.timeout, "timeout", 0, "longest wait for one reply (default 10m)")
	flag.DurationVar(&s.job.MaxPause, "max-pause", 0, "longest outage to wait out (default 12h, or 20s without -in)")
	flag.StringVar(&s.redis, "redis", "", "HOST:PORT or `URL` of a Redis, through which machines share -rpm and -tpm")
	flag.Func("shard", "do part `I/N` of the rows, such as 1/3; each part needs its own -out", s.setShard)
	flag.BoolVar(&s.demo, "demo", false, "answer -in from a simulated provider")
	flag.Parse()
	if err := s.resolve(); err != nil {
		printf(os.Stderr, "%v; see -help\n", err)
		os.Exit(refused)
	}
	return s
}

func (s *settings) setShard(value string) error {
	part, of, _ := strings.Cut(value, "/")
	i, errI := strconv.Atoi(part)
	n, errN := strconv.Atoi(of)
	if errI != nil || errN != nil || n < 1 || i < 0 || i > n {
		return errors.New("want I/N with I from 1 to N, such as 1/3")
	}
	s.job.Shard, s.job.Shards = i%n, n // so counting from 0 works too
	return nil
}

func (s *settings) resolve() error {
	s.demo = s.demo || s.in == "" && s.baseURL == "" && s.job.Model == ""
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag: give files with -in and -out, and quote text that has spaces", flag.Arg(0))
	case (s.in == "") != (s.out == ""):
		return errors.New("give both -in and -out")
	case s.demo && s.baseURL != "":
		return errors.New("-demo simulates the provider: drop it or -base-url")
	case min(s.job.Workers, s.rpm, s.tpm, s.job.MaxTokens, s.job.MaxCompletionTokens) < 0 || s.timeout < 0 || s.job.MaxPause < 0:
		return errors.New("-concurrency, -rpm, -tpm, -max-tokens, -timeout and -max-pause cannot be negative")
	case s.redis != "" && s.rpm == 0 && s.tpm == 0:
		return errors.New("-redis shares a quota: give -rpm or -tpm too")
	case s.in == "" && s.job.Shards > 0:
		return errors.New("-shard divides a file: give -in and -out too")
	}
	if s.redis != "" && !strings.Contains(s.redis, "://") {
		s.redis = "redis://" + s.redis
	}
	if s.demo {
		s.job.Model, s.timeout = cmp.Or(s.job.Model, "simulated"), cmp.Or(s.timeout, time.Second)
		if s.in == "" {
			s.job.Workers = cmp.Or(s.job.Workers, 3)
		}
	}
	if s.in == "" { // somebody is watching
		s.job.MaxPause = cmp.Or(s.job.MaxPause, 20*time.Second)
	}
	s.job.Workers, s.timeout = cmp.Or(s.job.Workers, 50), cmp.Or(s.timeout, 10*time.Minute)
	s.job.MaxPause = cmp.Or(s.job.MaxPause, 12*time.Hour)
	switch s.baseURL = cmp.Or(s.baseURL, os.Getenv("OPENAI_BASE_URL")); {
	case s.baseURL == "" && !s.demo:
		return errors.New("give -base-url, such as https://api.openai.com/v1, or -demo for simulated answers")
	case s.in == "" && s.job.Model == "":
		return errors.New("give -model too")
	}
	return nil
}
