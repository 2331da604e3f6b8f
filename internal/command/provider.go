package command

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/job"
	"github.com/seawall-go/seawall/internal/program"
	"github.com/seawall-go/seawall/limiter"
)

// protocols are by their names in -protocol and in a file of endpoints.
var protocols = map[string]seawall.Protocol{
	"":          seawall.OpenAIChat,
	"chat":      seawall.OpenAIChat,
	"openai":    seawall.OpenAIChat,
	"responses": seawall.OpenAIResponses,
	"anthropic": seawall.AnthropicMessages,
	"messages":  seawall.AnthropicMessages,
}

func parseProtocol(name string) (seawall.Protocol, error) {
	protocol, ok := protocols[strings.ToLower(name)]
	if !ok {
		return 0, fmt.Errorf("there is no protocol %q; give chat, responses or anthropic", name)
	}
	return protocol, nil
}

// providerFlags say where requests go.
type providerFlags struct {
	baseURL, protocol, keyEnv, endpointsPath string
	headers                                  []string
	demo                                     bool

	// endpoints are those of the file, or else the one that the other flags describe.
	endpoints []seawall.Endpoint
}

func (f *providerFlags) register(fs *flag.FlagSet) {
	fs.StringVar(&f.baseURL, "base-url", "", "`URL` of the API, such as https://api.openai.com/v1 (default OPENAI_BASE_URL)")
	fs.StringVar(&f.protocol, "protocol", "", "`name` of the API's protocol: chat (the default), responses, or anthropic, which reads ANTHROPIC_* variables")
	fs.StringVar(&f.keyEnv, "key-env", "", "`name` of the environment variable that holds the key (default OPENAI_API_KEY)")
	fs.StringVar(&f.endpointsPath, "endpoints", "", "JSON `file` with several keys or deployments to share the rows")
	fs.BoolVar(&f.demo, "demo", false, "use a simulated provider: no key, no cost")
	// A fault is reported later, since package flag would print the value with it.
	fs.Func("header", "a `header` for every request: NAME=VARIABLE, from the environment, or 'NAME: TEXT'; may be repeated", func(text string) error {
		f.headers = append(f.headers, text)
		return nil
	})
}

// resolve finds the endpoints. Unless they will be used, they need no address or secrets.
func (f *providerFlags) resolve(used bool) error {
	protocol, err := parseProtocol(f.protocol)
	switch {
	case err != nil:
		return fmt.Errorf("-protocol: %w", err)
	case f.demo && (f.baseURL != "" || f.endpointsPath != ""):
		return errors.New("-demo simulates the provider: drop it, or -base-url and -endpoints")
	case f.demo:
		return nil
	case f.endpointsPath != "" && (f.baseURL != "" || f.protocol != "" || f.keyEnv != "" || f.headers != nil):
		return errors.New("with -endpoints, each endpoint has its own address, protocol, key and headers: put those in the file")
	case f.endpointsPath != "":
		f.endpoints, err = readEndpoints(f.endpointsPath, used)
		return err
	case !used:
		return nil
	}

	vendor := "OPENAI"
	example := "https://api.openai.com/v1"
	if protocol == seawall.AnthropicMessages {
		vendor = "ANTHROPIC"
		example = "https://api.anthropic.com/v1"
	}
	endpoint := seawall.Endpoint{BaseURL: cmp.Or(f.baseURL, baseURLFrom(vendor)), Protocol: protocol}
	if endpoint.BaseURL == "" {
		return fmt.Errorf("give -base-url or set %s_BASE_URL, such as to %s; or give -demo for simulated answers", vendor, example)
	}
	endpoint.Header, err = parseHeaders(f.headers)
	if err != nil {
		return err
	}
	switch {
	case f.keyEnv != "":
		endpoint.APIKey, err = keyFrom(f.keyEnv)
		if err != nil {
			return fmt.Errorf("-key-env: %w", err)
		}
	case !carriesKey(endpoint.Header): // or another provider's key would go with it
		f.keyEnv = vendor + "_API_KEY"
		endpoint.APIKey = os.Getenv(f.keyEnv)
	}
	f.endpoints = []seawall.Endpoint{endpoint}
	return nil
}

// baseURLFrom reads a vendor's variable. Anthropic's SDKs add /v1 to theirs, so it is
// usually set without.
func baseURLFrom(vendor string) string {
	base := os.Getenv(vendor + "_BASE_URL")
	if vendor != "ANTHROPIC" || base == "" {
		return base
	}
	return strings.TrimSuffix(strings.TrimRight(base, "/"), "/v1") + "/v1"
}

func keyFrom(variable string) (string, error) {
	key := os.Getenv(variable)
	if key == "" {
		// The name is not shown, since it may be the key itself.
		return "", errors.New("the environment variable that it names is empty or not set; set it, and give its name and not its value")
	}
	return key, nil
}

func (f *providerFlags) options() []seawall.Option {
	if f.endpointsPath != "" {
		return []seawall.Option{seawall.WithEndpoints(f.endpoints...)}
	}
	return optionsFor(f.endpoints[0])
}

// optionsFor returns the options of a client that has only that address and key.
func optionsFor(e seawall.Endpoint) []seawall.Option {
	options := []seawall.Option{seawall.WithBaseURL(e.BaseURL), seawall.WithAPIKey(e.APIKey), seawall.WithProtocol(e.Protocol)}
	for name := range e.Header {
		options = append(options, seawall.WithHeader(name, e.Header.Get(name)))
	}
	return options
}

func (f *providerFlags) keyAdvice() string {
	switch {
	case f.endpointsPath != "":
		return "The keys come from the environment variables that " + f.endpointsPath + " names; seawall check -endpoints tries each."
	case f.keyEnv == "":
		return "The key comes from the environment variable that -header names."
	}
	return "The key comes from the environment variable " + f.keyEnv + "."
}

// concurrency returns the default for -concurrency with a file of endpoints: what
// they take together. It is zero without one.
func (f *providerFlags) concurrency() (n int) {
	if f.endpointsPath == "" {
		return 0
	}
	for _, e := range f.endpoints {
		n += cmp.Or(e.Limit, program.DefaultConcurrency)
	}
	return n
}

// quota returns the sum of the accounts' limits. If one account has none, so has the sum.
func (f *providerFlags) quota() job.Quota {
	accounts := map[string]seawall.Quota{}
	for i, e := range f.endpoints {
		account := cmp.Or(e.Account, fmt.Sprint("\x00", i))
		if len(e.Quotas) > 0 {
			accounts[account] = e.Quotas[0]
		} else if _, known := accounts[account]; !known {
			accounts[account] = seawall.Quota{}
		}
	}
	sum := func(rate func(seawall.Quota) limiter.Rate) (total float64) {
		for _, q := range accounts {
			if rate(q).N == 0 {
				return 0
			}
			total += float64(rate(q).N)
		}
		return total
	}
	return job.Quota{
		Requests: sum(func(q seawall.Quota) limiter.Rate { return q.Requests }),
		Tokens:   sum(func(q seawall.Quota) limiter.Rate { return q.Tokens }),
	}
}
