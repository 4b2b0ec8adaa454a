name: test

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95.0"
  CARGO_INCREMENTAL: "0"
  INSTA_UPDATE: "no"

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The checks against the last release build it from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - name: Install tmux, and allow the namespaces that the sandbox and the fault campaign use
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq tmux
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask lint
      - run: cargo xtask lint --targets
      - run: cargo xtask test
      - name: Run the process tests again, finding processes as macOS does
        run: MUSTER_SUPERVISION=portable cargo xtask test "processes::" "recovery::" "conformance::"
      - run: cargo test --workspace --test packages -- --ignored
      - run: cargo xtask semver
      - name: Run the external tests, which need root
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" cargo xtask test --external

  others:
    name: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - name: Keep the line endings of snapshots and fixtures
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo test --locked --package muster-core --package muster-protocol --package muster-script
      - run: cargo test --locked --package muster-platform --package muster-git
        if: runner.os != 'Windows'
      - name: Run real pi children
        run: cargo test --locked --workspace --test portable
