//go:build (!unix && !windows) || aix

package batchfile

import (
	"errors"
	"os"
)

func lock(*os.File) (bool, error) { return false, errors.ErrUnsupported }
