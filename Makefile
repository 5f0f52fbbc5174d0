.PHONY: install test lint format

install:
	pip install -e ".[dev]"

test:
	pytest -n 2 --dist loadfile

lint:
	ruff check .
	ruff format --check .
	mypy
	lint-imports

format:
	ruff check --fix .
	ruff format .
