# make run [SCENE=path]    install what is missing and open the window
# make test                run the tests, in a virtual display
# make lint                ruff, mypy and import-linter
# make bench [SCENE=path]  the times in docs/performance.md

# uv finds or downloads the Python of .python-version. If uv is not installed, any python3 installs a copy in .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --python .venv --only-binary :all: --compile-bytecode --constraints constraints.txt
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PACKAGES := $(shell awk '!/^\#/ {print $$2}' deixis/resources/system-libraries.txt)
HEADLESS := $(if $(filter Linux,$(shell uname)),env -u WAYLAND_DISPLAY QT_QPA_PLATFORM=xcb xvfb-run -a -s "-screen 0 1920x1080x24")
# The shell reads the path from the environment, so spaces and quotes in it are safe.
export SCENE
SCAN := $(if $(SCENE),"$$SCENE")

.PHONY: run test lint bench install system

run: install
	$(BIN)/deixis view $(SCAN)

# Torch's idle threads would otherwise spin on the other process's core.
test: install
	OMP_WAIT_POLICY=passive $(HEADLESS) $(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(INSTALL) --editable ".[bench]"
	$(HEADLESS) $(BIN)/python benchmarks/features.py build/features
	$(HEADLESS) $(BIN)/python benchmarks/asking.py $(SCAN)
	$(BIN)/python benchmarks/frames.py $(SCAN)
	$(HEADLESS) $(BIN)/python benchmarks/viewer.py
	$(BIN)/python benchmarks/video3d.py build/rooms --speed
	$(HEADLESS) $(BIN)/python benchmarks/synformer.py build/houses --speed
	$(HEADLESS) $(BIN)/python benchmarks/failures.py
	$(HEADLESS) $(BIN)/python benchmarks/annotation.py build/houses
	$(HEADLESS) $(BIN)/python benchmarks/opening.py
	$(BIN)/python benchmarks/synth.py

install: .venv/installed

# Only where there is apt. Elsewhere `deixis doctor` names what is missing.
system:
	@command -v apt-get >/dev/null || exit 0; \
	required="$(PACKAGES)"; \
	command -v $(UV) >/dev/null || python3 -c "import ensurepip" 2>/dev/null || required="$$required python3-venv"; \
	missing=; \
	for package in $$required; do \
		dpkg-query -W -f '$${Status}\n' $$package $${package}t64 2>/dev/null | grep -q "ok installed" \
			|| missing="$$missing $$package"; \
	done; \
	[ -z "$$missing" ] || { \
		echo "Installing system packages:$$missing"; \
		$(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y $$missing; }

.uv/bin/uv: | system
	python3 -m venv .uv
	.uv/bin/pip install -qq --only-binary :all: uv

# An environment of another Python version is replaced.
.venv/pyvenv.cfg: .python-version | system $(UV)
	$(UV) venv --quiet --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) --editable ".[dev]"
	touch $@
