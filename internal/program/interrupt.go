package program

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// OnInterrupt calls stop at the first Ctrl-C or SIGTERM, and abandon at the second.
// A third ends the process at once. The watch lasts as long as the process.
func OnInterrupt(stop, abandon func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		fmt.Fprint(os.Stderr, "\nLetting the calls in flight finish. Press Ctrl-C again to exit at once.\n")
		<-signals
		fmt.Fprint(os.Stderr, "\nRun the same command again to resume.\n")
		abandon()
		<-signals
		os.Exit(Interrupted)
	}()
}
