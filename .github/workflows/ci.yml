name: CI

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
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        goal: [test, test-full] # the second repeats the build, link and inspect tests on CUDA 12
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.goal == 'test-full'
      - name: Make room for the CUDA builds of the frameworks
        if: matrix.goal == 'test-full'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make all ${{ matrix.goal }}

  # On the real thing, what `make test-platforms` runs under Wine and QEMU.
  platforms:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, ubuntu-24.04-arm]
    defaults:
      run:
        shell: bash -el {0}
    env:
      CXX: g++ # for the test driver; on Windows it is MinGW's
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: aotc
          create-args: python=3.11 pip lz4-c zstd
      - run: pip install --editable ".[cpu]" hypothesis numpy pytest
      - name: Add PyTorch, and let the test driver find nvJitLink
        if: runner.os == 'Windows'
        run: |
          pip install torch
          python -c "from tests.driver import wheel_file as f; print(f('nvidia-nvjitlink', 'nvJitLink_130').parent)" >> "$GITHUB_PATH"
      - run: >-
          python -m pytest -rs tests/platforms/test_{building,launching,tutorial}.py
          tests/fast_path/test_agreement.py tests/cpu/test_{bounds,corners,hosted,running,waiting}.py
          tests/sanitizer/test_{races,reports,undefined}.py
