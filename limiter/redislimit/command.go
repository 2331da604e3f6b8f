package redislimit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

// maxKeyBytes is the length past which a key is replaced by its hash.
const maxKeyBytes = 128

// keyName returns the Redis key for a user's key.
func keyName(prefix, key string) string {
	if len(key) > maxKeyBytes {
		return fmt.Sprintf("%s#%x", prefix, sha256.Sum256([]byte(key)))
	}
	return prefix + ":" + key
}

// A command is one run of a script; see prelude.lua.
type command struct {
	script             *redis.Script
	key, op            string
	settings, operands []any
	// once says that running the command twice would admit too much.
	once bool
	// undo is set for a command that is of no use once its caller has left. It gives
	// what takes back a reply that came too late.
	undo func(reply []int64) (command, bool)
}

// probe returns a take of nothing from the same key.
func (c command) probe() command {
	return command{script: c.script, key: c.key, op: "take", settings: c.settings, operands: []any{0, 0}}
}

// run runs the command. If it has an undo, it is not sent after late is closed.
func (c command) run(ctx context.Context, client redis.Scripter, late <-chan struct{}) ([]int64, error) {
	if c.undo == nil {
		late = nil
	}
	args := func() []any {
		return slices.Concat([]any{&operation{name: c.op, once: c.once, late: late}}, c.settings, c.operands)
	}
	// Script.Run would send the same arguments twice, which looks like a resend.
	reply := c.script.EvalSha(ctx, client, []string{c.key}, args()...)
	if redis.HasErrorPrefix(reply.Err(), "NOSCRIPT") {
		reply = c.script.Eval(ctx, client, []string{c.key}, args()...)
	}
	return reply.Int64Slice()
}

// An operation is a script's first argument. go-redis resends a command whose
// reply was lost, and has no way to forbid that for one command, but it encodes the
// arguments again each time. So the operation turns into "skip" when it must not run.
type operation struct {
	name string
	once bool
	late <-chan struct{}
	sent bool
}

func (o *operation) MarshalBinary() ([]byte, error) {
	skip := o.once && o.sent
	o.sent = true
	select {
	case <-o.late:
		skip = true
	default:
	}
	if skip {
		return []byte("skip"), nil
	}
	return []byte(o.name), nil
}

// String is what a hook that prints commands shows.
func (o *operation) String() string { return o.name }
