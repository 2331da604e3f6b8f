//go:build (!unix && !windows) || aix

package checkpoint

import (
	"errors"
	"os"
)

func lock(*os.File) (bool, error) { return false, errors.ErrUnsupported }
