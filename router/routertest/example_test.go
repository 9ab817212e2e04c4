package routertest_test

import (
	"context"
	"fmt"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router/routertest"
)

func ExampleCall() {
	notify := func(ctx context.Context, _ *bus.Message) error {
		if attempt := bus.InfoFrom(ctx).Attempt; attempt < 3 {
			return fmt.Errorf("no answer to text %d", attempt)
		}
		fmt.Println("sent a letter instead")
		return nil
	}
	msg := bus.NewMessage([]byte("your parcel is here"))
	fmt.Println(routertest.Call(context.Background(), notify, "parcel.arrived", msg, 2))
	fmt.Println(routertest.Call(context.Background(), notify, "parcel.arrived", msg, 3))
	// Output:
	// no answer to text 2
	// sent a letter instead
	// <nil>
}
