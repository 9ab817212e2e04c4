// Package fates turns what became of each message of a publish into the call's error.
package fates

import "github.com/reprisebus/reprise/bus"

// Gather returns a [*bus.PublishError] with those of the parcels that failed, or nil if none did.
func Gather[Parcel any](topic string, parcels []Parcel, fate func(Parcel) error) error {
	var failed map[int]error
	for i, p := range parcels {
		if err := fate(p); err != nil {
			if failed == nil {
				failed = map[int]error{}
			}
			failed[i] = err
		}
	}
	if failed == nil {
		return nil
	}
	return &bus.PublishError{Topic: topic, Total: len(parcels), Failed: failed}
}
