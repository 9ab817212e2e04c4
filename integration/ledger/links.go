package ledger

import (
	"context"
	"time"

	"github.com/reprisebus/reprise/integration/rig"
)

// CutLinks is the fault that drops every connection through the proxies, and turns new ones away
// for up to a second. What was sent in the last moment never arrives, in either direction.
func CutLinks(links ...*rig.Proxy) Fault {
	return Fault{Name: "cut the link", Strike: func(ctx context.Context, s *Scene) error {
		each(links, (*rig.Proxy).Stall)
		err := s.Pause(ctx, 0, 100*time.Millisecond)
		each(links, (*rig.Proxy).Refuse, (*rig.Proxy).Cut, (*rig.Proxy).Resume)
		defer each(links, (*rig.Proxy).Accept)
		if err != nil {
			return err
		}
		return s.Pause(ctx, 0, time.Second)
	}}
}

// StallLinks is the fault that silences the proxies for the given time and up to half as long again,
// and then delivers what they held. Give it as long as the transport takes to give a link up.
func StallLinks(silence time.Duration, links ...*rig.Proxy) Fault {
	return Fault{Name: "stall the link", Strike: func(ctx context.Context, s *Scene) error {
		each(links, (*rig.Proxy).Stall)
		defer each(links, (*rig.Proxy).Resume)
		return s.Pause(ctx, silence, silence*3/2)
	}}
}

func each(links []*rig.Proxy, steps ...func(*rig.Proxy)) {
	for _, step := range steps {
		for _, link := range links {
			step(link)
		}
	}
}
