VENV = .venv
PYTHON = python3
# Installed first and pinned: left to resolve a range, pip may pick a build with gigabytes of CUDA.
TORCH = torch==2.13.0

BIN = $(VENV)/bin
MODELS = $$(echo $(abspath $(VENV))/models/lib/python*/site-packages)
DATA = lt_tts/data/demo
SPEED = $(BIN)/python -m benchmarks.speed --device cuda --data $(DATA)
TRAINING_CASES = melgan hifigan multiband_melgan fastspeech2 tacotron2

.PHONY: demo install test test-slow test-peers test-gpu lint format

demo: $(VENV)/.has-core
	$(BIN)/python train.py experiment=demo
	$(BIN)/lt-tts vocode runs/demo-demo lt_tts/data/demo/wavs/demo_11.flac -o out
	@echo "Listen to out/demo_11.wav, a sentence that was kept out of training."

install: $(VENV)/.has-dev

# In the order of their names, so the long tests of the command line start first.
test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not peers and not slow and not gpu"

test-slow: install
	$(BIN)/pytest -n 2 -m "slow and not gpu"

test-peers: $(VENV)/.has-peers $(VENV)/.has-transformers
	PYTHONPATH=$(abspath $(VENV))/peers:$(MODELS) $(BIN)/pytest -n 2 -m peers

# The peers run once, in fp32. `DATA=` is a corpus with transcripts.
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

$(VENV)/.has-torch:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	@touch $@

$(VENV)/.has-core: $(VENV)/.has-torch pyproject.toml
	$(BIN)/pip install --quiet -e .
	@touch $@

$(VENV)/.has-dev: $(VENV)/.has-torch pyproject.toml
	$(BIN)/pip install --quiet -e ".[dev]"
	@touch $@ $(VENV)/.has-core

# Apart from the rest, and without their own requirements, which would replace torch. Only
# torchaudio's Python is needed, and its libraries do not load beside this torch.
$(VENV)/.has-peers: $(VENV)/.has-dev tests/peers/requirements.txt
	rm -rf $(VENV)/peers
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --target $(VENV)/peers \
		-r tests/peers/requirements.txt
	find $(VENV)/peers/torchaudio -name '*.so' -delete
	@touch $@

# Apart too: with transformers at hand, every import of Lightning takes longer.
$(VENV)/.has-transformers: $(VENV)/.has-dev
	$(BIN)/pip install --quiet --no-warn-script-location --prefix $(VENV)/models "transformers>=5"
	@touch $@
