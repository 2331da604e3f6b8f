//go:build unix

package main

import (
	"syscall"
	"time"
)

// cpuTime returns the CPU time that this process has used, its garbage collector's
// included. Other work on the machine changes that less than it does the clock's time.
func cpuTime() time.Duration {
	var used syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &used); err != nil {
		panic(err) // only bad arguments fail
	}
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}
