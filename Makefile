GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
# Extra flags for `go test`, such as -race or -run.
TESTFLAGS ?=
# Flags for the benchmark, such as -only or -workspaces; -h lists them.
BENCHFLAGS ?=
# How long `make soak` lasts, the time between its new Bids, and the seed of its faults (default: a new one).
SOAK_DURATION ?= 10m
SOAK_PACE ?= 500ms
SOAK_SEED ?=
LINT_VERSION := v2.12.2
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),$(CURDIR)/bin/golangci-lint)
# Runs a command with one kcp and one tender binary that all its test packages share.
WITH_KCP := $(GO) run ./test/framework/withkcp
# How many packages test on kcp at once. One keeps two cores busy, and more make kcp miss its deadlines there.
PACKAGES_AT_ONCE ?= 1
TEST_ON_KCP = $(WITH_KCP) $(GO) test -count=1 -timeout 45m -p $(PACKAGES_AT_ONCE) -parallel 4
# kcp slows with each workspace, so these packages get a second one.
SECOND_HALF := /(agent|applicationset|apply|argo|fleet|images)$$

.PHONY: help build dev test test-unit test-interop soak bench generate verify lint

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## /{printf "  %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Write bin/tender
	$(GO) build -ldflags '-X main.version=$(VERSION)' -o bin/tender ./cmd/tender

dev: build ## Run Tender on a local kcp and a local market
	@exec bin/tender dev $(DEVFLAGS)

test: test-unit ## Run the unit tests, then the end-to-end tests on a real kcp
	$(TEST_ON_KCP) $(TESTFLAGS) $$($(GO) list ./test/e2e/... | grep -vE '$(SECOND_HALF)')
	$(TEST_ON_KCP) $(TESTFLAGS) $$($(GO) list ./test/e2e/... | grep -E '$(SECOND_HALF)')

test-unit: ## Run the tests that need no kcp
	$(GO) test $(TESTFLAGS) $$($(GO) list ./... | grep -vE '/test/(e2e|interop)')

test-interop: ## Test against real peers, which it installs
	$(TEST_ON_KCP) -tags interop $(TESTFLAGS) ./test/interop/...

soak: ## Run random faults under load, and fail if a rule breaks or memory grows
	TENDER_FAULT_SEED=$(SOAK_SEED) $(WITH_KCP) $(GO) test -count=1 -timeout 0 -tags interop -v -parallel 2 $(TESTFLAGS) ./test/soak -duration $(SOAK_DURATION) -pace $(SOAK_PACE)

bench: ## Measure speed and memory on a real kcp, and write bin/bench.json
	$(GO) run ./test/bench $(BENCHFLAGS)

generate: ## Write deep copies and schemas from the Go types
	$(GO) tool controller-gen object paths=./apis/...
	$(GO) run ./internal/schema/generate

verify: ## Fail if generated files are stale or a released schema was edited
	$(GO) mod tidy -diff
	$(GO) run ./internal/schema/generate -verify

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint on all code
	$(GO) vet -tags interop ./...
	$(GOLANGCI_LINT) run ./...

$(CURDIR)/bin/golangci-lint:
	GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
