PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
VENV := .venv/installed
# A second environment has the image's version of Python, which is the newest that petcd runs on.
IMAGE_PYTHON_VERSION := $(shell cat requirements/image-python.txt)
IMAGE_PYTHON := .cache/python-$(IMAGE_PYTHON_VERSION)/bin/python
IMAGE_BIN := $(CURDIR)/.venv-image/bin
IMAGE_VENV := .venv-image/installed
ETCD := .cache/etcd/bin/etcdutl
WEED := .cache/seaweedfs/bin/weed
PROMTOOL := .cache/prometheus/bin/promtool
AGE := .cache/age/bin/age
AZURITE := .cache/azurite/node_modules/.bin/azurite-blob
H2LOAD := .cache/h2load/bin/h2load
KUBE_APISERVER := .cache/kubernetes/bin/kube-apiserver
HAPROXY := .cache/haproxy/bin/haproxy
COREDNS := .cache/coredns/bin/coredns
TINYPROXY := .cache/dns-and-proxy/bin/tinyproxy
LAST_RELEASE := .cache/last-release/bin/petcd
CLIENTS := .cache/clients/installed
ANSIBLE := .cache/ansible/installed
INTEGRATION_TOOLS := $(ETCD) $(COREDNS) $(WEED) $(PROMTOOL) $(TINYPROXY) $(LAST_RELEASE) $(CLIENTS) $(ANSIBLE)
export PATH := $(BIN):$(PATH)
# The tests start hundreds of members, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.DELETE_ON_ERROR:
.PHONY: help demo demo-down check lint test-fast test-fast-image check-host tools testbed test test-integration test-e2e soak soak-simulations soak-processes soak-oldest-python soak-marked soak-e2e simulate simulate-standby planted bench bench-operator release generate lock

help: ## List these targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-18s%s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: ## Run the operator and a three-member cluster on a local Kubernetes; without one, the cluster alone
	scripts/demo up

demo-down: ## Stop the demo
	scripts/demo down

check: $(VENV) ## Lint, types, layers and the fast tests
	$(MAKE) --no-print-directory --jobs lint test-fast

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Some tests wait, hence more workers than two cores need. The longest one is in the simulation.
FAST_TESTS := -n 3 --dist worksteal tests/simulation tests/unit tests/planted

test-fast: $(VENV)
	$(BIN)/pytest $(FAST_TESTS)

test-fast-image: $(IMAGE_VENV) ## The fast tests again, on the image's version of Python
	$(IMAGE_BIN)/pytest $(FAST_TESTS)

# The tools are fetched while the fast tests run. If either fails, make stops there.
test: check-host ## Every test but the long ones
	$(MAKE) --no-print-directory --jobs check tools
	$(MAKE) --no-print-directory --jobs=1 test-fast-image test-integration test-e2e

check-host:
	@PYTHON=$(PYTHON) scripts/check-test-host

tools: $(IMAGE_VENV) $(INTEGRATION_TOOLS) testbed

# This installs Debian's packages, and get-dns-and-proxy must not read their state meanwhile.
testbed: $(TINYPROXY)
	tests/testbed/k8s install

INTEGRATION_TESTS := -n 6 --dist loadfile --no-loadscope-reorder tests/integration

test-integration: $(IMAGE_VENV) $(INTEGRATION_TOOLS) ## Real processes, judged by etcdctl and a gRPC client
	$(IMAGE_BIN)/pytest $(INTEGRATION_TESTS)

test-e2e: $(VENV) $(ETCD) ## The operator and kube-apiserver, on a real Kubernetes
	scripts/e2e

SOAK_TOOLS := $(IMAGE_VENV) $(INTEGRATION_TOOLS) $(KUBE_APISERVER) $(HAPROXY) $(AGE) $(AZURITE)

# The simulations have clocks of their own, so they run beside the rest on the CPU that it leaves.
soak: check-host $(SOAK_TOOLS) ## The long tests. A part that fails does not stop the others.
	$(MAKE) --no-print-directory --keep-going --jobs soak-simulations soak-processes

soak-simulations:
	nice -n 19 $(MAKE) --no-print-directory planted simulate simulate-standby

soak-processes:
	$(MAKE) --no-print-directory --jobs=1 soak-oldest-python soak-marked soak-e2e

