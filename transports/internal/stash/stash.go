// Package stash bounds the memory of the payloads that wait for a worker.
//
// A broker counts a consumer's window in messages. The window is sized for the payloads
// seen so far, but larger ones can follow, and an ordered group's cannot change at all.
// What arrives beyond the budget therefore waits in a temporary file. It is encrypted
// under a key that only this process has, and nothing depends on it: the broker keeps
// the message until it is acknowledged.
package stash

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
)

// Budget is how many bytes of payload wait in memory.
const Budget = 48 << 20

// fileBytes is how much a file takes. It is little, since one waiting payload keeps all of it.
const fileBytes = 2 << 20

var errDropped = errors.New("the payload was dropped")

// A Stash holds one consumer's waiting payloads. The zero value is empty, and it is
// safe for concurrent use.
type Stash struct {
	mu       sync.Mutex
	inMemory int
	files    map[*file]bool
	newest   *file
	closed   bool
}

// A file goes when the last of its payloads is taken.
type file struct {
	*os.File
	cipher  cipher.AEAD
	size    int64
	waiting int
}

// A Payload is in memory or in a file, until it is taken. The zero value is empty.
type Payload struct {
	bytes  []byte
	taken  bool
	lost   bool // it was dropped from a file
	file   *file
	offset int64
	length int
}

// InFile reports whether the payload has left memory.
func (p *Payload) InFile() bool { return p.file != nil }

// Put keeps a payload. Where no file can be written, it stays in memory.
func (s *Stash) Put(bytes []byte) Payload {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inMemory > Budget && !s.closed {
		if p, err := s.write(bytes); err == nil {
			return p
		}
	}
	s.inMemory += len(bytes)
	return Payload{bytes: bytes}
}

func (s *Stash) write(bytes []byte) (Payload, error) {
	if s.newest == nil || s.newest.size > fileBytes {
		if err := s.addFile(); err != nil {
			return Payload{}, err
		}
	}
	f := s.newest
	n, err := f.WriteAt(f.cipher.Seal(nil, nil, bytes, nil), f.size)
	if err != nil {
		return Payload{}, err
	}
	p := Payload{file: f, offset: f.size, length: n}
	f.size, f.waiting = f.size+int64(n), f.waiting+1
	return p, nil
}

func (s *Stash) addFile() error {
	opened, err := os.CreateTemp("", "reprise-")
	if err != nil {
		return err
	}
	_ = os.Remove(opened.Name()) // Now a crash leaves nothing. Windows refuses until it is closed.
	key := make([]byte, 16)
	rand.Read(key)
	block, _ := aes.NewCipher(key) // These two fail only on a wrong size or type.
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	if s.files == nil {
		s.files = map[*file]bool{}
	}
	s.newest = &file{File: opened, cipher: gcm}
	s.files[s.newest] = true
	return nil
}

// Take returns a payload's bytes, the same each time, and frees its place.
func (s *Stash) Take(p *Payload) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.lost {
		return nil, errDropped
	}
	if f := p.file; f != nil {
		sealed := make([]byte, p.length)
		_, err := f.ReadAt(sealed, p.offset)
		if err == nil {
			p.bytes, err = f.cipher.Open(sealed[:0], nil, sealed, nil)
		}
		if err != nil {
			return nil, fmt.Errorf("read a waiting payload back: %w", err)
		}
	}
	s.free(p)
	return p.bytes, nil
}

// Drop frees the place of a payload that will not be handled. It does nothing after Take.
func (s *Stash) Drop(p *Payload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.lost = p.lost || p.InFile()
	s.free(p)
}

func (s *Stash) free(p *Payload) {
	switch f := p.file; {
	case p.taken:
	case f == nil:
		s.inMemory -= len(p.bytes)
	case f.waiting == 1:
		s.remove(f)
	default:
		f.waiting--
	}
	p.file, p.taken = nil, true
}

func (s *Stash) remove(f *file) {
	_ = f.Close() // Nothing in it is wanted.
	_ = os.Remove(f.Name())
	if delete(s.files, f); s.newest == f {
		s.newest = nil
	}
}

// Close deletes the files. The payloads in them can no longer be taken.
func (s *Stash) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for f := range s.files {
		s.remove(f)
	}
}
