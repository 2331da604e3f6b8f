package atomicfile_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/seawall-go/seawall/internal/atomicfile"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want checks the file's content, and how many files its folder has.
func want(t *testing.T, path, content string, files int) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	if string(got) != content || len(entries) != files {
		t.Errorf("got %q among %v, want %q among %d files", got, entries, content, files)
	}
}

func TestOldContentStaysUntilTheNewIsWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	must(t, atomicfile.Replace(path, 0o600, text("old")))

	broken := errors.New("broken")
	err := atomicfile.Replace(path, 0o600, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		want(t, path, "old", 2)
		return errors.Join(err, broken)
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	want(t, path, "old", 1)

	must(t, atomicfile.Replace(path, 0o600, text("new")))
	want(t, path, "new", 1)
}

func TestModesAndLinksAreKept(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix modes and links")
	}
	path := filepath.Join(t.TempDir(), "f")
	wantMode := func(mode os.FileMode) {
		t.Helper()
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != mode {
			t.Errorf("the mode is %v, want %v", info.Mode(), mode)
		}
	}
	must(t, atomicfile.Replace(path, 0o600, text("old")))
	wantMode(0o600)

	must(t, os.Chmod(path, 0o666)) //nolint:gosec // more than the umask allows
	must(t, os.Symlink(path, path+".link"))
	must(t, atomicfile.Replace(path+".link", 0o600, text("new")))
	want(t, path, "new", 2)
	wantMode(0o666)
}

func TestRemoveLeftoversTakesOnlyTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	var leftover string
	must(t, atomicfile.Replace(path, 0o600, func(io.Writer) error {
		entries, err := os.ReadDir(dir)
		leftover = entries[0].Name()
		return err
	}))
	for _, name := range []string{leftover, ".f.notes.tmp"} {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	atomicfile.RemoveLeftovers(path)
	want(t, filepath.Join(dir, ".f.notes.tmp"), "", 2)
}
