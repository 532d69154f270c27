package niceeval

import (
	"context"
	"fmt"

	"niceeval.invalid/sdk/internal/pb"
)

// A Gateway is what an agent is given in place of a model API's base URL and its key. Both end
// with the attempt.
type Gateway struct {
	URL   string
	Token string
}

// Gateway has the runner stand between the agent and the model API at url, to keep the key and
// count the tokens. It adds headers, which may be nil, to each request. Report usage as before:
// the larger figure is billed, never both.
//
// With no sandbox, the gateway is on the runner's loopback. An older runner gives
// [errors.ErrUnsupported].
func (c *AgentContext) Gateway(ctx context.Context, url, key string, headers map[string]string) (Gateway, error) {
	c.Mask(key)
	open := &pb.OpenGateway{Url: url, Key: key, Headers: headers}
	call, err := c.Sandbox.ask(ctx, &pb.SandboxCall{Kind: &pb.SandboxCall_OpenGateway{OpenGateway: open}})
	if err != nil {
		return Gateway{}, fmt.Errorf("open a gateway: %w", err)
	}
	opened := call.gateway.Load()
	return Gateway{URL: opened.GetUrl(), Token: opened.GetToken()}, nil
}
