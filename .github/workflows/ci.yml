name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      # .ci/run can install system packages only as root. The runner already has Chromium and npm.
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq pocketsphinx-testdata
      # PyPI's torch for Linux comes with gigabytes of CUDA libraries, and the runner has no GPU.
      - run: .ci/run TORCH_INDEX=https://download.pytorch.org/whl/cpu
