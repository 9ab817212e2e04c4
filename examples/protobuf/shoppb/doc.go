// Package shoppb holds the shop's messages. Generating it again takes protoc and
// protoc-gen-go on the PATH.
package shoppb

//go:generate protoc --go_out=. --go_opt=paths=source_relative shop.proto
