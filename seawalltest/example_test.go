package seawalltest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/seawall-go/seawall/seawalltest"
)

func ExampleServer_SetFaults() {
	srv := seawalltest.NewServer(seawalltest.Options{})
	defer srv.Close()
	ask := func() {
		body := `{"model": "test-model", "messages": [{"role": "user", "content": "Hello"}]}`
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, srv.URL+"/chat/completions", strings.NewReader(body))
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			fmt.Println(err)
			return
		}
		defer resp.Body.Close()
		fmt.Println(resp.Status)
	}

	srv.SetFaults(seawalltest.Fault{Rate: 1, Status: 503, RetryAfter: time.Second})
	ask()
	srv.SetFaults()
	ask()
	// Output:
	// 503 Service Unavailable
	// 200 OK
}
