package httpchat_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/httpchat"
)

func ExampleNew() {
	chat := fallback.Static("Hello.") // or a client, a chain or a tool loop
	tenantOf := func(r *http.Request) (string, bool) {
		return "acme", r.Header.Get("Authorization") == "Bearer acme-key"
	}
	mux := http.NewServeMux()

	handler, err := httpchat.New(chat, httpchat.Options{
		Prepare: func(r *http.Request, req *seawall.ChatRequest) (context.Context, error) {
			tenant, ok := tenantOf(r)
			if !ok {
				return nil, &httpchat.Error{Status: http.StatusUnauthorized, Message: "Send your key."}
			}
			req.Model = "gpt-4o-mini"
			req.MaxTokens = 2000
			req.Options.Tenant = tenant
			return r.Context(), nil
		},
	})
	if err != nil {
		log.Print(err)
		return
	}
	mux.Handle("/v1/chat/completions", handler)

	body := strings.NewReader(`{"messages":[{"role":"user","content":"Hi."}]}`)
	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/v1/chat/completions", body))
	fmt.Print(reply.Code, " ", reply.Body)
	// Output: 401 {"error":{"message":"Send your key.","type":"invalid_request_error"}}
}
