# Runs the same scripts as a contributor does. A tag also gives a release, as an artifact: nothing is published.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # Set these two variables of the repository to where you publish.
  IMAGE: ${{ vars.IMAGE || 'registry.example.com/podshare' }}
  RELEASE_URL: ${{ vars.RELEASE_URL || 'https://example.com/podshare' }}

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    container: &debian
      image: rust:1.95-bookworm
      # For the node, whose containerd cannot keep its layers on the container's own overlay.
      options: --privileged --volume /tmp
    steps:
      - &checkout
        uses: actions/checkout@v4
        with: {persist-credentials: false}
      - &micromamba
        uses: mamba-org/setup-micromamba@v2
        with: {micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none}
      - run: .ci/run
      - run: release/build "$IMAGE"
      - run: cargo test --workspace --locked --test node
        env: {PODSHARE_RELEASE: dist}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    container: *debian
    steps:
      - *checkout
      - *micromamba
      - uses: actions/download-artifact@v4
        with: {path: parts}
      - run: release/build --merge parts/amd64 --merge parts/arm64 --url "$RELEASE_URL/$GITHUB_REF_NAME" "$IMAGE"
      - uses: actions/upload-artifact@v4
        with: {name: release, path: dist}
