// Command stream answers /?q=QUESTION in server-sent events, with a tool, a second provider and
// quotas that its replicas share. Set REDIS_ADDR, and {PRIMARY,SECOND}_{URL,KEY,MODEL}.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/limiter"
	"github.com/seawall-go/seawall/limiter/redislimit"
)

func connect(name string) *seawall.Client {
	shared := redislimit.Factory(redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")}), redislimit.Options{Prefix: name + ":"})
	c, err := seawall.New(seawall.WithBaseURL(os.Getenv(name+"_URL")), seawall.WithAPIKey(os.Getenv(name+"_KEY")), seawall.WithModel(os.Getenv(name+"_MODEL")),
		seawall.WithQuota(seawall.Quota{Tokens: limiter.PerMinute(200_000), Factory: shared}), seawall.WithObserver(seawall.LogObserver(nil)))
	if err != nil {
		log.Fatalf("check %[1]s_URL and %[1]s_KEY: %v", name, err)
	}
	return c
}

func main() {
	chat := fallback.Chain(fallback.Options{Observer: seawall.LogObserver(nil)}, connect("PRIMARY"), connect("SECOND"))
	http.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		req := seawall.ChatRequest{Messages: []seawall.Message{seawall.User(r.FormValue("q"))}, Options: seawall.CallOptions{Restart: true}}
		req.Tools = []seawall.Tool{{Name: "now", Description: "Tells the date and time."}}
		answered := false
		for turn := 0; turn < 5 && !answered; turn++ {
			var reply seawall.Accumulator
			for chunk, err := range chat.ChatStream(r.Context(), req) {
				if err != nil {
					fmt.Fprintf(w, "event: error\ndata: %s\n\n", seawall.ErrorKind(err))
					return
				}
				reply.Add(chunk)
				data, _ := json.Marshal(map[string]any{"turn": turn, "text": chunk.Text, "reset": chunk.Reset})
				fmt.Fprintf(w, "data: %s\n\n", data)
				w.(http.Flusher).Flush()
			}
			m := reply.Response().Message()
			req.Messages, answered = append(req.Messages, m), len(m.ToolCalls) == 0
			for _, call := range m.ToolCalls {
				req.Messages = append(req.Messages, seawall.ToolResult(call.ID, time.Now().Format(time.RFC1123)))
			}
		}
		fmt.Fprintf(w, "event: done\ndata: %t\n\n", answered)
	})
	log.Fatal((&http.Server{Addr: cmp.Or(os.Getenv("ADDR"), "localhost:8000"), ReadHeaderTimeout: time.Minute}).ListenAndServe())
}
