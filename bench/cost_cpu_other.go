//go:build !unix

package main

import "time"

var processStart = time.Now()

// cpuTime returns the clock's time, which stands in for CPU time on this system.
func cpuTime() time.Duration { return time.Since(processStart) }
