// Package atomicfile replaces a file so that a reader, or the next run after a
// crash, finds either all of the old content or all of the new. It writes a
// temporary file in the same folder, syncs it, and renames it over the old one.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A temporary file is named ".NAME.RANDOM.tmp".
const (
	randomLength = 12
	tempSuffix   = ".tmp"
)

// Replace makes what write writes the content of the file at path. If write or
// anything else fails, the file is left as it was. The writer is buffered.
//
// A file that exists keeps its mode, and a new one gets perm, less the umask. If
// path is a symbolic link, the file that it points to is replaced.
func Replace(path string, perm fs.FileMode, write func(io.Writer) error) error {
	path = resolve(path)
	old, err := os.Stat(path)
	exists := err == nil
	if exists {
		perm = old.Mode().Perm()
	}

	name := tempPrefix(path) + rand.Text()[:randomLength] + tempSuffix
	temp, err := os.OpenFile(filepath.Join(filepath.Dir(path), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if exists {
		// This undoes the umask. It fails on file systems that have no modes.
		_ = temp.Chmod(perm)
	}

	err = errors.Join(fill(temp, write), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	SyncFolder(path)
	return nil
}

func fill(f *os.File, write func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 64<<10)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Sync()
}

// SyncFolder makes the name of the file at path survive a power cut, on systems
// that can sync a folder.
func SyncFolder(path string) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return
	}
	_ = dir.Sync()
	_ = dir.Close()
}

// RemoveLeftovers removes, as far as it can, the temporary files that killed
// processes left for path. The caller must know that no Replace of path is running.
func RemoveLeftovers(path string) {
	path = resolve(path)
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), tempPrefix(path))
		if ours && len(rest) == randomLength+len(tempSuffix) && strings.HasSuffix(rest, tempSuffix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func tempPrefix(path string) string { return "." + filepath.Base(path) + "." }

func resolve(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return target
}
