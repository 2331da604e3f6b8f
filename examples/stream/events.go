package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/tools"
)

// events answers /?q=QUESTION in server-sent events of its own. Unlike OpenAI's,
// they can tell a page to drop a turn's text, so a stream that breaks is rescued.
func events(loop *tools.Loop, tenants tenants) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		tenant, ok := tenants.identify(r)
		if !ok {
			http.Error(w, unknownKey, http.StatusUnauthorized)
			return
		}
		req := seawall.ChatRequest{
			Messages: []seawall.Message{seawall.User(r.FormValue("q"))},
			Options:  seawall.CallOptions{Tenant: tenant, Restart: true},
		}

		w.Header().Set("Content-Type", "text/event-stream")
		turn := 0
		turnEnded := false
		for event, err := range loop.Stream(r.Context(), req) {
			var text string
			switch {
			case errors.Is(err, tools.ErrMaxTurns):
				text = "event: done\ndata: false"
			case err != nil:
				text = "event: error\ndata: " + seawall.ErrorKind(err)
			case event.Result != nil:
				text = "event: done\ndata: true"
			case event.Chunk != nil:
				if turnEnded {
					turn++
					turnEnded = false
				}
				data, _ := json.Marshal(map[string]any{"turn": turn, "text": event.Chunk.Text, "reset": event.Chunk.Reset})
				text = "data: " + string(data)
			default:
				turnEnded = true
				continue
			}
			if send(w, text) != nil {
				return
			}
		}
	}
}

// send gives up on a reader that has stalled, which would keep its slot for ever.
func send(w http.ResponseWriter, event string) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(30 * time.Second))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprint(w, event, "\n\n"); err != nil {
		return err
	}
	return control.Flush()
}
