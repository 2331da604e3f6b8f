package step

import "errors"

// Final marks err as the end of its call: no chain starts another step after
// it, and no batch runs the row again. It is for a failure that follows a side
// effect, such as a tool that has run, which a second try would repeat.
//
// The result has err's text and wraps it. Final(nil) is nil.
func Final(err error) error {
	if err == nil || IsFinal(err) {
		return err
	}
	return &finalError{err}
}

// IsFinal reports whether err, or an error that it wraps, came from [Final].
func IsFinal(err error) bool {
	var final *finalError
	return errors.As(err, &final)
}

type finalError struct{ err error }

func (e *finalError) Error() string { return e.err.Error() }

func (e *finalError) Unwrap() error { return e.err }