soak-oldest-python: $(VENV) $(INTEGRATION_TOOLS)
	$(BIN)/pytest $(INTEGRATION_TESTS)

soak-marked: $(SOAK_TOOLS)
	$(IMAGE_BIN)/pytest -n 3 --dist worksteal -m soak tests/unit tests/simulation tests/integration

soak-e2e: $(SOAK_TOOLS)
	scripts/e2e -m soak

SEEDS ?= 0 9999 --every-path

simulate: $(VENV) ## 10,000 simulated clusters under faults; SEEDS='FIRST LAST' for others
	$(BIN)/python -m tests.simulation.run $(SEEDS)

STANDBY_SEEDS ?= 0 1999 --every-path

simulate-standby: $(VENV) ## 2,000 simulated sources with their standbys; STANDBY_SEEDS='FIRST LAST' for others
	$(BIN)/python -m tests.simulation.run --standby $(STANDBY_SEEDS)

planted: $(VENV) ## Plant bugs in the server, one at a time, and show what catches each
	$(BIN)/python -m tests.planted

# BENCH_VENV=.venv measures PYTHON instead.
BENCH_VENV ?= .venv-image

bench: $(BENCH_VENV)/installed $(ETCD) $(H2LOAD) $(KUBE_APISERVER) ## petcd beside etcd 3.5, on this machine
	$(BENCH_VENV)/bin/python -m benchmarks $(BENCH_FLAGS)

bench-operator: $(VENV) $(ETCD) ## How fast the operator acts and what it costs, on a real Kubernetes
	scripts/bench-operator $(BENCH_FLAGS)

release: $(VENV) ## Build and push the image to REGISTRY, and package the charts
	scripts/release

generate: $(VENV) ## Regenerate protobuf code, manifests and generated docs
	for script in scripts/generate-*; do $$script || exit; done

lock: $(VENV) ## Resolve the dependencies again; LOCK_FLAGS=--upgrade moves them forward
	$(BIN)/uv pip compile $(LOCK) --all-extras pyproject.toml requirements/dev.in -o requirements/dev.txt
	$(BIN)/uv pip compile $(LOCK) --all-extras pyproject.toml -c requirements/dev.txt -o requirements/runtime.txt
	$(BIN)/uv pip compile $(LOCK) requirements/clients.in -o requirements/clients.txt
	$(BIN)/uv pip compile $(LOCK) requirements/ansible.in -o requirements/ansible.txt

LOCK = --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' \
	$(LOCK_FLAGS)

$(VENV): requirements/dev.txt pyproject.toml
	@needed=$$(PYTHON=$(PYTHON) scripts/check-python) || { echo "petcd needs $$needed" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

$(IMAGE_VENV): $(IMAGE_PYTHON) $(VENV) requirements/image-python.txt
	$(BIN)/uv venv --quiet --clear --python $(IMAGE_PYTHON) $(@D)
	$(BIN)/uv pip sync --quiet --compile-bytecode --python $(@D) requirements/dev.txt
	$(BIN)/uv pip install --quiet --no-deps --no-build-isolation --python $(@D) --editable .
	touch $@

$(IMAGE_PYTHON):
	scripts/conda-create $(@D:/bin=) python=$(IMAGE_PYTHON_VERSION)

$(CLIENTS) $(ANSIBLE): .cache/%/installed: requirements/%.txt | $(VENV)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip sync --quiet --compile-bytecode --python $(@D) $<
	touch $@

$(ETCD):
	scripts/get-etcd .cache/etcd

$(WEED):
	scripts/get-seaweedfs .cache/seaweedfs

$(AGE):
	scripts/get-age .cache/age

$(AZURITE):
	scripts/get-azurite .cache/azurite

$(PROMTOOL):
	scripts/get-prometheus .cache/prometheus

$(COREDNS):
	scripts/get-coredns .cache/coredns

$(TINYPROXY):
	scripts/get-dns-and-proxy .cache/dns-and-proxy

$(LAST_RELEASE):
	PYTHON=$(PYTHON) scripts/get-last-release .cache/last-release

$(H2LOAD):
	scripts/get-h2load .cache/h2load

$(KUBE_APISERVER):
	scripts/get-kube-apiserver .cache/kubernetes

$(HAPROXY):
	scripts/get-haproxy .cache/haproxy
