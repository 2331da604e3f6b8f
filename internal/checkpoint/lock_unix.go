//go:build unix && !aix

package checkpoint

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lock reports whether it got a lock on f, which lasts until f is closed or the
// process dies.
func lock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}
