package ledger

import "context"

// A Server can end and start again on the same data.
type Server interface {
	Start(context.Context) error
	Stop(context.Context) error
	Kill()
}

// KillServer is the fault that ends a server with SIGKILL and starts it again.
func KillServer(server Server) Fault {
	return Fault{Name: "kill the server", Strike: func(ctx context.Context, _ *Scene) error {
		server.Kill()
		return server.Start(ctx)
	}}
}

// RestartServer is the fault that stops a server cleanly and starts it again.
func RestartServer(server Server) Fault {
	return Fault{Name: "restart the server", Strike: func(ctx context.Context, _ *Scene) error {
		if err := server.Stop(ctx); err != nil {
			return err
		}
		return server.Start(ctx)
	}}
}
