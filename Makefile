VENV = .venv
PYTHON = python3
# torch is installed first and is not in the lock file, because the right build depends on the
# machine. To choose a build, set TORCH_INDEX to one of the index URLs that pytorch.org lists.
TORCH = torch==2.13.0
TORCH_INDEX =
LOCK = constraints.txt

BIN = $(VENV)/bin
INSTALL = $(BIN)/pip install --quiet --constraint $(LOCK)
MODELS = $$(echo $(abspath $(VENV))/models/lib/python*/site-packages)
DATA = lt_tts/data/demo
SPEED = $(BIN)/python -m benchmarks.speed --device cuda --data $(DATA)
TRAINING_CASES = melgan hifigan multiband_melgan fastspeech2 tacotron2

.PHONY: demo install lock hooks test-fast test test-slow test-peers test-gpu lint format

demo: $(VENV)/.has-core
	$(BIN)/python train.py experiment=demo
	$(BIN)/lt-tts vocode runs/demo-demo lt_tts/data/demo/wavs/demo_11.flac -o out
	@echo "Listen to out/demo_11.wav, a sentence that was kept out of training."

install: $(VENV)/.has-dev

hooks: install
	$(BIN)/pre-commit install

# Updates the lock file after a change to pyproject.toml, keeping the versions that still fit.
# `make lock UPGRADE=--upgrade` takes the newest ones. uv resolves for every platform and Python at
# once; torch and the GPU libraries that belong to one build of it are then left out.
lock: $(VENV)/.has-uv
	cp $(LOCK) $(VENV)/resolved.txt
	echo "$(TORCH)" | $(BIN)/uv pip compile pyproject.toml - $(UPGRADE) --quiet \
		--all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--output-file $(VENV)/resolved.txt
	echo '# The versions that `make install` installs. Do not edit: `make lock` writes this file.' > $(LOCK)
	grep -Ev '^(torch==|triton==|cuda-|nvidia-)' $(VENV)/resolved.txt >> $(LOCK)

# A cross-section of `make test`. tests/conftest.py chooses it.
test-fast: install
	$(BIN)/pytest -n 2 -m fast

# Files run in the order of their names, so that the long tests in tests/cli start first.
test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not peers and not slow and not gpu"

test-slow: install
	$(BIN)/pytest -n 2 -m "slow and not gpu"

test-peers: $(VENV)/.has-peers $(VENV)/.has-transformers
	PYTHONPATH=$(abspath $(VENV))/peers:$(MODELS) $(BIN)/pytest -n 2 --dist worksteal -m peers

# Only the first benchmark also runs the peers, in fp32. `DATA=` names a corpus with transcripts.
test-gpu: install
	$(BIN)/pytest -m gpu
	$(SPEED)
	$(SPEED) --alone --precision bf16-mixed $(TRAINING_CASES)
	$(SPEED) --alone --precision 16-mixed $(TRAINING_CASES)
	$(SPEED) --alone --precision bf16-mixed --compile $(TRAINING_CASES)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-uv: | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet "uv>=0.9"
	@touch $@

$(VENV)/.has-torch: | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet "$(TORCH)" $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	@touch $@

$(VENV)/.has-core: $(VENV)/.has-torch pyproject.toml $(LOCK)
	$(INSTALL) -e .
	@touch $@

$(VENV)/.has-dev: $(VENV)/.has-torch pyproject.toml $(LOCK)
	$(INSTALL) -e ".[dev]"
	@touch $@ $(VENV)/.has-core

# The peers get a folder of their own, without their requirements, which would replace torch.
# torchaudio's compiled libraries do not load beside this torch, and only its Python code is needed.
$(VENV)/.has-peers: $(VENV)/.has-dev tests/peers/requirements.txt
	rm -rf $(VENV)/peers
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --target $(VENV)/peers \
		-r tests/peers/requirements.txt
	find $(VENV)/peers/torchaudio -name '*.so' -delete
	@touch $@

# transformers and peft also get their own folder, because Lightning imports more slowly when
# transformers is installed.
$(VENV)/.has-transformers: $(VENV)/.has-dev
	$(INSTALL) --no-warn-script-location --prefix $(VENV)/models "transformers>=5" "peft>=0.18"
	@touch $@
