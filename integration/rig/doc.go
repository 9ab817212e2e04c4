// Package rig runs real servers for tests and benchmarks, and breaks them on request.
//
// Every server is private: it listens on free loopback ports, keeps its data in a temporary
// directory, and goes away with the process that started it, even if that is killed.
// A server that is not installed is installed on first use. If it cannot be, that is an error
// which says what to install, never a skipped test.
//
// Start functions return an error, for TestMain and programs. New functions take a test,
// fail it on error and clean up after it.
package rig
