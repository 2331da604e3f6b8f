package step

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestFinalSurvivesWrappingAndHidesNothing(t *testing.T) {
	err := fmt.Errorf("turn 2: %w", Final(io.EOF))
	if !IsFinal(err) || !errors.Is(err, io.EOF) || err.Error() != "turn 2: EOF" {
		t.Errorf("got %q, final: %v; want a final error that still is io.EOF", err, IsFinal(err))
	}
	if IsFinal(io.EOF) || IsFinal(nil) {
		t.Error("an unmarked error is final")
	}
	if Final(nil) != nil {
		t.Error("Final(nil) is an error")
	}
}
