PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/python -m pytest
OLDEST_RAY := 2.55.1
OLDEST := .tools/ray-$(OLDEST_RAY)

.PHONY: install demo test test-ray test-slow test-gpu test-machines install-oldest-ray test-oldest-ray lint reference local-cluster

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("Raycipe needs Python 3.11, 3.12 or 3.13, and this is %d.%d. Name another: make PYTHON=python3.13" % sys.version_info[:2])'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/python jobs/pretrain.py
	@echo "(first, once in each shell: source $(BIN)/activate)"

# A test on Ray needs both cores. The others take one each.
test: install
	$(PYTEST) -m 'not (ray or slow or machines)' --numprocesses 2 --dist loadfile $(PYTEST_ARGS)
	$(PYTEST) -m main_job tests/jobs

test-ray: install
	$(PYTEST) -m 'ray and not (slow or main_job)' $(PYTEST_ARGS)

test-slow: install
	$(PYTEST) -m slow $(PYTEST_ARGS)

test-gpu: install
	@$(BIN)/python -c 'import sys; from raycipe.cluster.cuda import require_cuda; sys.tracebacklimit = 0; print(require_cuda())'
	$(PYTEST) tests/gpu --confcutdir=tests/gpu --timeout 240 --session-timeout 330 $(PYTEST_ARGS)

# The hosts are built inside namespaces that have no way out, and end with them.
test-machines: install
	PATH="$$PATH:$(CURDIR)/.tools/bin:/usr/sbin" unshare --net --pid --fork --kill-child --mount-proc \
	  bash -c 'ip link set lo up && $(BIN)/python -m pytest -m machines tests/machines $(PYTEST_ARGS); exit $$?'

install-oldest-ray: $(OLDEST)/.installed

# An environment with that Ray, in front of the usual one.
$(OLDEST)/.installed: $(VENV)/.installed
	$(BIN)/python -m venv $(OLDEST)
	$(BIN)/python -c 'import site; print("import site; site.addsitedir(%r)" % site.getsitepackages()[0])' \
	  > "$$(echo $(OLDEST)/lib/*/site-packages)/usual.pth"
	$(OLDEST)/bin/python -m pip install --quiet 'ray[train,tune,data,default]==$(OLDEST_RAY)'
	@touch $@

test-oldest-ray: install-oldest-ray
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(OLDEST)/bin/python -m pytest -m 'ray and not slow' $(PYTEST_ARGS)

local-cluster: install
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/python cluster/local.py

reference: install
	$(BIN)/python -m tests.docs.reference

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
