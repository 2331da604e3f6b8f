package command

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/textfile"
	"github.com/seawall-go/seawall/limiter"
)

// endpointEntry is an element of the array in a file of endpoints.
type endpointEntry struct {
	Name     string            `json:"name"`
	BaseURL  string            `json:"base_url"`
	KeyEnv   string            `json:"key_env"`
	Headers  map[string]string `json:"headers"`
	Protocol string            `json:"protocol"`
	Models   map[string]string `json:"models"`
	Weight   int               `json:"weight"`
	Tier     int               `json:"tier"`
	Limit    int               `json:"limit"`
	RPM      int               `json:"rpm"`
	TPM      int               `json:"tpm"`
	Account  string            `json:"account"`
}

const endpointsAdvice = `write it as [{"base_url": "https://api.openai.com/v1", "key_env": "KEY_1"}, ...], where KEY_1 is an ` +
	"environment variable that holds the key; the other fields are name, headers, protocol, models, weight, tier, limit, rpm, tpm and account"

// readEndpoints reads a file of endpoints and, if withSecrets, their secrets from the environment.
func readEndpoints(path string, withSecrets bool) ([]seawall.Endpoint, error) {
	text, err := textfile.Read(path, maxSettingsFile)
	if err != nil {
		return nil, fmt.Errorf("-endpoints: %w", err)
	}
	var entries []endpointEntry
	if err := json.Unmarshal([]byte(text), &entries, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("-endpoints %s: %s; %s", path, describeJSONFault(text, err), endpointsAdvice)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("-endpoints %s: it has no endpoint; %s", path, endpointsAdvice)
	}
	endpoints := make([]seawall.Endpoint, len(entries))
	for i, entry := range entries {
		endpoints[i], err = entry.endpoint()
		if err == nil && withSecrets {
			err = entry.addSecrets(&endpoints[i])
		}
		if err != nil {
			return nil, fmt.Errorf("-endpoints %s: endpoint %d: %w", path, i+1, err)
		}
		if slices.ContainsFunc(entries[:i], entry.sameQuota) {
			endpoints[i].Quotas = nil // an account has its quota once
		}
	}
	return endpoints, nil
}

func (entry endpointEntry) sameQuota(other endpointEntry) bool {
	return entry.Account != "" && entry.Account == other.Account && entry.RPM == other.RPM && entry.TPM == other.TPM
}

// describeJSONFault says where the fault is. It quotes no value, which may be a secret.
func describeJSONFault(text string, err error) string {
	line := func(offset int64) int { return 1 + strings.Count(text[:min(int(offset), len(text))], "\n") }
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		if errors.Is(err, json.ErrUnknownName) {
			return fmt.Sprintf("line %d: there is no field %q, and no secret belongs in the file", line(semantic.ByteOffset), semantic.JSONPointer.LastToken())
		}
		return fmt.Sprintf("line %d: the value is of the wrong type", line(semantic.ByteOffset))
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("line %d: the JSON is broken", line(syntax.ByteOffset))
	}
	return "it is not JSON"
}

func (entry endpointEntry) endpoint() (seawall.Endpoint, error) {
	e := seawall.Endpoint{
		Name:    entry.Name,
		BaseURL: entry.BaseURL,
		Models:  entry.Models,
		Weight:  entry.Weight,
		Tier:    entry.Tier,
		Limit:   entry.Limit,
		Account: entry.Account,
	}
	address, err := url.Parse(entry.BaseURL)
	if err != nil || address.Host == "" {
		return e, errors.New(`give its address as "base_url", such as "https://api.openai.com/v1"`)
	}
	if address.User != nil || hasSecretParameter(address) {
		return e, errors.New(`"base_url" holds a secret; put it in an environment variable, and name that in "key_env" or "headers"`)
	}
	if min(entry.Weight, entry.Limit, entry.RPM, entry.TPM) < 0 {
		return e, errors.New("weight, limit, rpm and tpm cannot be negative")
	}
	if entry.RPM > 0 || entry.TPM > 0 {
		e.Quotas = []seawall.Quota{{Requests: limiter.PerMinute(entry.RPM), Tokens: limiter.PerMinute(entry.TPM)}}
	}
	e.Protocol, err = parseProtocol(entry.Protocol)
	return e, err
}

func hasSecretParameter(address *url.URL) bool {
	for name := range address.Query() {
		if secretName.MatchString(name) {
			return true
		}
	}
	return false
}

func (entry endpointEntry) addSecrets(e *seawall.Endpoint) error {
	if entry.KeyEnv != "" {
		key, err := keyFrom(entry.KeyEnv)
		if err != nil {
			return fmt.Errorf("key_env: %w", err)
		}
		e.APIKey = key
	}
	e.Header = http.Header{}
	for name, text := range entry.Headers {
		if err := setHeader(e.Header, name, text); err != nil {
			return fmt.Errorf("the header %w", err)
		}
	}
	return nil
}
