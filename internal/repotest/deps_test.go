package repotest_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// goTool runs the go command in the module's root, and returns what it printed.
func goTool(t *testing.T, env []string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...) //nolint:gosec // the tests' own arguments
	cmd.Dir, cmd.Env = root, append(os.Environ(), env...)
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return problems.String(), err
	}
	return string(out), nil
}

func TestCoreCompilesInOnlyFiveLibraries(t *testing.T) {
	allowed := []string{
		"github.com/seawall-go/seawall",
		"github.com/cenkalti/backoff/v4",
		"github.com/go-json-experiment/json",
		"github.com/sony/gobreaker/v2",
		"golang.org/x/sync",
		"golang.org/x/time",
	}
	for _, system := range []string{"linux", "windows", "darwin"} {
		out, err := goTool(t, []string{"GOOS=" + system, "GOARCH=amd64"},
			"list", "-deps", "-f", "{{with .Module}}{{.Path}} {{$.ImportPath}}{{end}}", ".", "./limiter", "./fallback")
		if err != nil || !strings.Contains(out, "gobreaker") {
			t.Fatalf("go list: %v\n%s", err, out)
		}
		for line := range strings.Lines(out) {
			if module, pkg, _ := strings.Cut(strings.TrimSpace(line), " "); !slices.Contains(allowed, module) {
				t.Errorf("on %s the core packages compile in %s", system, pkg)
			}
		}
	}
}
