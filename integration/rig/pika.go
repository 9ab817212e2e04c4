package rig

import (
	"os/exec"
	"path/filepath"
)

// Pika returns the path of a Python that can import pika, an AMQP client in another language.
// It installs one if there is none.
func Pika() (string, error) {
	return dependency[string]{name: "pika", conda: "pika", debian: "python3-pika", find: findPika}.ensure()
}

func findPika(cache string) (string, bool) {
	for _, name := range []string{filepath.Join(cache, "pika", "bin", "python"), "python3", "/usr/bin/python3"} {
		if python, ok := firstProgram(name); ok && exec.Command(python, "-c", "import pika").Run() == nil {
			return python, true
		}
	}
	return "", false
}
