name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  dist:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: win32-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo xtask dist
      - name: Check that the archive's binary runs, and is the tag's version
        run: |
          tar -xzf target/dist/muster-*.tar.gz -C target
          version=$(target/muster-*/bin/muster --version)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$version" != "muster ${GITHUB_REF_NAME#v}" ]; then
            echo "The tag is $GITHUB_REF_NAME, and the binary is $version" >&2
            exit 1
          fi
      - name: Check that each crate builds from its package
        if: matrix.platform == 'linux-x64'
        run: cargo package --locked --workspace --exclude xtask --exclude muster-testkit
      - name: Keep one copy of the npm package that is the same everywhere
        if: matrix.platform != 'linux-x64'
        run: rm target/dist/npm/pi-muster-[0-9]*.tgz
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.platform }}
          path: target/dist/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [test, dist]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: sha256sum -c ./*.sha256
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.* npm/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
