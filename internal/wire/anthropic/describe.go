package anthropic

import (
	"net/url"
	"path"
	"strings"

	"github.com/seawall-go/seawall/internal/wire"
)

// Describe implements [wire.Checker]. Vertex and Bedrock have the model in the
// path, and a method of their own for a stream.
func (Protocol) Describe(u *url.URL, body []byte, e wire.Estimator) wire.Description {
	d := wire.DescribeBody(body, e)
	dir, last := path.Split(strings.TrimRight(u.Path, "/"))
	if model, method, onVertex := strings.Cut(last, ":"); onVertex {
		d.Model = model
		d.Stream = d.Stream || method == "streamRawPredict"
	} else if strings.HasPrefix(last, "invoke") {
		_, model, _ := strings.Cut(dir, "/model/") // an ARN has slashes of its own
		d.Model = strings.TrimSuffix(model, "/")
		d.Stream = last == "invoke-with-response-stream"
	}
	return d
}
