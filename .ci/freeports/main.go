// Command freeports prints loopback ports that nothing is listening on.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
)

func main() {
	n := flag.Int("n", 1, "how many ports")
	flag.Parse()

	held := make([]net.Listener, *n) // until the end, so that the ports differ
	for i := range held {
		var err error
		if held[i], err = new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"); err != nil {
			log.Fatal(err)
		}
	}
	for _, l := range held {
		fmt.Println(l.Addr().(*net.TCPAddr).Port)
		l.Close()
	}
}
