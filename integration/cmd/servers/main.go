// Servers installs what the integration tests need and prints the versions they will run against.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/reprisebus/reprise/integration/rig"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	versions, err := rig.RabbitVersions()
	if err != nil {
		return err
	}
	fmt.Println("RabbitMQ", strings.Join(versions, ", "))

	postgres, err := rig.PostgresVersion()
	if err != nil {
		return err
	}
	fmt.Println("PostgreSQL", postgres)

	nats, err := rig.NATSVersion()
	if err != nil {
		return err
	}
	fmt.Println("NATS", nats)

	python, err := rig.Pika()
	if err != nil {
		return err
	}
	version, err := exec.Command(python, "-c", "import pika; print(pika.__version__)").Output()
	if err != nil {
		return fmt.Errorf("ask %s for pika's version: %w", python, err)
	}
	fmt.Printf("pika %s", version)

	return reportBrowser()
}

func reportBrowser() error {
	browser, err := rig.Chromium()
	if err != nil {
		return err
	}
	version, err := exec.Command(browser, "--version").Output()
	if err != nil {
		return fmt.Errorf("ask %s for its version: %w", browser, err)
	}
	fmt.Printf("%s", version)
	return nil
}
