package formats_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// eachSample opens every release's file of that name. With -write, it first adds one.
func eachSample(t *testing.T, name string, write func(*testing.T) []byte, open func(*testing.T, []byte)) {
	t.Helper()
	if *release != "" {
		path := filepath.Join("testdata", *release, name)
		require.NoFileExists(t, path, "a sample is never written again")
		sample := write(t)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, sample, 0o644))
	}
	paths, err := filepath.Glob(filepath.Join("testdata", "*", name))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			sample, err := os.ReadFile(path)
			require.NoError(t, err)
			open(t, sample)
		})
	}
}

func toJSON[T any](t *testing.T, value T) []byte {
	t.Helper()
	text, err := json.MarshalIndent(value, "", " ")
	require.NoError(t, err)
	return append(text, '\n')
}

func fromJSON[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(text, &value))
	return value
}
