package bus

import "fmt"

// An UnroutablePolicy says what a transport does with a published message that
// no group takes. In a URL it is the setting unroutable=error, park or drop.
type UnroutablePolicy int

// The policies. A scheduled message is always parked, since its publisher has gone.
const (
	RefuseUnroutable UnroutablePolicy = iota // Publish fails with [ErrUnroutable]
	ParkUnroutable                           // it is kept among the [Parked] messages
	DropUnroutable                           // it is discarded
)

// UnmarshalText reads error, park or drop.
func (p *UnroutablePolicy) UnmarshalText(text []byte) error {
	policy, ok := map[string]UnroutablePolicy{"error": RefuseUnroutable, "park": ParkUnroutable, "drop": DropUnroutable}[string(text)]
	if !ok {
		return fmt.Errorf("%q is not error, park or drop", text)
	}
	*p = policy
	return nil
}
