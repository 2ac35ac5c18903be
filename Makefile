# `make test` and `make bench` install what they need and must run as root.

TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rocegen/bin
LINT_VERSION := v2.12.2
NFPM_VERSION := v2.47.0
COMMIT := $(shell git rev-parse HEAD 2>/dev/null)
# The last tag, or else 0.1.0 with the number of commits.
VERSION ?= $(patsubst v%,%,$(or $(shell git describe --tags --match 'v*' 2>/dev/null),0.1.0+git$(shell git rev-list --count HEAD 2>/dev/null)))
LDFLAGS := -X github.com/rocegen/rocegen/internal/result.version=$(VERSION) -X github.com/rocegen/rocegen/internal/result.commit=$(COMMIT)
DIST ?= dist
export PATH := $(PATH):/usr/sbin:/sbin:$(TOOLS)
# The binary has no cgo. With the same setting the tests and the linter share its compiled packages.
export CGO_ENABLED ?= 0
# The public captures are no part of the project. With a copy at hand, the tests read them too.
export ROCEGEN_CAPTURES ?= $(wildcard $(abspath ../shared/captures))

.PHONY: build deps test race lint bench bench-released generate nfpm dist soak

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/rocegen

deps:
	@sh .ci/install $$(sed 's/#.*//' .ci/packages)
	@sh .ci/promtool $(TOOLS)

# The longest packages start first, so that none of them is left to run alone at the end.
LONGEST := $(addprefix ./internal/e2e/,softroce pipeline nics bench simulation own)

# The tools are built first, so that no test's time limit includes them.
test: deps nfpm
	go test -count=1 -p 2 -timeout 14m $(TESTFLAGS) $(LONGEST) ./...
	@$(MAKE) --no-print-directory race

# The namespace tests again, against a binary with the race detector.
race: deps
	LABTEST_RACE=1 GORACE=atexit_sleep_ms=0 go test -count=1 -p 2 -timeout 14m $(TESTFLAGS) ./internal/e2e/pipeline ./internal/e2e/veth

lint:
	@$(TOOLS)/golangci-lint version 2>/dev/null | grep -q '$(LINT_VERSION:v%=%)' || \
		GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	go vet ./...
	GOARCH=arm64 go vet ./...
	$(TOOLS)/golangci-lint run ./...

bench: deps build
	@sh .ci/install netsniff-ng dpdk-dev librte-net-af-xdp23 librte-mempool-ring23
	go run ./bench/speed $(BENCHFLAGS)

# Fails if a command of the benchmark is more than 5% slower than in the released binary.
bench-released: deps build
	released=$$(sh .ci/released) && go run ./bench/speed -against "$$released" $(BENCHFLAGS)

generate:
	cd internal/simd/generate && go run . -out ../vector_amd64.s
	sed -i 's/^#include "textflag.h"/#include "go_asm.h"\n&/' internal/simd/vector_amd64.s
	! grep -E "[XYZ](1[6-9]|[23][0-9])" internal/simd/vector_amd64.s # not every level has those registers
	go test ./cmd/rocegen -run Reference -update
	go test . -run ExportedAPI -update

$(TOOLS)/nfpm-$(NFPM_VERSION):
	GOTOOLCHAIN=auto GOBIN=$(TOOLS) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv $(TOOLS)/nfpm $@

nfpm: $(TOOLS)/nfpm-$(NFPM_VERSION)

dist: $(TOOLS)/nfpm-$(NFPM_VERSION)
	VERSION=$(VERSION) LDFLAGS='$(LDFLAGS)' NFPM=$< DIST=$(DIST) bash packaging/dist.sh

soak: deps
	go test -count=1 -timeout 20m -v ./bench/soak -soak 10m
