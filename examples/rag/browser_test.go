package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

// A browser is headless Chromium, driven by the DevTools protocol over two pipes.
type browser struct {
	*testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
}

func openBrowser(t *testing.T) *browser {
	program := os.Getenv("SEAWALL_TEST_CHROMIUM")
	if program == "" {
		t.Skip("SEAWALL_TEST_CHROMIUM is not set")
	}
	b := &browser{T: t}
	theirCommands, commands, err := os.Pipe()
	b.must(err)
	replies, theirReplies, err := os.Pipe()
	b.must(err)
	b.must(replies.SetReadDeadline(time.Now().Add(3 * time.Minute)))
	b.commands = commands
	b.replies = bufio.NewReader(replies)

	// Its helpers may still write to the profile after it has ended, which would fail t.TempDir.
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // as above
	b.must(err)
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + profile, "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-dev-shm-usage",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 { // it does not start as root otherwise
		args = append(args, "--no-sandbox")
	}
	cmd := exec.CommandContext(t.Context(), program, args...) //nolint:gosec // whoever runs the tests names the program
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	cmd.Cancel = commands.Close // which ends it and its helpers
	cmd.WaitDelay = 10 * time.Second
	b.must(cmd.Start())
	b.must(theirCommands.Close())
	b.must(theirReplies.Close())
	t.Cleanup(func() {
		_ = cmd.Wait()
		_ = replies.Close()
		_ = os.RemoveAll(profile)
	})

	target := b.call("Target.createTarget", object{"url": "about:blank"})
	session := b.call("Target.attachToTarget", object{"targetId": target["targetId"], "flatten": true})
	b.session = fmt.Sprint(session["sessionId"])
	return b
}

func (b *browser) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *browser) call(method string, params object) object {
	b.Helper()
	b.lastID++
	command := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	_, err := b.commands.Write(append(encode(command), 0))
	b.must(err)
	for {
		message, err := b.replies.ReadBytes(0)
		b.must(err)
		var reply struct {
			ID            int
			Result, Error object
		}
		b.must(json.Unmarshal(message[:len(message)-1], &reply))
		if reply.Error != nil {
			b.Fatalf("%s: %v", method, reply.Error)
		}
		if reply.ID == b.lastID {
			return reply.Result
		}
	}
}

// eval returns the value of a JavaScript expression, or nil if it throws.
func (b *browser) eval(expression string) any {
	b.Helper()
	result, _ := b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true})["result"].(object)
	return result["value"]
}

// await waits until a condition in JavaScript holds.
func (b *browser) await(condition string) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Second); b.eval(condition) != true; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%s never held. The page says:\n%v", condition, b.eval("document.body.innerText"))
		}
	}
}
