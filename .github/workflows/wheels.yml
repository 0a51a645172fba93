name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    name: Build the four wheels, and lint
    runs-on: ubuntu-24.04
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install nox hatchling cffi
      - run: nox -s wheels lint
      - name: Try every way to install, without a compiler
        run: nox -s install
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl
          if-no-files-found: error

  test:
    name: Test on ${{ matrix.os }}, Python ${{ matrix.python }}
    needs: build
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2022]
        python: ["3.11", "3.13"]
        include:
          - { os: ubuntu-24.04, tag: manylinux_2_35_x86_64 }
          - { os: ubuntu-24.04-arm, tag: manylinux_2_35_aarch64 }
          - { os: macos-15, tag: macosx_15_0_arm64 }
          - { os: windows-2022, tag: win_amd64 }
          - { os: ubuntu-22.04, tag: manylinux_2_35_x86_64, python: "3.10" }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheels
          path: dist
      - name: Install this platform's wheel
        env:
          TAG: ${{ matrix.tag }}
        run: pip install "$(echo dist/*-"$TAG".whl)[test]"
      - name: Remove the source, so that only the wheel can be imported
        run: rm -r tflite_c
      - run: tflite-c doctor
      - run: pytest
