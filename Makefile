# The RealSense SDK and Open3D have no builds for a later Python yet.
PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
BIN := .venv/bin
STAMP := $(shell date +%Y%m%d-%H%M%S)
KEEP ?= out/bench-$(STAMP)

.PHONY: setup demo test lint bench cuda rope-model cloth-model toy-model

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Apart from `setup`, because the RealSense SDK has no wheels for some laptops that run the demo.
.venv/robot: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[robot]"
	touch $@

demo: setup
	$(BIN)/dyg2t-robot demo --out out/demo-$(STAMP)

test: .venv/robot
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/robot
	$(BIN)/python -m benchmarks --keep $(KEEP)

# For another environment: make cuda BIN=/its/bin
cuda: $(if $(filter .venv/bin,$(BIN)),setup)
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/python -m pytest tests/cuda
	$(BIN)/python -m benchmarks cuda cuda_tracking

# Each makes a bundled model again. Every step resumes.
MOVES_rope := 2000
MOVES_cloth := 800
MOVES_toy := 900
rope-model cloth-model toy-model: %-model: setup
	$(BIN)/dyg2t-robot collect --object $* --config $*-family --moves $(MOVES_$*) --seed 1 --out out/$*-family
	$(BIN)/dyg2t-robot track out/$*-family --config $*-family
	$(BIN)/dyg2t-robot train out/$*-family --config $*-family --out out/$*-model
	cp out/$*-model/model.json out/$*-model/weights.safetensors dyg2t_robot/bundled/$*/
