package stash

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// ballast fills the budget, less a little.
var ballast = make([]byte, Budget-100)

func TestPayloadsComeBackWholeAndMemoryStaysWithinTheBudget(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	rapid.Check(t, func(t *rapid.T) {
		const largest = 80
		var s Stash
		s.Put(ballast)
		var want [][]byte
		var kept []*Payload
		remove := func(t *rapid.T) ([]byte, *Payload) {
			if len(kept) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(kept)-1).Draw(t, "which")
			payload, p := want[i], kept[i]
			want, kept = slices.Delete(want, i, i+1), slices.Delete(kept, i, i+1)
			return payload, p
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				for _, payload := range rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, largest), 1, 8).Draw(t, "payloads") {
					want, kept = append(want, payload), append(kept, new(s.Put(payload)))
				}
			},
			"take": func(t *rapid.T) {
				payload, p := remove(t)
				for range 2 {
					got, err := s.Take(p)
					require.NoError(t, err)
					require.Equal(t, string(payload), string(got))
				}
				s.Drop(p)
			},
			"drop": func(t *rapid.T) {
				payload, p := remove(t)
				s.Drop(p)
				if got, err := s.Take(p); err == nil {
					require.Equal(t, string(payload), string(got))
				}
			},
			"": func(t *rapid.T) { require.LessOrEqual(t, s.inMemory, Budget+largest) },
		})
		for _, p := range kept {
			s.Drop(p)
		}
		require.Equal(t, len(ballast), s.inMemory)
		require.Empty(t, s.files)
	})
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAFileShowsNoPayloadAndIsGoneAfterClose(t *testing.T) {
	var s Stash
	s.Put(make([]byte, Budget+1))
	secret := []byte("card 4111 1111 1111 1111")
	p := s.Put(secret)
	require.True(t, p.InFile())
	stored, err := io.ReadAll(p.file)
	require.NoError(t, err)
	assert.Greater(t, len(stored), len(secret))
	assert.False(t, bytes.Contains(stored, secret[:9]))

	s.Close()
	_, err = s.Take(&p)
	assert.ErrorIs(t, err, os.ErrClosed)
}

func TestWithNowhereToWriteAPayloadStaysInMemory(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	var s Stash
	s.Put(make([]byte, Budget+1))
	p := s.Put([]byte("kept"))
	got, err := s.Take(&p)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(got))
}

func TestOneWaitingPayloadKeepsLittleOfTheDisk(t *testing.T) {
	var s Stash
	defer s.Close()
	s.Put(make([]byte, Budget+1))
	payload := make([]byte, 256<<10)
	s.Put(payload)
	for range 100 {
		s.Drop(new(s.Put(payload)))
	}
	var kept int64
	for f := range s.files {
		kept += f.size
	}
	assert.Less(t, kept, int64(3<<20))
}
