package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
)

// keep writes what -json and -docs ask for.
func (s *series) keep(backends []backend) error {
	kept := *s.report
	if s.json != "" {
		if err := errors.Join(kept.addEarlier(s.json, backends), kept.save(s.json)); err != nil {
			return err
		}
	}
	if s.docs == "" {
		return nil
	}
	return kept.writeDocs(s.docs)
}

// addEarlier takes the rows that were not run from a file, if there is one.
func (r *report) addEarlier(file string, backends []backend) error {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var earlier report
	if err := errors.Join(err, json.Unmarshal(text, &earlier)); err != nil {
		return err
	}
	known := slices.Concat(r.Rows, earlier.Rows)
	r.Rows, r.Backends = nil, slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Backends, earlier.Backends))))
	for _, b := range backends {
		for _, row := range b.rows() {
			if i := slices.IndexFunc(known, func(result *rowResult) bool { return result.Name == row.name }); i >= 0 {
				known[i].row = row
				r.Rows = append(r.Rows, known[i])
			}
		}
	}
	return nil
}

func (r *report) save(file string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(text, '\n'), 0o644)
}
