LINT_VERSION := v2.15.0
LINT_DIR := .tools/$(LINT_VERSION)
LINT := $(LINT_DIR)/golangci-lint

.PHONY: test servers lint bench soak broker
.NOTPARALLEL:

# Everything, real brokers included. Integration packages run one at a time,
# because each starts its own servers. Their tests mostly wait, so several run at once.
test: servers lint
	go test -race ./...
	cd integration && go test -race -count=1 -p 1 -parallel 8 -timeout 20m ./...

# Install the servers that are missing and print the versions in use.
servers:
	@cd integration && go run ./cmd/servers

lint: $(LINT)
	go vet ./...
	cd integration && go vet -tags soak ./...
	$(LINT) run
	cd integration && ../$(LINT) run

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
