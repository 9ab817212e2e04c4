LINT_VERSION := v2.15.0
VULN := golang.org/x/vuln/cmd/govulncheck@v1.11.0
LINT_DIR := .tools/$(LINT_VERSION)
LINT := $(LINT_DIR)/golangci-lint

.PHONY: test servers lint cross vuln bench soak broker
.NOTPARALLEL:

# Everything, real brokers included. Each integration package starts its own servers, so only
# two run at once, the longest first. Their tests mostly wait, so more of those do.
# With -trimpath, the install test finds its dependencies compiled already.
test: export GOFLAGS := $(shell go env GOFLAGS) -trimpath
test: servers lint
	go test -race ./...
	cd integration && go test -race -count=1 -p 2 -parallel 8 -timeout 20m ./rabbitmq ./...

# Install the servers, the Python client and the browser that are missing, and print the versions in use.
servers:
	@cd integration && go run ./cmd/servers

lint: $(LINT)
	go vet ./...
	cd integration && go vet -tags soak ./...
	$(LINT) run
	cd integration && ../$(LINT) run

# Compile every package for macOS and Windows, without cgo. The soak target does so too.
cross:
	cd integration && go test -tags soak -run SoakEveryPackageCompiles -count=1 -timeout 20m -v ./install

# Look for known vulnerabilities in both modules. It needs to reach Go's vulnerability database.
vuln:
	go run $(VULN) ./...
	cd integration && go run $(VULN) -test -tags soak ./...

# Reprise beside its peers. BENCH holds the program's arguments.
bench:
	cd integration && go run ./bench $(BENCH)

# The long runs under faults.
soak: servers
	cd integration && go test -tags soak -run Soak -count=1 -p 1 -timeout 3h -v ./...

# A local RabbitMQ, until Ctrl-C.
broker:
	@cd integration && go run ./cmd/broker

$(LINT):
	GOBIN="$(CURDIR)/$(LINT_DIR)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
