package responses

import (
	"net/url"

	"github.com/seawall-go/seawall/internal/wire"
)

// Describe implements wire.Checker.
func (Protocol) Describe(_ *url.URL, body []byte, e wire.Estimator) wire.Description {
	return wire.DescribeBody(body, e)
}
