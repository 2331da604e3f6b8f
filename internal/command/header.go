package command

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
)

// No error here quotes a header's value or a variable's name, since a user may have
// put the secret itself in either place.

var (
	// secretName matches the names of headers that hold credentials.
	secretName = regexp.MustCompile(`(?i)auth|key|token|secret|password|cookie`)
	variable   = regexp.MustCompile(`\$\w+|\$\{\w+\}`)
	// headerFlag is "NAME: TEXT" or "NAME=TEXT".
	headerFlag = regexp.MustCompile(`^\s*([\w-]+)\s*([:=])\s*(.*?)\s*$`)
)

// parseHeaders reads the values of -header.
func parseHeaders(flags []string) (http.Header, error) {
	header := http.Header{}
	for _, text := range flags {
		m := headerFlag.FindStringSubmatch(text)
		if m == nil {
			return nil, errors.New("-header: want NAME=VARIABLE or 'NAME: TEXT', as in api-key=AZURE_OPENAI_API_KEY")
		}
		name := m[1]
		value := m[3]
		if m[2] == "=" && !variable.MatchString(value) {
			value = "${" + value + "}"
			if variable.FindString(value) != value {
				return nil, fmt.Errorf("-header %s: after = comes the name of an environment variable; write plain text as '%[1]s: TEXT'", name)
			}
		}
		if err := setHeader(header, name, value); err != nil {
			return nil, fmt.Errorf("-header %w", err)
		}
	}
	return header, nil
}

// setHeader sets a header to text, with each $VARIABLE replaced from the environment.
// A credential must come from there: arguments show in ps and in the shell's history,
// and a file of endpoints gets shared.
func setHeader(header http.Header, name, text string) error {
	if secretName.MatchString(name) && !variable.MatchString(text) {
		return fmt.Errorf("%s: this is a secret, so put it in an environment variable, and write '%[1]s: $VARIABLE' in single quotes", name)
	}
	unset := false
	value := variable.ReplaceAllStringFunc(text, func(reference string) string {
		value := strings.TrimSpace(os.ExpandEnv(reference))
		unset = unset || value == ""
		return value
	})
	if unset {
		return fmt.Errorf("%s: the environment variable that it names is empty or not set; set it, and give its name and not its value", name)
	}
	header.Set(name, value)
	return nil
}

// carriesKey reports whether header has a provider's key, so that no other is needed.
func carriesKey(header http.Header) bool {
	for _, name := range []string{"Authorization", "Api-Key", "X-Api-Key", "X-Goog-Api-Key"} {
		if header.Get(name) != "" {
			return true
		}
	}
	return false
}
