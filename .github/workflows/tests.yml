name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Tests, ruff, mypy and the import rules
        run: .ci/run

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    env:
      FOLDER: a folder whose path is too long to hold torch, as those on a lab's shared drive are
    steps:
      - uses: actions/checkout@v5
        with:
          path: ${{ env.FOLDER }}
      - uses: actions/setup-python@v6
        with:
          python-version-file: ${{ env.FOLDER }}/.python-version
      - name: Tests
        run: python start.py test
        working-directory: ${{ env.FOLDER }}
