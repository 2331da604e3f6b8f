// Command bench runs seawall beside its peers against a simulated provider on
// loopback and prints the results as Markdown. docs/benchmarks.md gives the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
)

// The tests share these flags.
var (
	scenarioFlag = flag.String("scenarios", "", "comma-separated `names`, or their first letters (default all)")
	clientFlag   = flag.String("clients", "", "comma-separated `names` out of bare, go-openai, openai-go, failsafe, seawall (default all)")
	seedsFlag    = flag.Int("seeds", 3, "number of seeds; figures are their medians")
	firstFlag    = flag.Uint64("seed", 1, "first seed")
	chartFlag    = flag.String("chart", "", "draw the avalanche to this SVG `file`")
	providerFlag = flag.String("provider", "", "serve as the named provider until standard input closes; the benchmark starts this itself")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	if *providerFlag != "" {
		return serveProvider(*providerFlag)
	}
	if flag.NArg() > 0 || *seedsFlag < 1 {
		return errors.New("give only flags, and at least one seed; see -help")
	}
	chosen, err := choose(scenarios, *scenarioFlag, func(s scenario) string { return s.name })
	if err != nil {
		return err
	}
	clients, err := choose(contenders, *clientFlag, func(c contender) string { return c.name })
	if err != nil {
		return err
	}
	if *chartFlag != "" && !slices.ContainsFunc(chosen, func(s scenario) bool { return s.chart != "" }) {
		return errors.New("-chart needs an avalanche among -scenarios")
	}

	var tables []table
	for _, s := range chosen {
		if s.needs != "" && os.Getenv(s.needs) == "" {
			log.Printf("%s: skipped, since %s is not set", s.name, s.needs)
			continue
		}
		t, err := s.tabulate(s.field(clients), *firstFlag, *seedsFlag, func(t trial) (result, error) {
			log.Printf("%s: %s, seed %d", s.name, t.name, t.seed)
			return s.run(t)
		})
		if err != nil {
			return err
		}
		tables = append(tables, t)
	}
	fmt.Printf("%s, %s/%s, %d cores, medians of %d seeds\n\n%s",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), *seedsFlag, markdown(tables))
	if *chartFlag != "" {
		return os.WriteFile(*chartFlag, []byte(chart(tables)), 0o644) //nolint:gosec // a public picture
	}
	return nil
}

// choose returns the items whose names start with an entry of list, or all.
func choose[T any](items []T, list string, name func(T) string) ([]T, error) {
	var names []string
	for _, item := range items {
		names = append(names, name(item))
	}
	wanted := map[string]bool{}
	for entry := range strings.SplitSeq(list, ",") {
		found := false
		for _, n := range names {
			if strings.HasPrefix(n, strings.TrimSpace(entry)) {
				wanted[n], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("unknown name %q; choose from %s", entry, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted[name(item)] }), nil
}
