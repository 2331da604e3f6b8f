package checkpoint

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/seawall-go/seawall/internal/atomicfile"
)

// journal is a file that grows by whole lines. Each is handed to the system at
// once, so that killing the process loses none.
type journal struct {
	file  *os.File
	dirty atomic.Bool

	mu   sync.Mutex
	size int64
}

func checkRegular(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a folder, a pipe or a device; choose a file for the output, since it is read back to resume", path)
	}
	return nil
}

func openJournal(path string) (*journal, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666) //nolint:gosec // the umask decides, as for a shell's >
	if err != nil {
		return nil, fmt.Errorf("%w; choose an output in a folder that exists and can be written to", err)
	}
	atomicfile.SyncFolder(path)
	return &journal{file: f}, nil
}

// resume prepares to write after the first size bytes, the last of which may have
// lost its newline to an editor or a crash.
func (j *journal) resume(size int64) error {
	if err := j.cut(size); err != nil || size == 0 {
		return err
	}
	var last [1]byte
	if _, err := j.file.ReadAt(last[:], size-1); err != nil || last[0] == '\n' {
		return err
	}
	return j.write([]byte("\n"))
}

// cut drops whatever follows the first size bytes.
func (j *journal) cut(size int64) error {
	j.size = size
	if info, err := j.file.Stat(); err != nil || info.Size() <= size {
		return err
	}
	return os.Truncate(j.file.Name(), size) // Windows cannot, through a file opened to append
}

func (j *journal) write(line []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, err := j.file.Write(line); err != nil {
		_ = j.cut(j.size) // or else the next run does
		return diskError(err)
	}
	j.size += int64(len(line))
	j.dirty.Store(true)
	return nil
}

func (j *journal) sync() error {
	if !j.dirty.Swap(false) {
		return nil
	}
	if err := j.file.Sync(); err != nil {
		return diskError(err)
	}
	return nil
}

func diskError(err error) error {
	return fmt.Errorf("%w; if the disk is full, free some space, and then resume", err)
}

// intact notices what the lock cannot prevent, such as an editor that saves the
// file, after which answers would go nowhere.
func (j *journal) intact() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	held, err := j.file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(j.file.Name())
	if err != nil || !os.SameFile(held, named) || held.Size() != j.size {
		return fmt.Errorf("%s was moved, deleted or changed during the run; put it back, and then resume", j.file.Name())
	}
	return nil
}
