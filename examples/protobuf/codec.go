package main

import "google.golang.org/protobuf/proto"

// protoCodec is a [bus.Codec] for any generated message, such as *shoppb.OrderPlaced.
type protoCodec[M proto.Message] struct{}

func (protoCodec[M]) Encode(value M) ([]byte, error) { return proto.Marshal(value) }

func (protoCodec[M]) Decode(payload []byte) (M, error) {
	var none M // A nil message still knows its type.
	value := none.ProtoReflect().New().Interface().(M)
	return value, proto.Unmarshal(payload, value)
}
