# Local hooks run the tools of the active environment: pip install -c constraints.txt -e ".[lint]"
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: unsupported
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: unsupported
        types_or: [python, jupyter, markdown]
      - id: mypy
        name: mypy
        entry: mypy
        language: unsupported
        files: ^multiverse/.*\.py$
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: lint-imports
        language: unsupported
        files: ^multiverse/.*\.py$
        pass_filenames: false
