# The checks of `make lint`, run before each commit. Enable them with `make hooks`.
# They use the tools in .venv, so they need no download and have the lock file's versions.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
        require_serial: true
      # These two follow imports, so they check the whole package whenever a part of it changes.
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(lt_tts/.*\.py|train\.py|pyproject\.toml)$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^(lt_tts/.*\.py|pyproject\.toml)$
        pass_filenames: false
